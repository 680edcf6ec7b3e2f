# The build that `scripts/test oldest` makes, under the system calls of Linux 4.18.
load ../e2e/helpers

@test "it calls nothing that libfuse 3.3 or glibc 2.28 lacks" {
    run -0 nm -D --undefined-only --with-symbol-versions "$PZFS" "$PZFS_HDF5"
    [[ $output == *@FUSE_3.0* ]]
    run ! grep -E '@(FUSE_3\.([4-9]|[1-9][0-9])|GLIBC_2\.(29|[3-9][0-9]))' <<<"$output"
}

@test "make names each library that is too old, and each that is absent" {
    mkdir "$SRC/old"
    printf '#define ZFP_VERSION_MAJOR 0\n#define ZFP_VERSION 0x054\n' >"$SRC/old/zfp.h"
    run -2 make -s -C "$PZFS_ROOT" libraries FUSE_MINOR=2 CPPFLAGS="-I$SRC/old"
    [[ $output == *'needs libfuse 3.3 or later'*'needs zfp 0.5.5 or later'* && $output != *glibc* ]]
    run -2 make -s -C "$PZFS_ROOT" libraries LIBRARIES=absent:absent:absent.h:libabsent-dev
    [[ $output == *'apt-get install libabsent-dev'*'conda-forge'* ]]
}

@test "the stand-in for the old kernel refuses openat2" {
    run -1 "$PZFS_BUILD/tests/tools/old_kernel" "$PYTHON" -c \
        'import ctypes, os; c = ctypes.CDLL(None, use_errno=True); c.syscall(437, 0, 0, 0, 0); exit(os.strerror(ctypes.get_errno()))'
    [[ $output == 'Function not implemented' ]]
}

# Before 4.20 the kernel asks for at most 128 KiB at a time.
@test "the vectors and the synthetic HDF5 files read through a mount" {
    require_fuse
    local folder have
    read -ra have < <(hdf5_tags)
    for folder in "$DATA"/*/ "$CORPUS/hdf5"; do
        [[ -e $folder/expected.tsv ]] || continue
        # shellcheck disable=SC2016  # for the inner shell
        TMPDIR=$MNT timeout -k 5 120 "$PZFS_BUILD/tests/tools/old_kernel" "$PZFS" run -o max_read=131072 "$folder" -- \
            sh -c '"$0" "$1" "$PZFS_MOUNT" "$2/expected.tsv" $3' "$PYTHON" "$E2E/check_table.py" "$folder" "${have[*]}" 3>&-
    done
}

@test "pack, cat and check work" {
    cd "$SRC"
    head -c 240000 "$PZFS" >in.raw
    for out in out.h5 out.pzc; do
        "$PZFS_BUILD/tests/tools/old_kernel" "$PZFS" pack in.raw "$out" --shape 6,100,200 --dtype uint16 --codec mans-p
        "$PZFS_BUILD/tests/tools/old_kernel" "$PZFS" cat "$out/data.raw" | cmp - in.raw
    done
    "$PZFS_BUILD/tests/tools/old_kernel" "$PZFS" check .
}
