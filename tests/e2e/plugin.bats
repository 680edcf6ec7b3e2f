#!/usr/bin/env bats
# The HDF5 filter plugins for LC, PFPL and MANS, in programs that are not pzfs.

load helpers

setup() {
    pzfs_setup
    export HDF5_PLUGIN_PATH=$PZFS_BUILD/plugin
    # Only a sanitized program can load a sanitized library.
    if nm -D "$HDF5_PLUGIN_PATH"/*_lc.so | grep -q '__[at]san_'; then
        skip "the plugins of this build are sanitized"
    fi
    cd "$SRC" || return
}

# with_plugin CHECK: runs one function of plugin_checks.py.
with_plugin() {
    timeout 60 "${CHECKER:-$PYTHON}" "$E2E/plugin_checks.py" "$1" "$DATA"
}

@test "h5py reads every vector that upstream's encoders wrote" {
    with_plugin reads_vectors
}

@test "h5py rewrites upstream's chunks, names and values" {
    with_plugin writes_as_upstream
}

@test "h5py reads back what it wrote, whatever the type and the other filters" {
    with_plugin round_trips
}

@test "a dataset that would be damaged, or that upstream could not read, is refused" {
    with_plugin refuses
}

@test "a damaged chunk gives h5py the codec's own message" {
    with_plugin reports_damage
}

@test "the plugins serve a program with another libhdf5" {
    require_conda bench
    CHECKER=$CONDA/bin/python
    # Not reports_damage: HDF5 1.14.6 discards the message of any filter that fails.
    for check in reads_vectors writes_as_upstream round_trips refuses; do
        with_plugin "$check"
    done
}

@test "h5repack writes, and h5dump and pzfs read" {
    require_package hdf5-tools
    in_python <<'EOF'
import h5py, numpy
data = (numpy.arange(60000) // 7).astype("<u2").reshape(20, 30, 100)
data.tofile("expected")
with h5py.File("plain.h5", "w") as f:
    f.create_dataset("data", data=data, chunks=(8, 30, 64))
EOF
    for filter in 32771,0,1,0 32032,0,1,0 32032,0,1,1; do
        h5repack -f "UD=$filter" plain.h5 packed.h5
        h5dump -pH packed.h5 | grep -q "FILTER_ID ${filter%%,*}"
        h5dump -d data -b LE -o dumped packed.h5 >/dev/null
        same_bytes dumped expected
        "$PZFS" cat packed.h5/data.raw | same_bytes - expected
    done
}

@test "a plugin needs only the C library, and exports only its entry points" {
    for plugin in "$HDF5_PLUGIN_PATH"/libH5Zpzfs_{lc,pfpl,mans}.so; do
        [[ $(nm -Dj --defined-only "$plugin" | xargs) == 'H5PLget_plugin_info H5PLget_plugin_type' ]]
        run -1 grep -vE 'lib(c|m|dl|pthread)\.so|ld-linux' <(readelf -d "$plugin" | grep NEEDED)
    done
}
