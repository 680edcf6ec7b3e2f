#!/usr/bin/env bats
# HDF5's datatypes, and what NAME.json says about a dataset.
load helpers

@test "records keep their layout, with every member little-endian" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
colour = h5py.enum_dtype({"red": 1, "green": 2}, ">i2")
kinds = {
    "big": np.dtype([("a", ">u4"), ("b", ">f4"), ("c", ">i4", (3,))]),
    "widths": np.dtype([("a", ">u2"), ("b", ">f8"), ("c", "u1"), ("d", "S3")]),
    "mixed": np.dtype([("a", "<u4"), ("b", ">u4"), ("c", [("d", ">f2"), ("e", colour)], (2,))]),
    "padded": np.dtype({"names": ["a", "b"], "formats": ["u1", ">u4"], "offsets": [1, 4],
                        "itemsize": 12}),
}
rng = np.random.default_rng(1)
wanted = {}
with h5py.File(SRC / "a.h5", "w") as file:
    for name, kind in kinds.items():
        data = np.zeros((7, 9), kind)
        for field in kind.names:  # the enumeration gets values that have no name
            noise = rng.bytes(data[field].nbytes)
            data[field] = np.frombuffer(noise, data[field].dtype).reshape(data[field].shape)
        file.create_dataset(name, data=data)
        file.create_dataset(name + "-chunked", data=data, chunks=(3, 4), compression="gzip")
        wanted[name] = np.zeros(data.shape, kind.newbyteorder("<"))
        wanted[name][...] = data
for name, data in wanted.items():
    assert raw(f"a.h5/{name}") == raw(f"a.h5/{name}-chunked") == data.tobytes(), name
assert facts("a.h5/padded")["dtype"] == "V12"
assert facts("a.h5/mixed")["fields"][2] == {
    "name": "c", "offset": 8, "dtype": "V4", "shape": [2],
    "fields": [{"name": "d", "offset": 0, "dtype": "float16"},
               {"name": "e", "offset": 2, "dtype": "int16", "enum": {"red": 1, "green": 2}}]}
EOF
}

@test "numbers of unusual width are widened, in every layout, fill values too" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
twelve = narrow_integer(h5py.h5t.STD_I16BE, 12, 3)
three_bytes = h5py.h5t.STD_I32LE.copy()
three_bytes.set_size(3)
brain = h5py.h5t.IEEE_F32LE.copy()
brain.set_fields(15, 7, 8, 0, 7)
brain.set_size(2)
values = np.arange(-120, 120).reshape(12, 20)
cases = {"twelve": (twelve, "int16"), "three": (three_bytes, "int32"), "brain": (brain, "float32")}

def outside(name):
    return lambda properties: properties.set_external(bytes(SRC / f"{name}.bin"), 5, 10000)

def store(dataset, dtype, rows=12):
    space = dataset.id.get_space()
    space.select_hyperslab((0, 0), (rows, 20))
    dataset.id.write(h5py.h5s.create_simple((rows, 20)), space, values[:rows].astype(dtype))

with h5py.File(SRC / "a.h5", "w") as file:
    for name, (kind, dtype) in cases.items():
        store(create(file, f"{name}-flat", kind, (12, 20)), dtype)
        store(create(file, f"{name}-chunked", kind, (12, 20), (5, 7), lambda p: p.set_deflate(1)), dtype)
        store(create(file, f"{name}-compact", kind, (12, 20), None,
                     lambda p: p.set_layout(h5py.h5d.COMPACT)), dtype)
        store(create(file, f"{name}-external", kind, (12, 20), None, outside(name)), dtype)
        store(create(file, f"{name}-half", kind, (12, 20), (3, 7),
                     lambda p: p.set_fill_value(np.array(-7, dtype))), dtype, 6)
for name, (_, dtype) in cases.items():
    wanted = values.astype(dtype)
    for layout in "flat", "chunked", "compact", "external":
        assert facts(f"a.h5/{name}-{layout}")["dtype"] == dtype
        assert raw(f"a.h5/{name}-{layout}") == wanted.tobytes(), (name, layout)
    wanted[6:] = -7
    assert raw(f"a.h5/{name}-half") == wanted.tobytes(), name
assert facts("a.h5/twelve-flat")["stored_type"] == {
    "class": "integer", "bytes": 2, "order": "big", "bits": 12, "bit_offset": 3}
EOF
}

