# pzfs cat of a directory
load helpers
load samples

@test "a directory of frames unpacks into one TIFF for each" {
    make_scan
    cd "$BATS_TEST_TMPDIR"
    pzfs cat "$SCAN/entry/data.frames/" >frames.tar
    tar -xf frames.tar
    in_python "$RAW" <<'END'
import sys, tarfile, numpy as np, tifffile
names = [f"data.frames/{i:06}.tif" for i in range(6)]
assert tarfile.open("frames.tar").getnames() == ["data.frames", *names]
assert np.stack([tifffile.imread(name) for name in names]).tobytes() == open(sys.argv[1], "rb").read()
END
}

@test "a folder unpacks into what a mount shows, with long names, accents and links" {
    with_scenes <<'END'
with h5py.File(SRC / "a.h5", "w") as f:
    f["é" * 100 + "/" + "x" * 200] = np.arange(700, dtype="u1")
    f["link"], f["empty"] = h5py.SoftLink("/" + "é" * 100), np.zeros((0, 2))
    for length in range(80, 92):
        f["n" * length] = np.arange(512, dtype="u1")
END
    cd "$BATS_TEST_TMPDIR"
    mkdir out
    pzfs cat "$SRC" | tar -C out -x
    mount_pzfs "$SRC"
    [[ -L out/src/a.h5/link ]]
    timeout 60 diff -r --no-dereference -x .pzfs out/src "$MNT"
}

@test "a member may pass 8 GiB, and the reader may stop early" {
    with_scenes <<<'h5py.File(SRC / "a.h5", "w").create_dataset("d", (3, 1 << 32), "u1", chunks=(1, 1 << 20))'
    set -o pipefail
    pzfs cat "$SRC/a.h5" | head -c 9000 >"$SRC/start"
    run -2 tar -tvf "$SRC/start"
    [[ $output == *" $((3 << 32)) "*a.h5/d.raw* ]]
}

@test "a file that will not open is left out, and one that fails midway cuts the stream short" {
    with_scenes <<'END'
for name, options in (("a.h5", dict(compression=32999, allow_unknown_filter=True)), ("b.h5", dict(compression="gzip"))):
    with h5py.File(SRC / name, "w") as f:
        f.create_dataset("bad", (4,), "u1", **options).id.write_direct_chunk((0,), b"abcd")
        f["good"] = np.frombuffer(b"good", "u1")
END
    cd "$SRC"
    run -1 bash -c "'$PZFS' cat a.h5 >a.tar"
    [[ $output == *'left out a.h5/bad.raw'*'filter 32999'* && $(tar -xOf a.tar a.h5/good.raw) == good ]]
    run -1 bash -c "'$PZFS' cat b.h5 >b.tar"
    run -2 tar -xOf b.tar
}
