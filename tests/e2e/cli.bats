# Mounting, unmounting, cat, and what they say when they cannot.
load helpers
load samples

DATASET='day 1/scan.h5/entry/data'

@test "--help and --version succeed after any command" {
    run -0 pzfs --version
    [[ $output =~ ^pzfs\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    for command in '' ls cat check run pack; do
        run -0 pzfs $command --help
        [[ $output == *'pzfs cat PATH'* ]]
    done
}

@test "bad usage exits with 2 and says what to do" {
    fails_with 2 'expected SOURCE and MOUNTPOINT'
    fails_with 2 '"c" follows' a b c
    fails_with 2 'expected a MOUNTPOINT' -u
    fails_with 2 'expected a PATH' cat
    fails_with 2 'did you mean --json?' ls --jsno .
    fails_with 2 'unknown option -x' cat -x .
    fails_with 2 '--json takes no value' ls --json=1 .
    fails_with 2 '-o needs a value' cat . -o
    fails_with 2 'did you mean cache_size?' -o cachesize=1G "$SRC" "$MNT"
    fails_with 2 'is not a size' check . -o cache_size=big
    fails_with 2 'did you mean check?' chekc "$SRC"
    fails_with 2 'did you mean pzfs -u MOUNTPOINT?' umount "$MNT"
    fails_with 2 'did you mean -o cache_size=2G?' ls --cache-size=2G .
    fails_with 2 'join views with +' -o views=tif,npy "$SRC" "$MNT"
}

@test "a mount explains a missing or unsuitable folder" {
    touch "$SRC/file"
    mkfifo "$SRC/fifo"
    mkdir "$MNT/inner"
    fails_with 1 "$SRC/none: No such file" "$SRC/none" "$MNT"
    fails_with 1 'neither a folder nor a regular file' "$SRC/fifo" "$MNT"
    fails_with 1 'create it with mkdir' "$SRC" "$MNT/none"
    fails_with 1 'is not a folder' "$MNT" "$SRC/file"
    fails_with 2 'would hide its own source' "$MNT/inner" "$MNT"
    fails_with 2 'would hide its own source' "$MNT" "$MNT/"
}

@test "a mount warns that it hides files, as it does when the operands are swapped" {
    require_fuse
    touch "$SRC/scan.h5"
    run -0 pzfs "$MNT" "$SRC"
    pzfs -u "$SRC"
    [[ $output == "pzfs: warning: $SRC is not empty"* ]]
}

@test "an option that libfuse refuses is bad usage, and leaves nothing mounted" {
    require_fuse
    fails_with 2 frobnicate -o frobnicate "$SRC" "$MNT"
    run ! is_mounted
}

@test "the command returns once the mount is ready, and lets go of its output" {
    require_fuse
    make_scan
    cd "$SRC"
    # shellcheck disable=SC2016  # for the inner shell
    timeout 20 bash -c 'said=$("$0" ./ ../mnt/ -o rw,dev,suid,auto_unmount 2>&1 5>&1) && [[ -z $said ]]' "$PZFS"
    same_bytes "$MNT/$DATASET.raw" "$RAW"
    [[ $(findmnt -no FSTYPE,SOURCE "$MNT") == "fuse.pzfs $SRC" ]]
    fails_with 1 'already mounted' "$SRC" "$MNT"
    pzfs -u ../mnt/
    run ! is_mounted
}

@test "one file can be the source, and a command's name can be a folder" {
    make_scan
    mount_pzfs "$SCAN/"
    same_bytes "$MNT/scan.h5/entry/data.raw" "$RAW"
    cd "$SRC"
    mkdir run cat
    pzfs ./run cat
    pzfs -u cat
}

@test "the daemon holds no working directory, and may open as many files as allowed" {
    ulimit -Sn 100
    mount_pzfs "$SRC"
    [[ $(readlink "/proc/$(daemon_pid)/cwd") == / ]]
    grep -E "^Max open files +$(ulimit -Hn) " "/proc/$(daemon_pid)/limits"
}

@test "-f logs to standard error, and unmounts on SIGINT and SIGTERM" {
    require_fuse
    make_scan
    damage_chunk "$SCAN" entry/data 1
    for signal in INT TERM; do
        "$PZFS" -f "$SRC" "$MNT" 2>"$BATS_TEST_TMPDIR/log" 3>&- &
        eventually 10 is_mounted
        run -1 timeout 10 cp "$MNT/$DATASET.raw" /dev/null
        kill "-$signal" $!
        eventually 10 have_ended $!
        wait $!
        run ! is_mounted
        grep scan.h5 "$BATS_TEST_TMPDIR/log"
    done
}

@test "-u returns once the daemon and its workers have let go" {
    make_scan
    mount_pzfs "$SRC"
    same_bytes "$MNT/$DATASET.raw" "$RAW"
    mapfile -t pids < <(mount_pids)
    ((${#pids[@]} >= 2))
    pzfs -u "$MNT"
    for pid in "${pids[@]}"; do
        [[ ! -e /proc/$pid/exe ]]
    done
    fails_with 1 'is not mounted' -u "$MNT"
}

@test "-u explains a busy mount, and leaves it working" {
    make_scan
    mount_pzfs "$SRC"
    exec 7<"$MNT/$DATASET.raw"
    run -1 pzfs -u "$MNT"
    [[ $output == *'is busy'*'fuser'* ]]
    same_bytes - "$RAW" <&7
    exec 7<&-
    unmount_pzfs
}

@test "after kill -9 no worker is left, a new mount explains, and -u cleans up" {
    make_scan
    mount_pzfs "$SRC"
    exec 7<"$MNT/$DATASET.raw"
    mapfile -t pids < <(mount_pids)
    kill -KILL "$(daemon_pid)"
    eventually 10 have_ended "${pids[@]}"
    fails_with 1 "stale mount, whose daemon has ended; run 'pzfs -u" "$SRC" "$MNT"
    pzfs -u "$MNT/"
    exec 7<&-
    mount_pzfs "$SRC"
    same_bytes "$MNT/$DATASET.raw" "$RAW"
}

@test "cat takes a path from anywhere, with options on either side" {
    make_scan
    pzfs cat "$SRC/$DATASET.raw" | cmp - "$RAW"
    cd "$SRC"
    pzfs -o threads=1 cat "./$DATASET.raw" -o cache_size=1M | cmp - "$RAW"
    pzfs cat "${DATASET}_50x40x6.u16le.raw" | cmp - "$RAW"
    pzfs cat "$DATASET.npy" | tail -c +4097 | cmp - "$RAW"
    pzfs cat "$DATASET.frames/000005.tif" | tail -c 4000 | cmp - "$RAW" 0 20000
    pzfs cat "$DATASET@2:.raw" | cmp - "$RAW" 0 8000
    cd "$MNT"
    pzfs cat "../src//day 1/scan.h5//entry/./data.raw" | cmp - "$RAW"
}

@test "cat follows a link as a mount of the working directory would" {
    make_scan
    mkdir "$SRC/day 2"
    in_python "$SRC/day 2/master.h5" <<'END'
import sys, h5py
with h5py.File(sys.argv[1], "w") as f:
    f["data"] = h5py.ExternalLink("../day 1/scan.h5", "/entry/data")
END
    cd "$SRC"
    pzfs cat 'day 2/master.h5/data.raw' | cmp - "$RAW"
    cd 'day 2'
    run -1 pzfs cat master.h5/data.raw
    pzfs cat -o allow_path=.. master.h5/data.raw | cmp - "$RAW"
    HOME=$SRC pzfs cat -o 'threads=1,allow_path=~/day 1' master.h5/data.raw | cmp - "$RAW"
}

@test "cat explains what it cannot write" {
    make_scan
    echo text >"$SRC/broken.h5"
    cd "$SRC"
    fails_with 1 'add .raw' cat "$DATASET"
    fails_with 1 'no view ".png"; use .raw' cat "$DATASET.png"
    fails_with 1 'brackets do not match' cat "${DATASET}[0.raw"
    fails_with 1 'none.h5' cat 'day 1/none.h5/data.raw'
    fails_with 1 'scan.h5/none.raw: ' cat 'day 1/scan.h5/none.raw'
    fails_with 1 'index 6 is outside axis 0' cat "$DATASET@6.raw"
    fails_with 1 'not an HDF5' cat broken.h5/data.raw
    damage_chunk "$SCAN" entry/data 2
    fails_with 1 'chunk' cat "$DATASET@4:.raw"
}

@test "cat reports a full disk or a closed output, and is quiet on a closed pipe" {
    make_zeros "$SRC/zeros.h5" 1000000
    # shellcheck disable=SC2016  # for the inner shell
    into() { timeout 20 bash -o pipefail -c '"$0" cat "$1" '"$1" "$PZFS" "$SRC/zeros.h5/data.raw"; }
    LC_ALL=C run -1 into '>/dev/full'
    [[ $output == *'No space left'* ]]
    run -1 into '>&-'
    run -0 into '| head -c 5000000 | wc -c'
    [[ $output == 5000000 ]]
}

@test "cat writes text to a terminal, but not binary data" {
    make_scan
    run -0 on_terminal "$PZFS" cat "$SRC/$DATASET.nhdr"
    [[ $output == NRRD0004* ]]
    run -1 on_terminal "$PZFS" cat "$SRC/$DATASET.raw"
    [[ $output == 'pzfs: will not write binary data'* ]]
    run -1 on_terminal "$PZFS" cat "$SCAN"
    [[ $output == *'is a directory; pipe it to tar'* ]]
}