@test "big-endian integers in the low bits of their word lose their padding and keep their sign" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
h5t, every = h5py.h5t, h5py.h5s.ALL
stored = np.array([0x0FFF, 0xFFFB, 0xA007, 0x0800], ">u2")
signed = narrow_integer(h5t.STD_I16BE, 12, 0)
record = h5t.create(h5t.COMPOUND, 4)
record.insert(b"signed", 0, signed)
record.insert(b"unsigned", 2, narrow_integer(h5t.STD_U16BE, 12, 0))
cases = {"number": (signed, 4, [-1, -5, 7, -2048]), "record": (record, 2, [-1, 4091, 7, 2048]),
         "array": (h5t.array_create(signed, (2,)), 2, [-1, -5, 7, -2048])}
with h5py.File(SRC / "a.h5", "w") as file:
    for name, (kind, count, _) in cases.items():
        for layout in h5py.h5d.COMPACT, h5py.h5d.CONTIGUOUS:
            dataset = create(file, f"{name}-{layout}", kind, (count,), None, lambda p: p.set_layout(layout))
            dataset.id.write(every, every, stored, kind)
    names = list(file)
    create(file, "unwritten", signed, (2,), None, lambda p: p.set_fill_value(np.array(-7, "i4")))
for name in names:
    assert list(np.frombuffer(raw(f"a.h5/{name}"), "<i2")) == cases[name[:-2]][2], name
assert list(np.frombuffer(raw("a.h5/unwritten"), "<i2")) == [-7, -7]
EOF
}

@test "bitfields, opaque bytes, long doubles, arrays, scalars and empty datasets" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
bits = np.arange(0, 60000, 1000, dtype=">u2")
vectors = np.arange(60, dtype=">f4").reshape(10, 2, 3)
with h5py.File(SRC / "a.h5", "w") as file:
    create(file, "bits", h5py.h5t.STD_B16BE, bits.shape).id.write(
        h5py.h5s.ALL, h5py.h5s.ALL, bits, h5py.h5t.STD_B16BE)
    file["opaque"] = np.frombuffer(b"abcdefghij", "V5")
    file["long"] = np.array([1, -2.5, 1e300], np.longdouble)
    file.create_dataset("vectors", (10,), (">f4", (2, 3)), chunks=(4,))[...] = vectors
    file["scalar"] = np.array(258, ">i8")
    file.create_dataset("empty", (3, 0), "u2", maxshape=(3, None))
    file["named"] = np.dtype("i2")
    file.create_dataset("of-named", data=[1, 2], dtype=file["named"])
for name, dtype, shape, wanted in [
        ("bits", "uint16", [60], little(bits)), ("opaque", "V5", [2], b"abcdefghij"),
        ("vectors", "float32", [10, 2, 3], little(vectors)), ("empty", "uint16", [3, 0], b""),
        ("scalar", "int64", [], b"\2\1\0\0\0\0\0\0"), ("of-named", "int16", [2], b"\1\0\2\0")]:
    found = facts(f"a.h5/{name}")
    assert (found["dtype"], found["shape"], raw(f"a.h5/{name}")) == (dtype, shape, wanted), name
assert list(np.frombuffer(raw("a.h5/long"), np.longdouble)) == [1, -2.5, 1e300]
assert facts("a.h5/vectors")["chunks"] == [4, 2, 3]
assert facts("a.h5/empty")["max_shape"] == [3, None]
assert not [name for name in os.listdir(MNT / "a.h5") if name.startswith("named")]
EOF
}

@test "scaleoffset gives libhdf5's values for every type and code width" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
rng = np.random.default_rng(1)
with h5py.File(SRC / "a.h5", "w") as file:
    for code in "u1", "i1", ">u2", "i2", "u4", ">i4", "u8", ">i8", "f4", ">f4", "f8":
        kind = np.dtype(code)
        spans = range(8 * kind.itemsize - 1)  # a chunk for each
        rows = np.array([rng.integers(0, 1 << bits, 37) for bits in spans])
        data = (rows / 100 - 3 if kind.kind == "f" else rows + (3 if kind.kind == "u" else -3)).astype(kind)
        data[::2, 5] = 77
        for factor in (2, 0) if kind.kind == "f" else (0, 5, 8 * kind.itemsize):
            file.create_dataset(f"{code}-{factor}", data=data, chunks=(1, 37), scaleoffset=factor,
                                fillvalue=np.array(77, kind))
with h5py.File(SRC / "a.h5") as file:
    for name, dataset in file.items():
        assert raw(f"a.h5/{name}") == little(dataset[...]), name
assert stat("bytes_decoded_by_workers") == 0
EOF
}

