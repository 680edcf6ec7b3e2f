#!/usr/bin/env bats
# Where HDF5 keeps a dataset's bytes: layouts, chunk indexes, external files, links and names.
load helpers

@test "every chunk index, over several pages, with a user block and unwritten chunks" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(90, 100)).astype(">u2")
wanted = data.copy()
wanted[30:60] = 258
limits = {"fixed": (90, 100), "roomy": (200, 300), "rows": (None, 100), "columns": (90, None),
          "both": (None, None)}
for version in "earliest", "latest":
    with h5py.File(SRC / f"{version}.h5", "w", libver=version, userblock_size=1024) as file:
        for name, limit in limits.items():
            for codec in None, "gzip":
                dataset = file.create_dataset(f"{name}-{codec}", data.shape, data.dtype, fillvalue=258,
                                              chunks=(3, 3), maxshape=limit, compression=codec)
                dataset[:30], dataset[60:] = data[:30], data[60:]
        file.create_dataset("flat", data=wanted)
        file.create_dataset("single", data=wanted, chunks=data.shape, compression="gzip")
        names = list(file)
        file.create_dataset("unwritten", (1000,), ">u2", fillvalue=258)
        file.create_dataset("no-chunks", (1000,), ">u2", fillvalue=258, chunks=(7,))
    for name in names:
        assert raw(f"{version}.h5/{name}") == little(wanted), (version, name)
    assert raw(f"{version}.h5/unwritten") == raw(f"{version}.h5/no-chunks") == b"\2\1" * 1000
assert stat("bytes_decoded_by_workers") == 0
EOF
}

@test "a dataset that is never filled reads as zeros where it was not written" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
def never(properties):
    properties.set_fill_value(np.array(9, "u1"))
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)

with h5py.File(SRC / "a.h5", "w") as file:
    create(file, "data", h5py.h5t.STD_U8LE, (12,), (4,), never)[4:8] = 1
assert raw("a.h5/data") == bytes([0] * 4 + [1] * 4 + [0] * 4)
EOF
}

@test "a damaged index node fails its own chunks and no others" {
    mount_pzfs -o direct_io "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(400, 64))
write(SRC / "draft", data, compression=None)
content = bytearray((SRC / "draft").read_bytes())
leaves = [at for at in range(len(content)) if content.startswith(b"TREE\1\0", at)]
at = leaves[2]
count, first = (int.from_bytes(content[at + a:at + b], "little") for a, b in [(6, 8), (32, 40)])
content[at:at + 4] = b"EERT"
(SRC / "a.h5").write_bytes(content)
for index, row in enumerate(data):
    if first <= index < first + count:
        with fails(errno.EIO):
            frame("a.h5/data", index, 128)
    else:
        assert frame("a.h5/data", index, 128) == row.tobytes(), index
assert "the chunk index is damaged" in errors()
EOF
}

@test "a member that crashes libhdf5 leaves the rest of its group readable" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
data = volume()
with h5py.File(SRC / "draft", "w") as file:
    file["good"] = file["inner/good"] = data
    file["link"], file["named"] = h5py.SoftLink("/good"), np.dtype("i2")
    layout = h5py.VirtualLayout((4,), "u2")
    layout[:2] = h5py.VirtualSource(".", "none", (4,))[:2]
    file.create_virtual_dataset("bad", layout)
content = bytearray((SRC / "draft").read_bytes())
content[content.index(b".\0none\0") + 23] = 255  # the rank of the mapping's source
(SRC / "a.h5").write_bytes(content)
names = os.listdir(MNT / "a.h5")
assert [name for name in names if name.startswith(("bad", "named"))] == ["bad.json"], names
assert raw("a.h5/good") == raw("a.h5/inner/good") == raw("a.h5/link") == data.tobytes()
assert facts("a.h5/bad")["error"]
EOF
}

@test "a filter with useless values fails at open, unless it was never applied" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(6, 50))
with h5py.File(SRC / "a.h5", "w") as file:
    # libhdf5 gives only the first of the two its values, and so always skips the second.
    create(file, "twice", h5py.h5t.STD_U16LE, data.shape, (2, 50),
           lambda p: (p.set_shuffle(), p.set_shuffle(), p.set_deflate(1)))[...] = data
    applied = create(file, "applied", h5py.h5t.STD_U16LE, data.shape, (2, 50),
                     lambda p: (p.set_shuffle(), p.set_shuffle()))
    applied.id.write_direct_chunk((2, 0), bytes(200))
assert raw("a.h5/twice") == data.tobytes()
assert "element size is missing" in refusal("a.h5/applied")
EOF
}

@test "an unfiltered chunk need not fit the cache, and a sparse dataset costs nothing" {
    mount_pzfs -o cache_size=4M "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(9, 700, 900))
write(SRC / "large.h5", data, chunks=(6, 600, 900), compression=None)
assert raw("large.h5/data") == data.tobytes()
for version in "earliest", "latest":
    with h5py.File(SRC / f"{version}.h5", "w", libver=version) as file:
        sparse = file.create_dataset("data", (40000000, 1 << 18), "u1", chunks=(1, 1 << 18),
                                     maxshape=(None, 1 << 18), compression="gzip", fillvalue=7)
        sparse[-1] = 1
    assert facts(f"{version}.h5/data")["bytes"] > 10**13
    assert frame(f"{version}.h5/data", 39999999, 1 << 18) == b"\1" * (1 << 18)
    assert frame(f"{version}.h5/data", 20000000, 1 << 18) == b"\7" * (1 << 18)
EOF
}

