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
        [[ $output == 'Checked 40 datasets, 40.0 KiB: 0 failures, 0 files passed over, 0 chunks never written, 2 datasets with no raw form' ]]
    done
    run -0 pzfs check "$SRC/master.h5/data_stack"
    [[ $output == 'Checked 1 dataset, 40.0 KiB: 0 failures, '* ]]
}

@test "check lists each bad chunk with its frames" {
    make_scan
    damage_chunk "$SCAN" entry/data 0
    damage_chunk "$SCAN" entry/data 2
    run -1 pzfs check "$SRC"
    [[ ${lines[0]} == "$SCAN/entry/data: frames 0-1: "*gzip* ]]
    [[ ${lines[1]} == "$SCAN/entry/data: frames 4-5: "* ]]
    [[ ${lines[2]} == *': 2 failures, '* ]]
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
    [[ $output == 'cut.h5: '*$'\ncut.pzc'*$'\nvirtual.h5/data: '*absent.h5*': 3 failures, '* ]]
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
    [[ $output == "$SRC/virtual.h5/b/data: "*'Checked 2 datasets, '*': 1 failure, '* ]]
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
    [[ $output == 'Checked 3 datasets, 70.3 KiB: 0 failures, '* ]]
    run -1 pzfs check a.h5 none.h5 b.h5
    [[ $output == 'pzfs: none.h5: '*'Checked 2 datasets, '* ]]
    run -0 jq -r '.[].path' <(pzfs ls --json a.h5 b.h5/entry/data 'day 1')
    [[ $output == $'a.h5/entry/data\nb.h5/entry/data\nday 1/scan.h5/entry/data' ]]
    damage_chunk b.h5 entry/data 1
    run -1 pzfs check a.h5 b.h5 'day 1'
    [[ $output == 'b.h5/entry/data: frames 2-3: '*': 1 failure, '* ]]
}

@test "check does not pass a mount, in which it would find nothing" {
    make_scan
    mount_pzfs "$SRC"
    for path in "$MNT" "$MNT/day 1/scan.h5/entry/data"{,.raw}; do
        fails_with 1 "inside a mount; give a path in its source, $SRC" check "$path"
    done
}

@test "check fails where it finds nothing to decode" {
    make_scan
    cd "$SRC"
    mkdir -p empty photos/old
    touch photos/{a.jpg,b,old/c.dat}
    in_python <<'END'
import h5py
h5py.File("groups.h5", "w").create_group("entry")
h5py.File("words.h5", "w")["words"] = ["a", "bc"]
h5py.File("link.h5", "w")["data"] = h5py.ExternalLink("day 1/scan.h5", "/entry/data")
END
    run -1 pzfs check photos/
    [[ $output == $'photos: no dataset found\nChecked 0 datasets, 0 B: 1 failure, 3 files passed over, '* ]]
    run -1 pzfs check words.h5
    [[ $output == 'Found no dataset that can be decoded'*', 1 dataset with no raw form' ]]
    run -1 pzfs check empty groups.h5 link.h5 'day 1/scan.h5' words.h5
    [[ $output == $'empty: no dataset found\ngroups.h5: no dataset found\nChecked 1 dataset, '*': 2 failures, '* ]]
    run -0 pzfs ls --json empty
    [[ $output == '[]' ]]
}

@test "check counts the chunks that were never written, with every kind of index" {
    in_python "$SRC" <<'END'
import sys, h5py
for version in "earliest", "latest":
    with h5py.File(f"{sys.argv[1]}/{version}.h5", "w", libver=version) as f:
        for number, most in enumerate([None, (30, 40), (None, 8), (10, None), (None, None)]):
            part = f.create_dataset(f"part{number}", (10, 8), "u1", chunks=(4, 4), maxshape=most)
            part[5] = 1  # two chunks of six
        f["twin"] = f["part0"]
        f.create_dataset("single", (4,), "u1", chunks=(4,))
        f.create_dataset("contiguous", (4,), "u1")
        f.create_dataset("whole", data=range(9), chunks=(2,))
        f["flat"], f["empty"] = range(3), range(0)
END
    run -0 pzfs check "$SRC"
    [[ $output == *': 0 failures, 0 files passed over, 44 chunks never written' ]]
    run -0 jq -c 'map(.unwritten_chunks)' <(pzfs ls --json "$SRC/latest.h5/"{part3,whole})
    [[ $output == '[4,null]' ]]
}

@test "a PATH may be written as messages write it, with a colon" {
    make_scan
    cd "$SRC/day 1"
    cp scan.h5 12:00.h5
    cp scan.h5 12
    for path in scan.h5:/entry scan.h5:entry scan.h5:/ scan.h5: scan.h5:/entry/data; do
        [[ $(pzfs ls --json "$path" | jq -r '.[].path') == scan.h5/entry/data ]]
    done
    pzfs cat "$SCAN:/entry/data.raw" | cmp - "$RAW"
    pzfs cat 12:00.h5:/entry/data@0:6.raw | cmp - "$RAW"
    run -0 pzfs check scan.h5:/entry 12:00.h5:/entry/data
    [[ $output == 'Checked 2 datasets, '* ]]
    fails_with 1 'scan.h5:/absent' ls scan.h5:/absent
}

@test "a dangling link is a warning" {
    in_python "$SRC/a.h5" <<<'import sys, h5py
h5py.File(sys.argv[1], "w")["data"] = h5py.ExternalLink("absent.h5", "/data")'
    make_scan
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
