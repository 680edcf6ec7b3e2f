# Source files for the tests of the command line: `load samples`, after `load helpers`.

# $SRC/day 1/scan.h5 holds /entry/data, 6x40x50 uint16 with two frames a chunk. $RAW is its values.
make_scan() {
    RAW=$(scratch_folder)/expected.raw
    SCAN="$SRC/day 1/scan.h5"
    mkdir -p "${SCAN%/*}"
    in_python "$SCAN" "$RAW" <<'END'
import sys, h5py, numpy as np
data = np.random.default_rng(1).integers(0, 64, (6, 40, 50), "uint16")
with h5py.File(sys.argv[1], "w") as f:
    f.create_dataset("entry/data", data=data, chunks=(2, 40, 50), shuffle=True, compression="gzip")
data.tofile(sys.argv[2])
END
}

# make_zeros FILE FRAMES: /data, of 1 MiB frames that were never written.
make_zeros() {
    in_python "$@" <<'END'
import sys, h5py
with h5py.File(sys.argv[1], "w") as f:
    f.create_dataset("data", (int(sys.argv[2]), 1024, 1024), "uint8", chunks=(1, 1024, 1024))
END
}

# damage_chunk FILE DATASET INDEX
damage_chunk() {
    in_python "$@" <<'END'
import sys, h5py
with h5py.File(sys.argv[1]) as f:
    chunk = f[sys.argv[2]].id.get_chunk_info(int(sys.argv[3]))
with open(sys.argv[1], "r+b") as f:
    f.seek(chunk.byte_offset + chunk.size // 2)
    f.write(b"damage")
END
}

pzfs() {
    timeout -k 5 60 "$PZFS" "$@" 3>&-
}

# on_terminal COMMAND...: with its output going to a pseudo-terminal, and from there to ours.
on_terminal() {
    timeout -k 5 60 script -qec "${*@Q}" /dev/null </dev/null 3>&-
}

# fails_with STATUS TEXT ARGUMENT...: pzfs says TEXT on standard error, and nothing else.
fails_with() {
    run "-$1" --separate-stderr pzfs "${@:3}"
    # shellcheck disable=SC2154  # run sets them
    [[ $stderr == *"$2"* && -z $output ]] || fail "expected \"$2\", got: $output$stderr"
}
