# Installation, the package, the manual page and completion. Nothing here changes the machine.
load helpers
load samples

make_here() {
    MAKEFLAGS='' make -s -C "$PZFS_ROOT" O="$(realpath --relative-to="$PZFS_ROOT" "$PZFS_BUILD")" "$@"
}

# The flags and options that a text introduces at the start of a line.
terms() {
    grep -oP '^ {2,7}\K((-\w, )?--[a-z-]+|[a-z_]+=|allow_other$|allow_other  |direct_io)' |
        tr -d ' ' | sort -u
}

# complete_line TEXT: what Tab offers at the end of "pzfs TEXT".
complete_line() {
    # shellcheck source=cli/completion.bash
    source "$PZFS_ROOT/cli/completion.bash"
    local COMP_LINE="pzfs $1" COMP_WORDS=("$PZFS") COMPREPLY
    local COMP_POINT=${#COMP_LINE}
    _pzfs || true
    echo "${COMPREPLY[*]}"
}

@test "install honours PREFIX and DESTDIR, and uninstall takes every file back" {
    make_scan
    stage="$BATS_TEST_TMPDIR/the stage"
    HOME=/opt make_here install DESTDIR="$stage" 'PREFIX=~/pz'
    cd "$stage/opt/pz"
    ls share/man/man1/pzfs.1 share/bash-completion/completions/pzfs lib/pzfs/plugin/*.so
    timeout 20 bin/pzfs cat "$SCAN/entry/data.raw" | cmp - "$RAW"
    make_here uninstall DESTDIR="$stage" PREFIX=/opt/pz
    [[ -z $(find "$stage" ! -type d) ]]
}

@test "the package names its libraries and fuse3, and its program and plugins work" {
    require_package dpkg-dev hdf5-tools
    make_scan
    make_here deb DEB_WORK="$BATS_TEST_TMPDIR/deb"
    cd "$BATS_TEST_TMPDIR"
    depends=", $(dpkg-deb -f pzfs_*.deb Depends)"
    for package in fuse3 libfuse3 libblosc libzstd libgomp libc6; do
        [[ $depends == *", $package"* ]] || fail "$package is not in $depends"
    done
    run ! grep -v '^[d-]rw.r-.r-. root/root ' <(dpkg-deb -c pzfs_*.deb)
    dpkg-deb -x pzfs_*.deb root
    timeout 20 root/usr/bin/pzfs cat "$SCAN/entry/data.raw" | cmp - "$RAW"
    pzfs pack "$RAW" lc.h5 --shape 6,40,50 --dtype uint16 --codec lc
    HDF5_PLUGIN_PATH=$(dirname "$(find root -name '*.so' -print -quit)") \
        h5dump -d data -b LE -o dumped lc.h5
    cmp dumped "$RAW"
}

@test "neither program loads libraries that it seldom or never calls" {
    require_plain_build "a sanitizer brings its own libraries"
    run -0 ldd "$PZFS"
    [[ $output == *libfuse3* && ! $output =~ libhdf5|libcurl|libstdc ]]
    run -0 ldd "$PZFS_HDF5"
    [[ $output == *libzstd* && ! $output =~ libfuse3|libstdc ]]
}

@test "a daemon starts its own workers after an upgrade, and never those of another build" {
    make_scan
    cd "$BATS_TEST_TMPDIR"
    mkdir bin
    cp "$PZFS" bin
    run -1 bin/pzfs cat "$SCAN/entry/data.raw"
    [[ $output == *"pzfs-hdf5 is neither in $PWD/bin"* ]]

    # The same program with another stamp, which is two numbers as cksum prints them.
    in_python "$PZFS_HDF5" "$PZFS_BUILD/stamp.o" <<'END'
import re, sys
program, stamp = (open(path, "rb").read() for path in sys.argv[1:])
stamp = re.search(rb"\d+ \d{6,}\0", stamp)[0]
open("other", "wb").write(program.replace(stamp, stamp.replace(b" ", b"-")))
END
    install other bin/pzfs-hdf5
    run -1 bin/pzfs cat "$SCAN/entry/data.raw"
    [[ $output == *'pzfs-hdf5 is of another build'* ]]

    install "$PZFS_HDF5" bin
    PZFS=$PWD/bin/pzfs mount_pzfs "$SCAN"
    rm bin/pzfs
    install other bin/pzfs-hdf5
    (($(pzfs_stat worker_starts) == 0))
    same_bytes "$MNT/scan.h5/entry/data.raw" "$RAW"
}

@test "mount -t fuse.pzfs and an fstab line work" {
    require_root
    require_fuse
    make_scan
    # mount(8) finds the program by its usual PATH, so a private namespace puts it there.
    mkdir "$BATS_TEST_TMPDIR/bin"
    cp "$PZFS" "$PZFS_HDF5" "$BATS_TEST_TMPDIR/bin"
    unshare -m true || skip "there are no mount namespaces here"
    echo "${SCAN// /\\040} $MNT fuse.pzfs defaults,noauto,nofail,_netdev,x-systemd.automount,views=npy 0 0" \
        >"$BATS_TEST_TMPDIR/fstab"
    timeout -k 5 60 unshare -m bash -eux -s "$BATS_TEST_TMPDIR" "$RAW" 3>&- <<'END'
mount --bind "$1/bin" /usr/local/bin
trap 'umount -l "$MNT" 2>/dev/null || true' EXIT
mount -t fuse.pzfs -o ro,noatime,cache_size=8M "$SRC" "$MNT"
cmp "$MNT/day 1/scan.h5/entry/data.raw" "$2"
umount "$MNT"
mount -T "$1/fstab" "$MNT"
ls "$MNT/scan.h5/entry" | grep data.npy
END
}

@test "the manual page, the reference and completion know the same terms as --help" {
    require_package groff-base
    manual=$(groff -man -Tascii -P-cbou -ww "$PZFS_ROOT/docs/pzfs.1" 2>"$BATS_TEST_TMPDIR/warnings")
    diff /dev/null "$BATS_TEST_TMPDIR/warnings"
    diff <(pzfs --help | terms) <(terms <<<"$manual")
    diff <(pzfs --help | grep -oP '^  pzfs \K\S+') <(sed -n '/^SYNOPSIS/,/^$/p' <<<"$manual" | grep -oP '^ +pzfs \K\S+')
    (($(terms <<<"$manual" | wc -l) > 20))
    offered=" $(complete_line -; complete_line 'ls -'; complete_line 'pack -'; complete_line '-o ')"
    for term in $(terms <<<"$manual"); do
        [[ $offered == *"${term#*,}"* ]] || fail "completion lacks $term"
        grep -qF -- "${term#*,}" "$PZFS_ROOT/docs/reference.md" || fail "the reference lacks $term"
    done
}

@test "completion offers commands, options, values and datasets" {
    make_scan
    cd "$SRC"
    [[ $(complete_line ch) == check ]]
    [[ $(complete_line '-o direct_io,thr') == direct_io,threads= ]]
    [[ $(complete_line '-o threads=2,mis') == 2,missing= ]]
    [[ $(complete_line 'cat -o backend=cu') == cuda ]]
    [[ $(complete_line '-o views=tif+n') == tif+npy ]]
    [[ $(complete_line 'pack a b --dtype uint1') == uint16 ]]
    [[ $(complete_line 'cat day\ 1/sc') == 'day 1/scan.h5' ]]
    [[ $(complete_line 'cat day\ 1/scan.h5/e') == 'day 1/scan.h5/entry/data.raw' ]]
    in_python <<'END'
import h5py
with h5py.File("a.h5", "w") as f:
    f["café"], f["words"], f["gone"] = [1], ["a", "bc"], h5py.SoftLink("/absent")
    f.create_dataset("alien", (4,), "u1", compression=32999, allow_unknown_filter=True)
    f["alien"].id.write_direct_chunk((0,), b"abcd")
END
    [[ $(LC_ALL=C.UTF-8 complete_line 'cat a.h5/') == 'a.h5/alien.json a.h5/café.raw a.h5/words.json' ]]
    [[ $(complete_line 'ls a.h5/w') == a.h5/words ]]
}
