#!/usr/bin/env bats
# .pzc files through a mount. tables.bats checks upstream's own files.

load helpers

# make_volume NAME SHAPE PACK_OPTION...: a drifting uint16 array as $RAW, packed as $SRC/NAME.pzc.
make_volume() {
    RAW=$BATS_TEST_TMPDIR/$1.raw
    in_python "$RAW" "$2" <<'EOF'
import sys
import numpy as np
shape = [int(n) for n in sys.argv[2].split(",")]
steps = np.random.default_rng(4).integers(0, 64, shape, np.uint16)
steps.flat[::9973] = 40000  # too far for a difference that is clipped
steps.cumsum(axis=0, dtype=np.uint16).tofile(sys.argv[1])
EOF
    "$PZFS" pack "$RAW" "$SRC/$1.pzc" --shape "$2" --dtype uint16 "${@:3}"
}

# read_slice NAME INDEX BYTES: compares one slice with $RAW.
read_slice() {
    same_bytes --ignore-initial=$(($2 * $3)) --bytes="$3" "$MNT/$1.pzc/data.raw" "$RAW"
}

@test "random ranges and selections equal NumPy's, for each codec with and without delta" {
    local codec
    for codec in lc mans-p mans-r; do
        make_volume "$codec" 41,211,173 --codec "$codec"
        make_volume "$codec-delta" 41,211,173 --codec "$codec" --delta
    done
    mount_pzfs -o direct_io,cache_size=1M "$SRC"
    in_python "$RAW" "$MNT"/*.pzc <<'EOF'
import os
import random
import sys
import numpy as np
array = np.fromfile(sys.argv[1], np.uint16).reshape(41, 211, 173)
raw = array.tobytes()
random.seed(4)
assert len(sys.argv[2:]) == 6
for folder in sys.argv[2:]:
    fd = os.open(f"{folder}/data.raw", os.O_RDONLY)
    for _ in range(15):
        offset, length = random.randrange(len(raw)), random.randrange(200000)
        assert os.pread(fd, length, offset) == raw[offset:offset + length], (folder, offset)
    with open(f"{folder}/data@:,100,:.raw", "rb") as view:
        assert view.read() == array[:, 100].tobytes(), folder
EOF
}

@test "sinograms of a delta file larger than the cache take a few passes, for several readers" {
    make_volume a 64,256,512 --codec lc --delta
    mount_pzfs -o direct_io,cache_size=8M,threads=4 "$SRC"
    in_python "$RAW" "$MNT" <<'EOF'
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
sinograms = np.fromfile(sys.argv[1], np.uint16).reshape(64, 256, 512).transpose(1, 0, 2)
mount = Path(sys.argv[2])

def read_from(first, count=8):
    with open(mount / "a.pzc/data@axes=1,0,2.raw", "rb") as view:
        view.seek(first * sinograms[0].nbytes)
        for sinogram in sinograms[first:first + count]:
            assert view.read(sinogram.nbytes) == sinogram.tobytes()

read_from(0, 256)
assert json.loads((mount / ".pzfs/stats").read_text())["bytes_decoded"] <= 32 * sinograms.nbytes
with ThreadPoolExecutor(3) as pool:
    list(pool.map(read_from, [0, 100, 200]))
EOF
}

@test "sinograms of a MANS delta file take a few passes with a small cache" {
    make_volume a 64,256,512 --codec mans-p --delta
    mount_pzfs -o direct_io,cache_size=8M,threads=4 "$SRC"
    in_python "$RAW" "$MNT/a.pzc/data@axes=1,0,2.raw" <<'EOF'
import sys
import numpy as np
with open(sys.argv[2], "rb") as view:
    for sinogram in np.fromfile(sys.argv[1], np.uint16).reshape(64, 256, 512).transpose(1, 0, 2):
        assert view.read(sinogram.nbytes) == sinogram.tobytes()
EOF
    # Its signals are half its size. Decoding them for each plane would cost 40 volumes or more.
    (($(pzfs_stat bytes_decoded) <= 20 * $(stat -c %s "$RAW")))
}

@test "a slice from the middle decodes little else" {
    make_volume a 128,256,512 --codec lc
    mount_pzfs -o direct_io "$SRC"
    read_slice a 64 262144
    (($(pzfs_stat bytes_decoded) <= 2 << 20))
}

@test "the end of 300 GiB is found without reading the blocks before it" {
    in_python "$SRC/a.pzc" <<'EOF'
import json
import struct
import sys
blocks = 300 << 16
text = json.dumps({"codec": "lc", "dtype": "uint16", "shape": [blocks, 8192]}).encode()
with open(sys.argv[1], "wb") as out:
    out.write(b"PZC1" + struct.pack("<Q", len(text)) + text + struct.pack("<Q", blocks << 14))
    # Blocks of zeros, which are just their length, and then a raw one.
    out.write(struct.pack("<H", 2) * (blocks - 1) + struct.pack("<H", 16384))
    out.write(struct.pack("<H", 16384) * (blocks - 1) + b"the end." * 2048)
EOF
    mount_pzfs -o direct_io "$SRC"
    [[ $(timeout 20 tail -c 8 "$MNT/a.pzc/data.raw") == "the end." ]]
    (($(pzfs_stat bytes_fetched) <= 40 << 20))
    same_bytes --ignore-initial=$((123 << 30)):0 --bytes=100000 "$MNT/a.pzc/data.raw" /dev/zero
    (($(pzfs_stat bytes_fetched) <= 40 << 20))
}

@test "after one pass over a delta file larger than the cache, a jump is short" {
    make_volume a 512,128,512 --codec lc --delta
    mount_pzfs -o direct_io,cache_size=8M "$SRC"
    same_bytes "$MNT/a.pzc/data.raw" "$RAW"
    (($(pzfs_stat bytes_decoded) <= 96 << 20))
    local slice before
    for slice in 400 399 130 270; do
        before=$(pzfs_stat bytes_decoded)
        read_slice a "$slice" 131072
        (($(pzfs_stat bytes_decoded) - before <= 8 << 20))
    done
}

@test "delta slices larger than the cache are read in one pass, and leave no file behind" {
    make_volume a 24,1024,700 --codec lc --delta
    mkdir "$BATS_TEST_TMPDIR/spill"
    TMPDIR=$BATS_TEST_TMPDIR/spill mount_pzfs -o direct_io,cache_size=1M "$SRC"
    same_bytes "$MNT/a.pzc/data.raw" "$RAW"
    (($(pzfs_stat bytes_decoded) <= 2 * $(stat -c %s "$RAW")))
    rmdir "$BATS_TEST_TMPDIR/spill"
}

@test "eight readers of one delta file go their own ways" {
    make_volume a 200,150,301 --codec lc --delta
    mount_pzfs -o direct_io,cache_size=2M,threads=4 "$SRC"
    in_python "$RAW" "$MNT/a.pzc/data.raw" <<'EOF'
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
with open(sys.argv[1], "rb") as original:
    raw = original.read()
size = len(raw) // 200
fd = os.open(sys.argv[2], os.O_RDONLY)

def read_slices(seed):
    first = random.Random(seed).randrange(200)
    for step in range(60):
        at = (first + step * (1, -1, 3, 77)[seed % 4]) % 200 * size
        assert os.pread(fd, size, at) == raw[at:at + size], at

with ThreadPoolExecutor(8) as pool:
    list(pool.map(read_slices, range(8)))
EOF
}

@test "the description says what was lost" {
    cp "$DATA"/lc/delta-{clipped,offset}.pzc "$DATA/pfpl/example.pzc" "$SRC"
    mount_pzfs "$SRC"
    timeout 10 jq -e '.codec == "lc" and .delta == "offset" and .lossless and (.lossy | not)' \
        "$MNT/delta-offset.pzc/data.json"
    timeout 10 jq -e '.lossless == false and .lossy and .clipped_differences > 0' \
        "$MNT/delta-clipped.pzc/data.json"
    timeout 10 jq -e '.codec == "pfpl" and .lossy and .error_bound == 0.001 and .delta == null' \
        "$MNT/example.pzc/data.json"
}

@test "a truncated file fails at open, and says so" {
    head -c -1 "$DATA/lc/mixed.pzc" >"$SRC/payload.pzc"
    head -c 50 "$DATA/lc/mixed.pzc" >"$SRC/metadata.pzc"
    mount_pzfs "$SRC"
    run -1 timeout 10 head -c 0 "$MNT/payload.pzc/data.raw"
    timeout 10 jq -e '.error | contains("truncated")' "$MNT/payload.pzc/data.json"
    timeout 10 grep truncated "$MNT/metadata.pzc/ERROR.txt"
}
