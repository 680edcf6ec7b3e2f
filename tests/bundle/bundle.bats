# What is particular to the bundle. `scripts/test bundle` unpacks $PZFS_ARCHIVE, and sets $PZFS.
load ../e2e/helpers
load ../e2e/samples

TOP=${PZFS%/bin/pzfs}

binaries() {
    find "$TOP/bin" "$TOP/lib" "$TOP/libexec" -type f -exec "$@" {} +
}

@test "it is under 40 MB, and has the manual, completion and a licence for each library" {
    (($(stat -c %s "$PZFS_ARCHIVE") < 40000000))
    cd "$TOP/share"
    ls man/man1/pzfs.1 bash-completion/completions/pzfs
    for package in hdf5 libfuse3 jansson libdeflate zstd lz4-c blosc snappy libaec bzip2 zfp libgomp; do
        grep -rqi 'copyright' licenses/"$package"-[0-9]*
    done
    # The GPL comes only with GCC's exception, or with libfuse's programs, which are not here.
    run ! grep -vE 'GCC-exception|LGPL' <(grep -h '^Licence.*GPL' licenses/*/PACKAGE)
    [[ -z $(find "$TOP" -name '*lzo*' -o -name 'fusermount*') ]]
}

@test "no symbol is newer than glibc 2.28" {
    newest=$(binaries readelf -V | grep -oP 'Name: GLIBC_\K\S+' | sort -V | tail -n 1)
    [[ $newest == 2.28 ]]
}

@test "it loads only glibc from outside, whatever LD_LIBRARY_PATH offers" {
    for name in libzstd.so.1 libz.so.1 libgomp.so.1; do
        echo 'not a library' >"$SRC/$name"
    done
    run -0 binaries env LD_LIBRARY_PATH="$SRC" ldd
    [[ $output == *libhdf5* ]]
    run ! grep -vE "=> $TOP/|^\s(lib(c|m|dl|rt|pthread)\.so|linux-vdso|/lib\S*/ld-linux)|:$|statically" <<<"$output"
}

@test "it knows no path of the machine that built it" {
    run -1 binaries grep -lF -e "$(conda_environment bundle)" -e "$PZFS_ROOT/"
    [[ -z $output ]]
}

@test "it has HDF5 2, and the CUDA kernels if there was an nvcc" {
    [[ $(hdf5_version) == 2.* ]]
    [[ -e $PZFS_BUILD/gpu/image.o ]] || skip "the build has no kernels"
    in_python "$PZFS_BUILD/gpu/kernels.fatbin" "$PZFS" <<'END'
import sys
kernels, program = (open(path, "rb").read() for path in sys.argv[1:])
assert kernels in program
END
}

@test "the command of pzfs run gets nothing of it but PZFS_MOUNT" {
    require_fuse
    run -0 env -i PATH="$PATH" TMPDIR="$MNT" timeout 30 "$PZFS" run "$SRC" -- env
    [[ $(cut -d= -f1 <<<"$output" | xargs) == 'PATH TMPDIR PZFS_MOUNT' && $output != *"$TOP"* ]]
}

@test "a plugin that was built for another libhdf5 loads, or fails with the reason" {
    require_package libhdf5-dev
    cd "$BATS_TEST_TMPDIR"
    mkdir old gone
    with_scenes <<'END'
with h5py.File(SRC / "a.h5", "w") as f:
    f.create_dataset("d", (4,), "u1", compression=32999, allow_unknown_filter=True)
    f["d"].id.write_direct_chunk((0,), b"abcd")
END
    cat >plugin.c <<'END'
#include <hdf5.h>
static size_t run(unsigned f, size_t n, const unsigned v[], size_t bytes, size_t *room, void **buffer)
{
    *buffer = H5resize_memory(*buffer, *room = bytes);
    ++*(char *)*buffer;
    return H5Tget_size(H5T_NATIVE_INT32) == 4 ? bytes : 0;
}
static const H5Z_class2_t filter = {1, 32999, 0, 1, "old", 0, 0, run};
H5PL_type_t H5PLget_plugin_type(void) { return H5PL_TYPE_FILTER; }
const void *H5PLget_plugin_info(void) { return &filter; }
END
    # shellcheck disable=SC2046
    /usr/bin/gcc -shared -fPIC -o old/libold.so plugin.c $(/usr/bin/pkg-config --cflags --libs hdf5)
    [[ $("$PZFS" cat -o plugin_path=old "$SRC/a.h5/d.raw") == bbcd ]]

    LC_ALL=C sed 's/libhdf5_serial\.so/libhdf5_absent.so/g' old/libold.so >gone/libgone.so
    run -1 "$PZFS" cat -o plugin_path=gone "$SRC/a.h5/d.raw"
    [[ $output == *'would not load: libhdf5_absent.so'* ]]
}

@test "its own plugins serve another program's libhdf5" {
    require_package hdf5-tools
    make_scan
    cd "$SRC"
    pzfs pack "$RAW" lc.h5 --shape 6,40,50 --dtype uint16 --codec lc
    HDF5_PLUGIN_PATH=$TOP/lib/pzfs/plugin /usr/bin/h5dump -d data -b LE -o dumped lc.h5
    cmp dumped "$RAW"
}
