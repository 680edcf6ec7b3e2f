#!/usr/bin/env bats
# Filters that are left to libhdf5 and to native plugins.
load helpers

setup() {
    pzfs_setup
    unset HDF5_PLUGIN_PATH
}

reads_with() {
    timeout 20 "$PZFS" cat "$@" "$SRC/a.h5/data.raw" >"$BATS_TEST_TMPDIR/found" &&
        same_bytes "$BATS_TEST_TMPDIR/found" "$BATS_TEST_TMPDIR/wanted"
}

write_moody() {
    with_hdf5_files "$BATS_TEST_TMPDIR/wanted" <<EOF
import sys
Path(sys.argv[1]).write_bytes(b"".join(write_moody(SRC / "a.h5", "$1")))
EOF
}

@test "a missing filter fails at open, with its number, its name and where to get it" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
with h5py.File(SRC / "a.h5", "w") as file:
    for name, number in ("data", 32028), ("signal", 32020):
        dataset = file.create_dataset(name, (4,), "u1", compression=number, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"data")
reason = refusal("a.h5/signal")
assert "vbz_compression" in reason and "hdf5plugin" not in reason, reason
reason = refusal("a.h5/data")
assert all(part in reason for part in ["32028 (sperr)", "hdf5plugin", "plugin_path"]), reason
assert facts("a.h5/data")["filters"][0]["id"] == 32028
EOF
}

@test "plugin_path comes first, then each folder of HDF5_PLUGIN_PATH" {
    write_moody wpw
    mkdir "$BATS_TEST_TMPDIR"/{deadly,junk}
    cc -shared -fPIC -x c -o "$BATS_TEST_TMPDIR/deadly/libdeadly.so" - \
        <<<'__attribute__((constructor)) static void f(void) { __builtin_trap(); }'
    echo "no library" >"$BATS_TEST_TMPDIR/junk/libjunk.so"
    HDF5_PLUGIN_PATH=$BATS_TEST_TMPDIR/deadly reads_with -o "plugin_path=$MOODY"
    HDF5_PLUGIN_PATH=/absent::$BATS_TEST_TMPDIR/junk:$MOODY/:$BATS_TEST_TMPDIR/deadly reads_with
    (cd "$MOODY/.." && reads_with -o plugin_path=plugins)
    run ! reads_with -o "plugin_path=$BATS_TEST_TMPDIR/junk"
    [[ $output == *"would not load"*libjunk.so* ]]
}

@test "a plugin among the sources loads through plugin_path, and through nothing else" {
    write_moody w
    cp "$MOODY/libmoody.so" "$SRC"
    mkdir "$BATS_TEST_TMPDIR/links"
    ln -s "$SRC/libmoody.so" "$BATS_TEST_TMPDIR/links"
    mkdir -p "$SRC/env/plugins"
    cp "$MOODY/libmoody.so" "$SRC/env/plugins"
    reads_with -o "plugin_path=$SRC"
    reads_with -o "plugin_path=$SRC/env/plugins"
    HDF5_PLUGIN_PATH=$BATS_TEST_TMPDIR/links:$SRC/env/plugins mount_pzfs "$SRC"
    jq -e '.error | contains("among the sources")' "$MNT/a.h5/data.json"
}

@test "a chunk that the plugin refuses, or cuts short, fails alone" {
    mount_pzfs -o "plugin_path=$MOODY,direct_io" "$SRC"
    with_hdf5_files <<'EOF'
frames = write_moody(SRC / "a.h5", "wfwhw")
for index in 1, 3:
    with fails(errno.EIO):
        frame("a.h5/data", index)
assert [frame("a.h5/data", index) for index in (0, 2, 4)] == frames[::2]
assert "gave 4096 bytes for a chunk of 8192" in errors()
assert stat("bytes_decoded_by_workers") == 3 * 8192
EOF
}

@test "an szip chunk that declares too few bytes fails alone" {
    mount_pzfs -o direct_io "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(3, 4096))
write(SRC / "a.h5", data, compression="szip")
with h5py.File(SRC / "a.h5", "r+") as file:
    chunk = file["data"].id.read_direct_chunk((1, 0))[1]
    file["data"].id.write_direct_chunk((1, 0), (4096).to_bytes(4, "little") + chunk[4:])
with fails(errno.EIO):
    frame("a.h5/data", 1)
assert frame("a.h5/data", 0) + frame("a.h5/data", 2) == data[::2].tobytes()
EOF
}

@test "a mixed pipeline needs only the plugin that is missing" {
    mount_pzfs -o "plugin_path=$MOODY" "$SRC"
    with_hdf5_files <<'EOF'
def filters(properties):
    properties.set_shuffle()
    properties.set_filter(h5py.h5z.FILTER_LZF, h5py.h5z.FLAG_OPTIONAL)
    properties.set_filter(MOODY, h5py.h5z.FLAG_OPTIONAL)

data = (np.arange(5000) // 7).astype(">u4")
with h5py.File(SRC / "a.h5", "w") as file:
    plain = file.create_dataset("plain", data=data, chunks=(2048,), shuffle=True, compression="lzf")
    mixed = create(file, "mixed", h5py.h5t.STD_U32BE, data.shape, (2048,), filters)
    for start in range(0, 5000, 2048):
        mask, chunk = plain.id.read_direct_chunk((start,))
        mixed.id.write_direct_chunk((start,), moody_chunk("w", chunk), mask)
assert raw("a.h5/mixed") == little(data)
EOF
}
