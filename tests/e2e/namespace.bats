# pzfs run where fusermount3 is of no use. Each test changes only namespaces that it made.
# shellcheck disable=SC2016  # for the inner shells
load helpers
load samples

setup() {
    pzfs_setup
    require_fuse
    unshare --user --map-root-user --mount unshare --user --map-user=64001 true ||
        skip "there are no user namespaces here"
    make_scan
    export TMPDIR=$MNT RAW
    ORDINARY=(unshare --user --map-user=64001 --map-group=64002)
}

# hiding FILE COMMAND...: for COMMAND, the file cannot be run or opened.
hiding() {
    [[ -S $BATS_TEST_TMPDIR/socket ]] ||
        in_python <<<"import os, stat; os.mknod('$BATS_TEST_TMPDIR/socket', stat.S_IFSOCK | 0o600)"
    timeout -k 5 60 unshare --user --map-root-user --mount \
        sh -c 'mount --bind "$0" "$1" && shift && exec "$@"' "$BATS_TEST_TMPDIR/socket" "$@" 3>&-
}

@test "without fusermount3 the command gets a mount, keeps its ids, and gains no privilege" {
    run -7 hiding "$(command -v fusermount3)" "${ORDINARY[@]}" "$PZFS" run "$SRC" -- sh -c \
        'cmp "$PZFS_MOUNT/day 1/scan.h5/entry/data.raw" "$RAW" && echo $(id -u) $(id -g) $(grep CapEff /proc/self/status); exit 7'
    [[ $output == '64001 64002 CapEff: 0000000000000000' && -z $(ls "$MNT") ]]
}

@test "so it does where fusermount3 cannot gain root, and only the job sees the mount" {
    run -0 timeout 60 setpriv --no-new-privs "${ORDINARY[@]}" "$PZFS" run "$SRC" -- sh -c \
        'grep -c "$PZFS_MOUNT" /proc/self/mounts /proc/$0/mounts | cut -d: -f2 | xargs' $$
    [[ $output == '1 0' && -z $(ls "$MNT") ]]
}

@test "the daemon reads no more than its user may" {
    chmod 0 "$SCAN"
    run -1 timeout 60 "${ORDINARY[@]}" "$PZFS" run "$SRC" -- sh -c 'cat "$PZFS_MOUNT/day 1/scan.h5/entry/data.raw"'
    [[ $output == cat:* ]]
}

@test "the mount point goes when pzfs run is killed" {
    run -137 timeout 60 "${ORDINARY[@]}" "$PZFS" run "$SRC" -- sh -c 'kill -KILL $PPID; exec sleep 9'
    eventually 10 rmdir "$MNT" 2>/dev/null
}

@test "where nothing works, the message says what is missing" {
    # A user whose id has no mapping may make no further user namespace.
    run -1 hiding "$(command -v fusermount3)" unshare --user "$PZFS" run "$SRC" -- true
    [[ $output == *'no fusermount3'*'user namespaces are not allowed'*"'pzfs cat'"* && $output != */dev/fuse* ]]
    run -1 timeout 60 unshare --user "$PZFS" run "$SRC" -- true
    [[ $output == *'fusermount3: '*'user namespaces are not allowed'* ]]
    run -1 hiding /dev/fuse "${ORDINARY[@]}" "$PZFS" run "$SRC" -- true
    [[ $output == *'no /dev/fuse'*"'pzfs cat'"* && $output != *fusermount3* ]]
    run -1 hiding "$(command -v fusermount3)" "${ORDINARY[@]}" "$PZFS" "$SRC" "$MNT"
    [[ $output == *'no fusermount3'*"'pzfs run'"* ]]
    [[ -z $(ls "$MNT") ]]
}
