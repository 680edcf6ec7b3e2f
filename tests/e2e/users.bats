# Ordinary users, and sharing a mount with them. Root acts as numbers that belong to no account.
load helpers
load samples

OTHER=64001 TEAM=64002 DATASET='day 1/scan.h5/entry/data'

# The scratch folder of bats, and often the checkout, are closed to others.
scratch_folder() {
    echo "$OPEN"
}

setup() {
    OPEN=$(mktemp -d /tmp/pzfs-users.XXXXXX)
    require_root
    umask 022
    chmod 755 "$OPEN"
    pzfs_setup
    make_scan
    cp "$PZFS" "$PZFS_HDF5" "$OPEN"
    cd "$OPEN" || return
}

teardown() {
    pzfs_teardown && rm -r "$OPEN"
}

# as GID COMMAND...
as() {
    LC_ALL=C timeout -k 5 60 setpriv --reuid "$OTHER" --regid "$1" --clear-groups "${@:2}" 3>&-
}

is_denied() {
    run ! as "$@"
    [[ $output == *'Permission denied'* ]] || fail "not denied: $output"
}

@test "an ordinary user can use cat, ls and check" {
    as "$OTHER" ./pzfs cat "$SRC/$DATASET.raw" | cmp - "$RAW"
    as "$OTHER" ./pzfs ls "$SRC" | grep 6x40x50
    as "$OTHER" ./pzfs check "$SRC"
}

@test "an ordinary user can build" {
    require_package gcc libhdf5-dev
    mkdir copy
    tar -C "$PZFS_ROOT" --exclude={./build,./.git,./tests,./docs,./mnt} -c . | tar -C copy -x
    chown -R "$OTHER" copy
    setpriv --reuid "$OTHER" --regid "$OTHER" --clear-groups env -i PATH=/usr/bin:/bin \
        make -s -C copy -j"$(nproc)" NVCC= CFLAGS=-O0 build/pzfs
    as "$OTHER" copy/build/pzfs cat "$SRC/$DATASET.raw" | cmp - "$RAW"
}

@test "what is closed to the user is reported as such" {
    mkdir -m 700 "$SRC/closed"
    chmod 600 "$SCAN"
    is_denied "$OTHER" ./pzfs cat "$SRC/$DATASET.raw"
    run -1 as "$OTHER" ./pzfs check "$SRC"
    [[ $output == *'closed: '*'Permission denied'*'scan.h5: '*'Permission denied'*'2 failures, '* ]]
}

@test "an ordinary user can mount if /dev/fuse is open to them, and otherwise learns of cat" {
    chown "$OTHER" "$MNT"
    if as "$OTHER" test -r /dev/fuse -a -w /dev/fuse; then
        as "$OTHER" ./pzfs "$SRC" "$MNT"
        as "$OTHER" cmp "$MNT/$DATASET.raw" "$RAW"
        as "$OTHER" ./pzfs -u "$MNT"
    else
        run -1 as "$OTHER" ./pzfs "$SRC" "$MNT"
        [[ $output == *'/dev/fuse'*"'pzfs cat'"* ]]
        TMPDIR=$MNT run -1 as "$OTHER" ./pzfs run "$SRC" -- true
        [[ $output == *'/dev/fuse'*"'pzfs cat'"* && -z $(ls "$MNT") ]]
    fi
}

@test "a mount is closed to others, with allow_other too" {
    for options in umask=000 allow_other "allow_other,gid=$TEAM"; do
        mount_pzfs -o "$options" "$SRC"
        same_bytes "$MNT/$DATASET.raw" "$RAW"
        is_denied "$TEAM" ls "$MNT"
        is_denied 0 cat "$MNT/$DATASET.raw"
        unmount_pzfs
    done
}

@test "gid= and umask=027 let in that group alone, and not to the log" {
    mount_pzfs -o "allow_other,gid=$TEAM,umask=027" "$SRC"
    [[ $(timeout 10 stat -c '%a %u %g' "$MNT/$DATASET.raw" "$MNT") == \
        "440 0 $TEAM"$'\n'"750 0 $TEAM" ]]
    as "$TEAM" cmp "$MNT/$DATASET.raw" "$RAW"
    is_denied "$OTHER" cat "$MNT/$DATASET.raw"
    is_denied "$TEAM" cat "$MNT/.pzfs/errors"
}

@test "umask=022 lets everyone in, but not to the log" {
    mount_pzfs -o allow_other,umask=022 "$SRC"
    as "$OTHER" cmp "$MNT/$DATASET.raw" "$RAW"
    is_denied "$OTHER" cat "$MNT/.pzfs/errors"
    run -1 as "$OTHER" ./pzfs -u "$MNT"
    [[ $output == *'mounted by another user'* ]]
    is_mounted
}
