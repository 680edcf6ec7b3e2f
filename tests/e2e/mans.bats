#!/usr/bin/env bats
# Random access to MANS streams, and what it costs. tables.bats checks upstream's own files.

load helpers

# make_volume SHAPE SPREAD [DTYPE]: noise of that spread as $RAW, packed as p.pzc and r.pzc.
make_volume() {
    local mode dtype=${3:-uint16}
    RAW=$BATS_TEST_TMPDIR/volume.raw
    in_python "$RAW" "$1" "$2" "$dtype" <<'EOF'
import sys
import numpy as np
shape = [int(n) for n in sys.argv[2].split(",")]
values = np.random.default_rng(7).integers(0, int(sys.argv[3]), shape, sys.argv[4])
values.flat[::100003] = 50000  # makes some tiles RAW
values.tofile(sys.argv[1])
EOF
    for mode in p r; do
        "$PZFS" pack "$RAW" "$SRC/$mode.pzc" --shape "$1" --dtype "$dtype" --codec "mans-$mode" --force
    done
}

# read_ranges: both files whole, then at random.
read_ranges() {
    in_python "$RAW" "$MNT"/{p,r}.pzc/data.raw <<'EOF'
import os
import random
import sys
raw = open(sys.argv[1], "rb").read()
random.seed(7)
for path in sys.argv[2:]:
    with open(path, "rb") as file:
        assert file.read() == raw, path
        for _ in range(20):
            offset, length = random.randrange(len(raw)), random.randrange(50000)
            assert os.pread(file.fileno(), length, offset) == raw[offset:offset + length], offset
EOF
}

@test "a slice from the middle fetches and decodes little else" {
    local mode slice=$((512 * 512 * 2))
    make_volume 128,512,512 200
    for mode in p r; do
        mount_pzfs -o direct_io "$SRC"
        same_bytes --ignore-initial=$((64 * slice)) --bytes=$slice "$MNT/$mode.pzc/data.raw" "$RAW"
        (($(pzfs_stat bytes_decoded) <= 4 * slice))
        # The search for R-mode's blocks reads ahead wherever a read happens to be slow.
        [[ $mode == r ]] || (($(pzfs_stat bytes_fetched) < $(stat -c %s "$SRC/p.pzc") / 10))
        unmount_pzfs
    done
}

@test "one pass fetches the stream once" {
    make_volume 80,256,512 2000
    mount_pzfs -o direct_io,threads=2 "$SRC"
    same_bytes "$MNT/p.pzc/data.raw" "$RAW"
    (($(pzfs_stat bytes_fetched) < $(stat -c %s "$SRC/p.pzc") * 11 / 10))
}

@test "values that look like block headers do not mislead the search for R-mode's blocks" {
    local raw=$BATS_TEST_TMPDIR/volume.raw
    in_python "$raw" <<'EOF'
import struct
import sys
import numpy as np
# Noise is stored as it is, so these reach the file. Each leads to the next.
data = np.random.default_rng(7).integers(0, 256, (12288, 2048), np.uint8)
data[:, :9] = list(struct.pack("<BII", 0, 32768, 2048 - 9))
data.tofile(sys.argv[1])
EOF
    "$PZFS" pack "$raw" "$SRC/r.pzc" --shape $((12288 * 1024)) --dtype uint16 --codec mans-r
    mount_pzfs -o threads=4 "$SRC"
    same_bytes "$MNT/r.pzc/data.raw" "$raw"
}

@test "a band eight times the cache is read with few repeats" {
    make_volume 19,1000,1030 300
    mount_pzfs -o direct_io,cache_size=4M "$SRC"
    same_bytes "$MNT/p.pzc/data.raw" "$RAW"
    (($(pzfs_stat bytes_fetched) < $(stat -c %s "$SRC/p.pzc") * 5 / 2))
    read_ranges
}

@test "any geometry reads when not even a band's signals fit the cache" {
    local shape
    for shape in 19,210,333 20,30001 300003 100,1000,3; do
        make_volume "$shape" 3400 uint32
        mount_pzfs -o direct_io,cache_size=512K "$SRC"
        read_ranges
        unmount_pzfs
    done
}

@test "tiles follow the stream's geometry, not the container's" {
    make_volume 300,211,24 700
    # As older writers left it: the first axis was taken for the fastest.
    LC_ALL=C sed -i '1s/\[300,211,24\]/[24,211,300]/' "$SRC"/{p,r}.pzc
    mount_pzfs -o direct_io,cache_size=1M "$SRC"
    [[ $(timeout 10 jq -c .shape "$MNT/p.pzc/data.json") == "[24,211,300]" ]]
    read_ranges
}

@test "a stream that is cut short or unlike its metadata fails at open" {
    local name
    make_volume 80,400,200 200
    LC_ALL=C sed '1s/\[80,400,200\]/[81,400,200]/' "$SRC/p.pzc" >"$SRC/shape.pzc"
    LC_ALL=C sed '1s/"uint16","shape":\[80/"uint32","shape":[40/' "$SRC/p.pzc" >"$SRC/type.pzc"
    LC_ALL=C sed '1s/"cuda"/"dcu" /' "$DATA/mans/april-cuda-u16-3d.p.pzc" >"$SRC/legacy.pzc"
    truncate -s -1 "$SRC"/{p,r}.pzc
    mount_pzfs "$SRC"
    for name in p r shape type legacy; do
        run -1 timeout 10 head -c 0 "$MNT/$name.pzc/data.raw"
        timeout 10 jq -e '.error | test("MANS")' "$MNT/$name.pzc/data.json"
    done
}

@test "damaged codes cost only their own piece" {
    make_volume 48,512,512 200
    dd if="$RAW" of="$SRC/p.pzc" bs=1K seek=6000 count=1 conv=notrunc status=none
    mount_pzfs -o direct_io "$SRC"
    run -1 timeout 60 sha256sum "$MNT/p.pzc/data.raw"
    pzfs_errors | grep 'p.pzc.*MANS block.*not decode'
    same_bytes --bytes=4M "$MNT/p.pzc/data.raw" "$RAW"
    same_bytes --ignore-initial=16M "$MNT/p.pzc/data.raw" "$RAW"
}
