# pzfs ls
load helpers
load samples

make_assorted() {
    echo text >"$SRC/broken.h5"
    echo text >"$SRC/notes.txt"
    cp "$DATA/lc/example.pzc" "$SRC/"$'red\e[31m.pzc'
    in_python "$SRC/mixed.h5" <<'END'
import sys, h5py, numpy as np
with h5py.File(sys.argv[1], "w") as f:
    f["t10"], f["t9"], f["é画像"] = np.zeros(512), 1.5, np.zeros(2)
    f.create_dataset("rough", data=np.ones(64), scaleoffset=1)
    f.create_dataset("alien", (4,), "u1", compression=32999, allow_unknown_filter=True)
    f["alien"].id.write_direct_chunk((0,), b"abcd")
    f["words"] = ["a", "bc"]
    f["alias"], f["lost"] = h5py.SoftLink("/t9"), h5py.SoftLink("/nowhere")
    f.create_group("loop")["back"] = f["/"]
END
}

@test "ls shows type, shape, chunks, codec, size and ratio" {
    make_scan
    ratio=$(in_python "$SCAN" <<<'import sys, h5py
print("%.2f" % (24000 / h5py.File(sys.argv[1])["entry/data"].id.get_storage_size()))')
    cd "$SRC"
    diff - <(pzfs ls .) <<END
DATASET                   TYPE    SHAPE    CHUNKS   CODEC             SIZE  RATIO
day 1/scan.h5/entry/data  uint16  6x40x50  2x40x50  shuffle+gzip  23.4 KiB   $ratio
END
}

@test "ls takes a folder, a file, a group, a dataset or a selection" {
    make_scan
    for path in "$SRC/" "$SCAN" "$SCAN/" "$SCAN/entry" "$SCAN"/entry/data{,/,.raw}; do
        [[ $(pzfs ls --json "$path" | jq -r '.[].path') == "$SCAN/entry/data" ]]
    done
    [[ $(pzfs ls "$SCAN/entry/data@::2,0" --json | jq -c '.[].shape') == '[3,50]' ]]
    [[ $(pzfs ls "$SCAN/entry/data@0") == *' 3.9 KiB      -' ]]
    fails_with 1 'index 6 is outside axis 0' ls "$SCAN/entry/data@6"
    [[ $(pzfs ls --json "$MNT") == '[]' ]]
    fails_with 2 'by a selection' ls "$SCAN/entry/data.frames/000001.tif"
    fails_with 1 none ls "$SCAN/none"
}

@test "ls marks problems, lists each dataset once and keeps names harmless" {
    make_assorted
    cd "$SRC"
    run -0 --separate-stderr pzfs ls .
    [[ ${#lines[@]} == 10 && $output != *$'\e'* ]]
    [[ ${lines[1]} == 'broken.h5 '*'ERROR: '* ]]
    [[ ${lines[2]} == 'mixed.h5/alien '*'ERROR: '*32999* ]]
    [[ ${lines[3]} == 'mixed.h5/lost '*'dangling link to '*nowhere* ]]
    [[ ${lines[4]} == 'mixed.h5/rough '*' lossy' ]]
    [[ ${lines[5]} == 'mixed.h5/t9 '*' scalar '* && ${lines[6]} == 'mixed.h5/t10 '* ]]
    [[ ${lines[7]} == 'mixed.h5/words '*'  no raw form' ]]
    [[ ${lines[8]} == 'mixed.h5/é画像        float64 '* ]]
    [[ ${lines[9]} == 'red\x1b[31m.pzc/data  uint16 '*' lc '* ]]
}

@test "ls --json gives paths that cat opens, and errors as text" {
    make_assorted
    cd "$SRC"
    pzfs ls --json . >"$BATS_TEST_TMPDIR/list"
    run -0 jq -r '.[] | select(.error) | .path' "$BATS_TEST_TMPDIR/list"
    [[ $output == $'broken.h5\nmixed.h5/alien\nmixed.h5/lost' ]]
    run -0 jq -r '.[] | select(.bytes and (.error | not)) | "\(.bytes) \(.path)"' "$BATS_TEST_TMPDIR/list"
    ((${#lines[@]} == 5))
    for line in "${lines[@]}"; do
        [[ $(pzfs cat "${line#* }.raw" | wc -c) == "${line%% *}" ]]
    done
}

@test "ls names the files that it passes over, up to ten of a kind" {
    cd "$SRC"
    touch frame{1..25}.tif image.zarr.zip $'red\e[31m.txt'
    run -0 --separate-stderr pzfs ls --json .
    [[ $output == '[]' ]]
    # shellcheck disable=SC2154  # run sets it
    diff - <(echo "$stderr") <<END
$(printf 'pzfs: passed over frame%d.tif\n' {1..9})
pzfs: passed over frame10.tif, and 15 more like it
pzfs: passed over red\x1b[31m.txt
pzfs: passed over image.zarr.zip
END
}