@test "szip and nbit give back what was written, for every width, order and line length" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
walk = np.random.default_rng(1).integers(-1, 2, 40000).cumsum() % 100
wanted = {}
with h5py.File(SRC / "a.h5", "w") as file:
    for code in "u1", "i2", ">u2", "f4", ">i8":
        for line, options in (40, ("nn", 8)), (250, ("ec", 32)), (2, ("nn", 6)), (5000, ("nn", 32)):
            data = wanted[f"{code}-{line}"] = walk.astype(code).reshape(-1, line)
            file.create_dataset(f"{code}-{line}", data=data, chunks=(len(data) - 1, line),
                                compression="szip", compression_opts=options)
    for code, bits, offset in [("i1", 7, 1), (">u2", 9, 0), ("u4", 17, 0), (">i4", 20, 5),
                               ("i8", 63, 0), (">u8", 59, 5), ("i2", 16, 0)]:
        kind = narrow_integer(h5py.h5t.py_create(code), bits, offset)
        data = ((walk - (50 if "i" in code else 0)) << bits - 7).astype(code)
        for name, prepare in [("nbit", lambda p: p.set_filter(h5py.h5z.FILTER_NBIT)),
                              ("szip", lambda p: p.set_szip(h5py.h5z.SZIP_NN_OPTION_MASK, 16))]:
            wanted[f"{name}-{code}"] = data
            create(file, f"{name}-{code}", kind, data.shape, (999,), prepare)[...] = data
    record = h5py.h5t.create(h5py.h5t.COMPOUND, 4)
    record.insert(b"x", 0, narrow_integer(h5py.h5t.STD_U32LE, 17, 0))
    create(file, "record", record, walk.shape, (999,),
           lambda p: p.set_filter(h5py.h5z.FILTER_NBIT))[...] = walk.astype([("x", "u4")])
for name, data in wanted.items():
    assert raw(f"a.h5/{name}") == little(data), name
assert stat("bytes_decoded_by_workers") == 0
assert raw("a.h5/record") == walk.astype("<u4").tobytes()
EOF
}

@test "NAME.json gives the storage, and attributes of any kind and any bytes" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
attributes = {
    "text": ('a "b"\n\\ é', 'a "b"\n\\ é'),
    "bytes": (np.bytes_(b"caf\xe9\0x"), "caf\ufffd\0x"),
    "words": (["one", ""], ["one", ""]),
    "matrix": (np.array([[1, -2], [3, 4]], ">i2"), [[1, -2], [3, 4]]),
    "odd": (np.array([np.nan, np.inf, -np.inf, 0.5], "f2"), ["NaN", "Infinity", "-Infinity", 0.5]),
    "huge": (np.uint64(2**64 - 2), "18446744073709551614"),
    "flag": (True, True),
    "complex": (1 - 2j, {"r": 1, "i": -2}),
    "opaque": (np.void(b"\0\xff"), "00ff"),
    "nothing": (h5py.Empty("f4"), None),
    "none": (np.zeros((2, 0)), [[], []]),
}
with h5py.File(SRC / "a.h5", "w", libver="latest") as file:
    data = file.create_dataset("data", data=volume().astype("f4"), chunks=(2, 50, 70), shuffle=True,
                               compression="gzip", compression_opts=3, fillvalue=np.nan)
    stored = data.id.get_storage_size()
    for name, (value, _) in attributes.items():
        data.attrs[name] = value
    data.attrs[b"bad\xff"] = 1
    data.attrs["link"] = data.ref
    data.attrs.create("state", 2, dtype=h5py.enum_dtype({"on": 2}, "i1"))
    data.attrs.create("ragged", np.array([np.arange(2), np.arange(1)], object),
                      dtype=h5py.vlen_dtype("i8"))
    data.attrs["vast"] = np.arange(100000)
    data.attrs["novel"] = "x" * 1000000
    busy = file.create_dataset("busy", data=[1.5], scaleoffset=1)
    for index in range(300):
        busy.attrs[f"a{index:03}"] = "x" * 10000
found = facts("a.h5/data")
left_out = {"omitted": "too large to show"}
assert found.pop("attributes") == {
    **{name: shown for name, (_, shown) in attributes.items()}, "bad\\xff": 1, "state": "on",
    "link": "(reference)", "ragged": [[0, 1], [0]], "vast": left_out, "novel": left_out}