@test "external storage follows its files, and one that is absent or short fails at open" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
data = bytes(range(200))
with h5py.File(SRC / "a.h5", "w") as file:
    file.create_dataset("data", (100,), "<u2",
                        external=[("one.bin", 3, 51), ("two.bin", 0, h5py.h5f.UNLIMITED)])
(SRC / "one.bin").write_bytes(b"abc" + data[:51])
assert "two.bin" in refusal("a.h5/data")
(SRC / "two.bin").write_bytes(data[51:])
soon(lambda: raw("a.h5/data") == data)
(SRC / "two.bin").write_bytes(data[:149])
soon(lambda: raw("a.h5/data") == data[:51] + data[:149])
(SRC / "two.bin").write_bytes(data[51:100])
soon(lambda: "two.bin ends before" in facts("a.h5/data").get("error", ""))
(SRC / "one.bin").unlink()
EOF
    unmount_pzfs
    mount_pzfs -o missing=fill "$SRC"
    with_hdf5_files <<<'assert raw("a.h5/data") == bytes(51) + bytes(range(51, 100)) + bytes(100)'
}

@test "links lead to their targets, dangling ones say where they point, and cycles end" {
    require_corpus
    mount_pzfs "$CORPUS/hdf5"
    timeout 20 cp -r "$MNT/layout-link-cycle.h5" "$MNT/layout-links.h5" "$SRC"
    with_hdf5_files "$CORPUS/hdf5" <<'EOF'
import sys
with h5py.File(f"{sys.argv[1]}/layout-links.h5") as file:
    for name in file:
        link = file.get(name, getlink=True)
        if name.startswith("dangling") or name == "soft-loop":
            shown = [path for path in (MNT / "layout-links.h5").iterdir() if path.name.startswith(name)]
            assert shown and all(link.path.split("/")[-1] in os.readlink(path) for path in shown), name
        elif name.endswith("-group"):
            for inner, dataset in file[name].items():
                if isinstance(dataset, h5py.Dataset):
                    assert raw(f"layout-links.h5/{name}/{inner}") == little(dataset[...])
cycle = MNT / "layout-link-cycle.h5"
assert (cycle / "outer/inner/up").samefile(cycle / "outer") and (cycle / "outer/root").samefile(cycle)
EOF
}

@test "every dataset is reachable, whatever its name" {
    require_corpus
    mount_pzfs "$CORPUS/hdf5/layout-names-unrepresentable.h5"
    with_hdf5_files "$CORPUS/hdf5/layout-names-unrepresentable.h5" <<'EOF'
import sys
wanted = []
with h5py.File(sys.argv[1]) as file:
    file.visititems(lambda _, item: wanted.append(little(item[...])) if isinstance(item, h5py.Dataset) else None)
found = [path.read_bytes() for path in MNT.rglob("*.raw") if not path.is_symlink()]
assert len(wanted) > 3 and sorted(found) == sorted(wanted)
EOF
}

@test "other projects' unreadable datasets say why, and their neighbours read" {
    require_corpus
    mount_pzfs "$CORPUS/public"
    with_hdf5_files <<'EOF'
assert "ext1.bin" in refusal("hdfview/tfilters.h5/external")
assert "filter 405 (myfilter)" in refusal("hdfview/tfilters.h5/myfilter")
assert "Therm_6_2_000001.h5" in refusal("punx/DLS_i03_i04_NXmx_Therm_6_2.nxs/entry/data/data")
with fails(errno.EIO):
    raw("purehdf/blosc.h5/blosclz_bit")
assert raw("purehdf/blosc.h5/blosclz") == np.arange(1000, dtype="<i4").tobytes()
left_open = "jhdf/test_byteshuffle_compressed_datasets_latest.hdf5"
assert raw(f"{left_open}/int/int16") == np.arange(35, dtype="<i2").tobytes()
EOF
}

@test "the .raw names of one dataset are hard links, which du counts once" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
import subprocess
with h5py.File(SRC / "a.nxs", "w") as file:
    file["instrument/data"] = file["other"] = volume()
    file["plot/data"] = file["instrument/data"]
    file["sample/angles"] = np.arange(9)
    file["plot/sample"] = file["sample"]
for names in ("instrument/data", "plot/data"), ("sample/angles", "plot/sample/angles"):
    paths = [MNT / f"a.nxs/{name}.raw" for name in names]
    assert paths[0].samefile(paths[1]) and [path.stat().st_nlink for path in paths] == [2, 2]
    listed = {entry.name: entry.inode() for entry in os.scandir(paths[1].parent)}
    assert listed[paths[1].name] == paths[0].stat().st_ino
other = MNT / "a.nxs/other.raw"
assert other.stat().st_nlink == 1 and not other.samefile(MNT / "a.nxs/plot/data.raw")
used = int(subprocess.check_output(["du", "-sb", MNT / "a.nxs"]).split()[0])
assert used // volume().nbytes == 2, used
EOF
}

@test "a view of a dangling link says where the link points" {
    in_python "$SRC/a.h5" <<<'import sys, h5py
h5py.File(sys.argv[1], "w")["d"] = h5py.ExternalLink("gone.h5", "/data")'
    for name in d.raw d@0.npy; do
        run -1 "$PZFS" cat "$SRC/a.h5/$name"
        [[ $output == *'a.h5:/d is a dangling link to gone.h5:/data'* ]]
    done
}
