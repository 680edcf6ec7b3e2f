# pzfs check
load helpers
load samples

@test "check passes sound files, and counts each dataset once" {
    in_python "$SRC" <<'END'
import os, sys, h5py, numpy as np
os.chdir(sys.argv[1])
with h5py.File("master.h5", "w") as master:
    for number in range(1, 41):
        with h5py.File(f"part{number}.h5", "w") as f:
            f.create_dataset("data", data=np.ones((2, 16, 16), "uint16"), compression="gzip")
            f["again"] = f["data"]
        master[f"data_{number:06}"] = h5py.ExternalLink(f"part{number}.h5", "/data")
    master["whole.raw"] = h5py.ExternalLink("part40.h5", "/")
    master["words"], master["null"] = ["a", "bc"], h5py.Empty("f4")
END
    for path in "$SRC" "$SRC/master.h5"; do
        run -0 pzfs check "$path"
        [[ $output == 'Checked 40 datasets, 40.0 KiB: 0 failures' ]]
    done
    run -0 pzfs check "$SRC/master.h5/data_stack"
    [[ $output == 'Checked 1 dataset, 40.0 KiB: 0 failures' ]]
}

@test "check lists each bad chunk with its frames" {
    make_scan
    damage_chunk "$SCAN" entry/data 0
    damage_chunk "$SCAN" entry/data 2
    run -1 pzfs check "$SRC"
    [[ ${lines[0]} == "$SCAN/entry/data: frames 0-1: "*gzip* ]]
    [[ ${lines[1]} == "$SCAN/entry/data: frames 4-5: "* ]]
    [[ ${lines[2]} == *': 2 failures' ]]
    run -0 pzfs check "$SCAN/entry/data@2:4"
}

@test "check fails for what cannot be opened, and goes on" {
    make_scan
    head -c 2000 "$SCAN" >"$SRC/cut.h5"
    head -c 300 "$DATA/lc/mixed.pzc" >"$SRC/cut.pzc"
    in_python "$SRC/virtual.h5" <<'END'
import sys, h5py
layout = h5py.VirtualLayout((4,), "u1")
layout[:] = h5py.VirtualSource("absent.h5", "data", (4,))
h5py.File(sys.argv[1], "w").create_virtual_dataset("data", layout)
END
    cd "$SRC"
    run -1 pzfs check .
    [[ $output == 'cut.h5: '*$'\ncut.pzc'*$'\nvirtual.h5/data: '*absent.h5*': 3 failures' ]]
    run -0 pzfs check virtual.h5 -o missing=fill
}

@test "check decodes each of two virtual datasets that differ only in their group" {
    make_scan
    damage_chunk "$SCAN" entry/data 2
    in_python "$SRC/virtual.h5" "$SCAN" <<'END'
import sys, h5py
with h5py.File(sys.argv[1], "w") as f:
    for group, frame in ("a", 0), ("b", 5):
        layout = h5py.VirtualLayout((40, 50), "u2")
        layout[:] = h5py.VirtualSource(sys.argv[2], "entry/data", (6, 40, 50))[frame]
        f.create_virtual_dataset(f"{group}/data", layout)
END
    run -1 pzfs check "$SRC/virtual.h5"
    [[ $output == "$SRC/virtual.h5/b/data: "*'Checked 2 datasets, '*': 1 failure' ]]
}

@test "data with no raw form is marked as such, and an unknown filter is not" {
    in_python "$SRC/a.h5" <<'END'
import sys, h5py
with h5py.File(sys.argv[1], "w") as f:
    f["words"], f["null"] = ["a", "bc"], h5py.Empty("f4")
    f.create_dataset("alien", (4,), "u1", compression=32999, allow_unknown_filter=True)
    f["alien"].id.write_direct_chunk((0,), b"abcd")
END
    run -0 jq -c 'map([.raw_form, has("error")])' <(pzfs ls --json "$SRC")
    [[ $output == '[[null,true],[false,false],[false,false]]' ]]
}

@test "check and ls take many paths, and go on past one that is absent" {
    make_scan
    cd "$SRC"
    cp "$SCAN" a.h5
    cp "$SCAN" b.h5
    run -0 pzfs check ./*.h5 'day 1'
    [[ $output == 'Checked 3 datasets, 70.3 KiB: 0 failures' ]]
    run -1 pzfs check a.h5 none.h5 b.h5
    [[ $output == 'pzfs: none.h5: '*'Checked 2 datasets, '* ]]
    run -0 jq -r '.[].path' <(pzfs ls --json a.h5 b.h5/entry/data 'day 1')
    [[ $output == $'a.h5/entry/data\nb.h5/entry/data\nday 1/scan.h5/entry/data' ]]
    damage_chunk b.h5 entry/data 1
    run -1 pzfs check a.h5 b.h5 'day 1'
    [[ $output == 'b.h5/entry/data: frames 2-3: '*': 1 failure' ]]
}

@test "check does not pass a mount, in which it would find nothing" {
    make_scan
    mount_pzfs "$SRC"
    for path in "$MNT" "$MNT/day 1/scan.h5/entry/data"{,.raw}; do
        fails_with 1 "inside a mount; give a path in its source, $SRC" check "$path"
    done
}

@test "a dangling link is a warning" {
    in_python "$SRC/a.h5" <<<'import sys, h5py
h5py.File(sys.argv[1], "w")["data"] = h5py.ExternalLink("absent.h5", "/data")'
    run -0 pzfs check "$SRC"
    [[ ${lines[0]} == *'a.h5/data: warning: dangling link to '*absent.h5* ]]
}

@test "check shows progress and an estimate on a terminal only" {
    make_zeros "$SRC/zeros.h5" 1000000000
    run on_terminal timeout 1 "$PZFS" check "$SRC"
    [[ $output == *'Checking ['*'% of '*'/s, '*' left'* ]]
    run -124 timeout 0.5 "$PZFS" check "$SRC"
    [[ -z $output ]]
}