assert found == {
    "dtype": "float32", "shape": list(SHAPE), "bytes": volume().size * 4, "layout": "chunked",
    "stored_type": {"class": "float", "bytes": 4, "order": "little"}, "chunks": [2, 50, 70],
    "filters": [{"id": 2, "name": "shuffle", "values": [4]}, {"id": 1, "name": "gzip", "values": [3]}],
    "lossy": False, "stored_bytes": stored, "fill_value": "NaN"}, found
assert facts("a.h5/busy")["lossy"] and facts("a.h5/busy")["attributes"]["a000"] == "x" * 10000
assert (MNT / "a.h5/busy.json").stat().st_size < 1100000
EOF
}

@test "a type that contradicts itself spoils only its own dataset" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
with h5py.File(SRC / "draft", "w") as file:
    file["flags"] = [True, False]
    file["plain"] = np.arange(4, dtype="<u2")
content = bytearray((SRC / "draft").read_bytes())
content[content.index(b"FALSE") - 8] = 3  # the size of the enumeration's base type
(SRC / "a.h5").write_bytes(content)
assert facts("a.h5/flags")["error"] and not (MNT / "a.h5/flags.raw").exists()
assert raw("a.h5/plain") == np.arange(4, dtype="<u2").tobytes()
EOF
}

@test "what has no raw form has only a NAME.json, which says why" {
    require_corpus
    mount_pzfs "$CORPUS/hdf5"
    with_hdf5_files <<'EOF'
for stem, why in [("type-variable-length.h5/ragged", "variable-length"),
                  ("type-variable-length.h5/references", "references"),
                  ("layout-scalar-and-empty.h5/null-dataspace", "null dataspace")]:
    assert why in facts(stem)["error"] and "attributes" in facts(stem), stem
    assert not (MNT / f"{stem}.raw").exists()
EOF
}

@test "every dataset of the corpus that h5py reads gives h5py's values" {
    require_corpus
    mount_pzfs "$CORPUS"
    with_hdf5_files "$CORPUS" <<'EOF'
import sys
corpus = Path(sys.argv[1])
compared = 0

def same(found, wanted):
    if wanted.dtype.names:
        return all(same(found[name], wanted[name]) for name in wanted.dtype.names)
    if wanted.dtype.kind == "S":  # h5py changes the padding
        return all(a.split(b"\0")[0].rstrip() == b.split(b"\0")[0].rstrip()
                   for a, b in zip(found.flat, wanted.flat))
    return np.array_equal(found, wanted, equal_nan=wanted.dtype.kind in "fc")

def compare(name, dataset):
    global compared
    try:
        if (dataset.is_virtual or dataset.external or dataset.shape is None
                or dataset.dtype.hasobject or dataset.nbytes > 1 << 20):
            return
        # h5py takes the bits of HDF5 2's widest complex numbers for this machine's long double.
        if dataset.dtype == np.clongdouble and dataset.id.get_type().get_class() != h5py.h5t.COMPOUND:
            return
        wanted = np.asarray(dataset[...])
    except (AttributeError, OSError, TypeError, ValueError):
        return
    stem = f"{path.relative_to(corpus)}/{name}"
    found = np.frombuffer(raw(stem), wanted.dtype.newbyteorder("<")).reshape(wanted.shape)
    assert same(found, wanted), stem
    compared += 1

for path in [*corpus.glob("hdf5/type-*.h5"), *corpus.glob("public/*/*")]:
    try:
        file = h5py.File(path)
        names = []
        file.visit(names.append)
        datasets = {name: file[name] for name in names}
    except (KeyError, OSError, RuntimeError):
        continue
    for name, dataset in datasets.items():
        compare(name, dataset)
assert compared > 1500, compared
EOF
}

@test "HDF5's own complex numbers read, or the library is called too old" {
    require_corpus
    mount_pzfs "$CORPUS/public/hdfview"
    if hdf5_is_old; then
        jq -e '.error | contains("too old")' "$MNT/tcomplex.h5/DatasetFloatComplex.json"
        return
    fi
    with_hdf5_files <<'EOF'
single = np.frombuffer(raw("tcomplex.h5/DatasetFloatComplex"), "<c8")
double = np.frombuffer(raw("tcomplex.h5/DatasetDoubleComplex"), "<c16")
assert facts("tcomplex.h5/DatasetFloatComplex")["dtype"] == "complex64"
assert facts("tcomplex.h5/DatasetDoubleComplex")["dtype"] == "complex128"
assert single.imag.any() and np.allclose(single, double)
assert raw("tcomplex.h5/CompoundDatasetFloatComplex") == single.tobytes()
EOF
}
