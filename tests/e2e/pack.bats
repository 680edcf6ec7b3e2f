#!/usr/bin/env bats
# pzfs pack: what it writes, what it refuses, and what it leaves behind.

load helpers

setup() {
    pzfs_setup
    cd "$SRC" || return
}

teardown() {
    cd / || return
    if [[ $(findmnt -ln -o FSTYPE "$MNT") == tmpfs ]]; then
        umount "$MNT"
    fi
    pzfs_teardown
}

# Smooth, with jumps too large for a 16-bit difference.
write_raw() {
    in_python "$@" <<'EOF'
import sys
import numpy as np
rng, count = np.random.default_rng(1), int(sys.argv[1])
values = 900 + np.arange(count) % 700 + rng.integers(0, 40, count)
values[rng.integers(0, count, count // 500)] = 65000
values.astype(sys.argv[2]).tofile("in.raw")
EOF
}

pack() {
    timeout 60 "$PZFS" pack "$@"
}

# reads_back FILE [DATASET]
reads_back() {
    timeout 60 "$PZFS" cat "$1/${2:-data}.raw" | same_bytes - in.raw
}

# refused STATUS TEXT ARGUMENT...
refused() {
    local before
    before=$(ls -A)
    run "-$1" pack "${@:3}"
    [[ $output == *"$2"* ]] || fail "\"$2\" is not in: $output"
    [[ $(ls -A) == "$before" ]]
}

@test "a .pzc reads back, for every codec, rank and delta" {
    write_raw $((3 * 700 * 801)) uint16
    for codec in lc mans-p mans-r; do
        for how in 3,700,801 '3,700,801 --delta' '2100,801 --delta' '1682100 --delta'; do
            # shellcheck disable=SC2086  # two words
            pack in.raw out.pzc --force --dtype uint16 --codec "$codec" --shape $how
            reads_back out.pzc
        done
    done
    pack - OUT.PZC --shape '(3, 350, 801)' --dtype UINT32 --codec MANS-P < <(cat in.raw)
    reads_back OUT.PZC
}

@test "an .h5 reads back for any chunks, the same from a file and from a pipe" {
    write_raw $((2 * 9 * 330 * 401)) uint16
    for how in lc mans-p gzip 'mans-r --chunks 1,4,50,33' 'zstd --chunks 2,9,100,401' \
        'lc --chunks 2,9,330,300' 'zstd --chunks 1,1,1,400'; do
        read -ra options <<<"--dataset entry/é --shape 2,9,330,401 --dtype uint16 --force --codec $how"
        pack in.raw a.h5 "${options[@]}"
        pack - b.h5 "${options[@]}" < <(cat in.raw)
        reads_back a.h5 entry/é
        same_bytes a.h5 b.h5
    done
}

@test "chunks that are too deep for memory are gathered from a file, or from a spooled pipe" {
    write_raw $((40 * 600 * 1000)) uint16
    pack - a.h5 --shape 40,600,1000 --dtype uint16 --codec lc --chunks 40,7,300 < <(cat in.raw)
    reads_back a.h5
    [[ $(ls -A) == $'a.h5\nin.raw' ]]
}

@test "h5py reads every type and chunk shape, and finds each filter as its plugin stores it" {
    in_python <<'EOF'
import os
import subprocess
import h5py
import numpy as np

def pack(values, codec, *more):
    subprocess.run([os.environ["PZFS"], "pack", "-", "a.h5", "--force", "--codec", codec, "--dtype",
                    values.dtype.name, "--shape", str(values.shape), *more],
                   input=values.tobytes(), check=True)
    return h5py.File("a.h5")

rng = np.random.default_rng(1)
for _ in range(25):
    shape = rng.integers(1, 9, rng.integers(1, 5))
    values = rng.integers(0, 999, shape, "u2")
    with pack(values, "gzip", "--chunks", str(rng.integers(1, shape + 1).tolist())) as file:
        assert np.array_equal(file["data"], values)
values = rng.integers(0, 3, (5, 6, 7))
for dtype in "bool u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8 c16".split():
    with pack(values.astype(dtype), "gzip", "--chunks", "2,4,7") as file:
        assert file["data"].dtype == dtype and (file["data"][()] == values.astype(dtype)).all()
for dtype, how, stored in (
        ("u2", ["lc"], (32771, 1, (), b"H5Z-LC")),
        ("u4", ["mans-r"], (32032, 1, (0, 1, 32, 32, 1, 3, 7, 6, 5, 210), b"H5Z-MANS")),
        ("f4", ["pfpl", "--error-bound", "1e-3"],
         (32772, 1, (0, 0x3A83126F, 0x7F800000), b"H5Z-PFPL"))):
    with pack(values.astype(dtype), *how) as file:
        assert file["data"].id.get_create_plist().get_filter(0) == stored
EOF
}

@test "the real zstd plugin reads what pack wrote" {
    require_conda bench
    write_raw 60000 int32
    pack in.raw a.h5 --shape 200,300 --dtype int32 --codec zstd --chunks 64,64
    "$CONDA/bin/python" -c 'import h5py, hdf5plugin; h5py.File("a.h5")["data"][()].tofile("b.raw")'
    same_bytes in.raw b.raw
}

@test "packing the vectors' data gives the vectors" {
    in_python "$DATA" <<'EOF'
import json
import os
import pathlib
import struct
import subprocess
import sys
import h5py

PZFS, data = os.environ["PZFS"], pathlib.Path(sys.argv[1])

def split(path):
    whole = path.read_bytes()
    end = 12 + int.from_bytes(whole[4:12], "little")
    return json.loads(whole[12:end]), whole[end:]

def pack(raw, out, meta, *more):
    subprocess.run([PZFS, "pack", "-", out, "--force", "--shape", str(meta["shape"]), "--dtype",
                    meta["dtype"], *more], input=raw, check=True)

for name in "example one n8193 mixed noise zeros raw-limit delta-int16 delta-2d".split():
    vector = data / f"lc/{name}.pzc"
    raw = subprocess.check_output([PZFS, "cat", vector / "data.raw"])
    pack(raw, "a.pzc", split(vector)[0], "--codec", "lc", *["--delta"] * ("delta" in name))
    assert pathlib.Path("a.pzc").read_bytes() == vector.read_bytes(), name
for name in "example.p", "smooth-u16-3d.p", "mixed-u16-3d.r", "delta-u16-3d.p":
    meta, payload = split(data / f"mans/{name}.pzc")
    raw = subprocess.check_output([PZFS, "cat", data / f"mans/{name}.pzc/data.raw"])
    pack(raw, "a.pzc", meta, "--codec", "mans-" + name[-1], *["--delta"] * ("delta" in name))
    ours, stream = split(pathlib.Path("a.pzc"))
    assert ours == meta and len(stream) <= 1.01 * len(payload), (name, ours, meta)
for name in "example", "mixed", "special", "sweep-1e-1":
    meta, payload = split(data / f"pfpl/{name}.pzc")
    bound, = struct.unpack("<f", struct.pack("<I", meta["codec_params"][1]))
    pack((data / f"pfpl/inputs/{name}.f32").read_bytes(), "a.h5", meta, "--codec", "pfpl",
         "--error-bound", f"{bound:g}")
    with h5py.File("a.h5") as file:
        assert file["data"].id.read_direct_chunk((0,) * len(meta["shape"])) == (0, payload), name
EOF
}

@test "what upstream could not read, and bad usage, are refused" {
    write_raw 24 uint16
    local u16=(--shape '2,3,4' --dtype uint16)
    refused 2 'only uint16' in.raw a.pzc --shape 12 --dtype uint32 --codec lc
    refused 2 'uint16 or uint32' in.raw a.h5 --shape 24 --dtype int16 --codec mans-p
    refused 2 'only float32' in.raw a.h5 "${u16[@]}" --codec pfpl --error-bound 1e-3
    refused 2 '.h5' in.raw a.pzc --shape 12 --dtype float32 --codec pfpl --error-bound 1e-3
    refused 2 '.h5' in.raw a.pzc "${u16[@]}" --codec zstd
    refused 2 '.h5' in.raw a.pzc --shape 1,2,3,4 --dtype uint16 --codec lc
    refused 1 '.h5' - a.pzc --shape 2048,1024,1024 --dtype uint16 --codec mans-r </dev/null
    refused 2 '--delta' in.raw a.h5 "${u16[@]}" --codec lc --delta
    refused 2 '--delta' in.raw a.pzc --shape 12 --dtype uint32 --codec mans-p --delta
    refused 2 '--chunks' in.raw a.pzc "${u16[@]}" --codec lc --chunks 1,3,4
    refused 2 '--chunks' in.raw a.h5 "${u16[@]}" --codec lc --chunks 3,4
    refused 2 'longer' in.raw a.h5 "${u16[@]}" --codec lc --chunks 3,3,4
    refused 2 'smaller' - a.h5 --shape 4000000000 --dtype uint8 --codec zstd --chunks 3000000000
    refused 2 '--error-bound' in.raw a.h5 --shape 12 --dtype float32 --codec pfpl
    refused 2 '--error-bound' in.raw a.h5 --shape 12 --dtype float32 --codec pfpl --error-bound nan
    refused 2 '--error-bound' in.raw a.h5 "${u16[@]}" --codec lc --error-bound 0.1
    refused 2 'dataset' in.raw a.h5 "${u16[@]}" --codec lc --dataset entry/
    refused 2 '--codec' in.raw a.h5 "${u16[@]}"
    refused 2 '--shape' in.raw a.h5 --shape 2,0 --dtype uint16 --codec lc
    refused 2 '--shape' in.raw a.h5 --shape 2,-3 --dtype uint16 --codec lc
    refused 2 '--dtype' in.raw a.h5 --shape 6 --dtype S8 --codec zstd
    refused 2 '.pzc or .h5' in.raw a.zip "${u16[@]}" --codec lc
}

@test "input of the wrong size is refused, from a file or a pipe" {
    write_raw 24 uint16
    for out in a.pzc a.h5; do
        refused 1 'has 48 bytes' in.raw "$out" --shape 23 --dtype uint16 --codec lc
        refused 1 'has 48 bytes' - "$out" --shape 25 --dtype uint16 --codec lc < <(cat in.raw)
        refused 1 'more than' - "$out" --shape 23 --dtype uint16 --codec mans-p < <(cat in.raw)
    done
    refused 1 'has 0 bytes' - a.h5 --shape 999999,999999,999999 --dtype uint16 --codec lc </dev/null
    refused 1 'gone.raw' gone.raw a.h5 --shape 23 --dtype uint16 --codec lc
}

@test "only --force replaces a file, and never the input" {
    write_raw 24 uint16
    local options=(--shape 24 --dtype uint16 --codec lc)
    echo earlier >a.pzc
    ln in.raw same.pzc
    mkfifo pipe.pzc
    refused 1 '--force' in.raw a.pzc "${options[@]}"
    refused 1 'input' in.raw same.pzc "${options[@]}" --force
    refused 1 'regular' in.raw pipe.pzc "${options[@]}" --force
    [[ $(<a.pzc) == earlier ]]
    (umask 027 && pack in.raw a.pzc "${options[@]}" --force)
    reads_back a.pzc
    [[ $(stat -c %a a.pzc) == 640 ]]
}

@test "a signal, or a rival for the name, leaves nothing of pack behind" {
    in_python <<'EOF'
import os
import pathlib
import signal
import subprocess

def halfway(out, *more):
    process = subprocess.Popen([os.environ["PZFS"], "pack", "-", out, "--shape", "8,1024,1024",
                                "--dtype", "uint16", "--codec", "lc", *more], stdin=subprocess.PIPE,
                               preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    process.stdin.write(bytes(8 << 20))
    process.stdin.flush()
    return process

for out in pathlib.Path("a.pzc"), pathlib.Path("a.h5"):
    process = halfway(out)
    out.write_text("earlier")
    process.communicate(bytes(8 << 20))
    assert process.returncode == 1
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
        process = halfway(out, "--force")
        process.send_signal(number)
        assert process.wait() == -number
    assert os.listdir() == [out.name] and out.read_text() == "earlier"
    out.unlink()
EOF
}

@test "a file size limit gives an error, and keeps the earlier file" {
    head -c 2000000 /dev/urandom >in.raw
    echo earlier >a.h5
    ulimit -Sf 100
    refused 1 'too large' in.raw a.h5 --shape 1000,1000 --dtype uint16 --codec zstd --force
    [[ $(<a.h5) == earlier ]]
}

@test "a full disk gives an error, and keeps the earlier file" {
    mount -t tmpfs -o size=256k tmpfs "$MNT" 2>/dev/null || skip "this user cannot mount a tmpfs"
    head -c 2000000 /dev/urandom >in.raw
    cd "$MNT"
    for how in 'a.pzc lc' 'a.pzc mans-p' 'a.h5 zstd'; do
        read -r out codec <<<"$how"
        echo earlier >"$out"
        refused 1 'No space' "$SRC/in.raw" "$out" --shape 1000,1000 --dtype uint16 --force \
            --codec "$codec"
        [[ $(<"$out") == earlier ]]
    done
}
