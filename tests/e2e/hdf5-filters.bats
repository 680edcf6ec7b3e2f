#!/usr/bin/env bats
# Files that are unusual but that h5py reads, and what pzfs says of those that it cannot read.
load helpers

@test "an attribute that is too new hides no other" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
import ctypes, ctypes.util
checksum = ctypes.CDLL(ctypes.util.find_library("hdf5_serial")).H5_checksum_metadata
checksum.restype = ctypes.c_uint32
checksum.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint32

def seal(block):
    return checksum(bytes(block), len(block), 0).to_bytes(4, "little")

def spoil(path):
    """Gives the type of the attribute `novel` version 15, and repairs the checksum over it."""
    old = path.read_bytes()
    new = bytearray(old)
    name_at = old.rindex(b"novel\0")
    new[old.index(b"\x10\x08\0\0\x08", name_at)] = 0xF0
    start = max(old.rfind(mark, 0, name_at) for mark in (b"OHDR", b"OCHK", b"FHDB"))
    if old[start:start + 4] == b"FHDB":
        block = new[start:start + 1024]
        block[18:22] = bytes(4)
        new[start + 18:start + 22] = seal(block)
    elif start >= 0:
        end = next(end for end in range(name_at, len(old)) if old[end:end + 4] == seal(old[start:end]))
        new[end:end + 4] = seal(new[start:end])
    path.write_bytes(new)

cases = [("earliest", 20, 0), ("latest", 2, 0), ("latest", 6, 512), ("latest", 12, 0)]
for number, (libver, count, user_block) in enumerate(cases):
    others = {f"a{i}": f"text {i}" if i % 2 else i for i in range(count)}
    with h5py.File(SRC / f"{number}.h5", "w", libver=libver, userblock_size=user_block) as file:
        data = file.create_dataset("data", data=[1, 2], track_times=bool(user_block))
        for name, value in others.items():
            data.attrs[name] = value
            if name == "a0":
                data.attrs["novel"] = 7
    spoil(SRC / f"{number}.h5")
    found = facts(f"{number}.h5/data")["attributes"]
    assert "too old" in found.pop("..." if count == 12 else "novel")["omitted"], found
    assert found == others, found
EOF
}

@test "a file of the family or split driver is called so, not truncated" {
    with_hdf5_files <<'EOF'
for name, options in [("old%d.h5", dict(driver="family", memb_size=4096)),
                      ("new%d.h5", dict(driver="family", memb_size=4096, libver="latest")),
                      ("split", dict(driver="split"))]:
    with h5py.File(SRC / name, "w", **options) as file:
        file["data"] = np.arange(5000)
EOF
    for name in old0.h5 new0.h5; do
        run -1 timeout 20 "$PZFS" cat "$SRC/$name/data.raw"
        [[ $output == *"family of HDF5 files"*h5repart* ]]
    done
    run -1 timeout 20 "$PZFS" cat "$SRC/split-m.h5/data.raw"
    [[ $output == *"split driver"* ]]
}

@test "an edge chunk may stop after its last element, and any chunk may be padded" {
    mount_pzfs -o "plugin_path=$MOODY,direct_io" "$SRC"
    with_hdf5_files <<'EOF'
import zlib

def shuffled(chunk):
    return np.frombuffer(chunk, "u1").reshape(-1, 2).T.tobytes()

codings = {
    "plain": (lambda list: None, lambda chunk: chunk),
    "gzip": (lambda list: list.set_deflate(1), zlib.compress),
    "shuffle": (lambda list: (list.set_shuffle(), list.set_deflate(1)),
                lambda chunk: zlib.compress(shuffled(chunk))),
    "plugin": (lambda list: list.set_filter(MOODY, h5py.h5z.FLAG_OPTIONAL),
               lambda chunk: moody_chunk("w", chunk)),
}
kinds = {"<u2": h5py.h5t.STD_U16LE, ">u2": h5py.h5t.STD_U16BE,
         "=u2": narrow_integer(h5py.h5t.STD_U16LE, 12, 0)}
# The second chunk holds 3 rows of 6 elements in room for 8 of 8, so it needs 22 elements.
lengths = {"rows": 24, "least": 22, "padded": 65, "ninefold": 576, "lacking": 21}
padded = (np.arange(80 * 8) * 5).reshape(80, 8)
cases = [(coding, dtype, length) for coding in codings for dtype in kinds for length in lengths]
with h5py.File(SRC / "a.h5", "w") as file:
    for number, (coding, dtype, length) in enumerate(cases):
        prepare, encode = codings[coding]
        dataset = create(file, str(number), kinds[dtype], (11, 6), None, lambda list: (
            list.set_chunk((8, 8)), prepare(list)), maxshape=(h5py.h5s.UNLIMITED,) * 2)
        elements = padded.astype(dtype).ravel()
        dataset.id.write_direct_chunk((0, 0), encode(elements[:64].tobytes()))
        dataset.id.write_direct_chunk((8, 0), encode(elements[64:][:lengths[length]].tobytes()))
for number, case in enumerate(cases):
    if case[2] == "lacking":
        with fails(errno.EIO):
            raw(f"a.h5/{number}")
    else:
        assert raw(f"a.h5/{number}") == padded[:11, :6].astype("<u2").tobytes(), case
EOF
}

@test "a filter that nobody has troubles only the chunks that went through it" {
    mount_pzfs -o direct_io "$SRC"
    with_hdf5_files <<'EOF'
def filters(properties):
    properties.set_filter(32999, h5py.h5z.FLAG_OPTIONAL)
    properties.set_deflate(1)

data = (np.arange(5000 * 4) % 251).astype("u1").reshape(5000, 4)
with h5py.File(SRC / "a.h5", "w") as file:
    for name in "unused", "late", "unwritten":
        dataset = create(file, name, h5py.h5t.STD_U8LE, data.shape, (1, 4), filters)
        if name != "unwritten":
            dataset[...] = data
with h5py.File(SRC / "a.h5", "r+") as file:
    file["late"].id.write_direct_chunk((4999, 0), b"unknown")
assert raw("a.h5/unused") == data.tobytes() and raw("a.h5/unwritten") == bytes(data.size)
assert stat("bytes_decoded_by_workers") == 0
assert frame("a.h5/late", 4998, 4) == data[4998].tobytes()
with fails(errno.EIO):
    frame("a.h5/late", 4999, 4)
assert "filter 32999" in errors()
EOF
}

@test "bitshuffle with shifted values is bare, but a new compressor is not mistaken for that" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
data = np.arange(64, dtype="<u2") * 999
bits = np.unpackbits(data.view("u1"), bitorder="little").reshape(64, 16)
planes = np.packbits(bits.T.ravel(), bitorder="little").tobytes()
header = (128).to_bytes(8, "big") + (8192).to_bytes(4, "big")
with h5py.File(SRC / "a.h5", "w") as file:
    for name, chunk in ("shifted", planes), ("new", header + planes):
        dataset = create(file, name, h5py.h5t.STD_U16LE, (64,), (64,), lambda list: list.set_filter(
            32008, h5py.h5z.FLAG_OPTIONAL, (0, 4, 2, 0, 4, 2, 0, 2)))
        dataset.id.write_direct_chunk((0,), chunk)
assert raw("a.h5/shifted") == data.tobytes()
with fails(errno.EIO):
    raw("a.h5/new")
assert "compressor 4 is unknown" in errors()
EOF
}

@test "szip after scaleoffset may lose bytes that lie beyond the edge" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
def filters(properties):
    properties.set_scaleoffset(h5py.h5z.SO_INT, 0)
    properties.set_szip(h5py.h5z.SZIP_NN_OPTION_MASK, 8)

data = (np.arange(500) // 50).astype("<i8")
with h5py.File(SRC / "a.h5", "w") as file:
    for number in range(8):
        chunks = (1000 + 2 * number,)  # so that szip drops each number of bytes from 0 to 7
        create(file, str(number), h5py.h5t.STD_I64LE, data.shape, chunks, filters,
               maxshape=chunks)[...] = data
for number in range(8):
    assert raw(f"a.h5/{number}") == data.tobytes(), number
EOF
}

@test "scaleoffset after a compressor holds fewer elements than its values say" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
import zlib

data = (np.arange(100) // 9).astype("<u2")
plain = data.tobytes()
zstd = b"\x28\xb5\x2f\xfd\x20\xc8" + (200 << 3 | 1).to_bytes(3, "little") + plain  # one raw block
full_width = (16).to_bytes(4, "little") + b"\x08" + bytes(16)

def add(file, name, first, chunk, shape=(100,), then_scale=True):
    def filters(properties):
        properties.set_filter(first, h5py.h5z.FLAG_OPTIONAL, (1,))
        if then_scale:
            properties.set_scaleoffset(h5py.h5z.SO_INT, 0)
    create(file, name, h5py.h5t.STD_U16LE, shape, (100,), filters,
           maxshape=(100,)).id.write_direct_chunk((0,), chunk)

with h5py.File(SRC / "a.h5", "w") as file:
    add(file, "gzip", 1, full_width + zlib.compress(plain))
    add(file, "padded-zstd", 32015, zstd + bytes(7), then_scale=False)
    planes = data.view("u1").reshape(-1, 2).T.tobytes()
    add(file, "cut-planes", 2, full_width + planes[:-4], shape=(50,))
assert raw("a.h5/gzip") == raw("a.h5/padded-zstd") == plain
with fails(errno.EIO):  # enough bytes, but the second plane would be sought in the wrong place
    raw("a.h5/cut-planes")
EOF
}

@test "every filter, after a change of chunk shape and in pairs, reads wherever h5py reads it" {
    require_conda bench
    # With fresh memory poisoned, h5py is not right by luck about bytes that the writer has lost.
    GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0 \
        timeout 120 "$CONDA/bin/python" "$E2E/filter_matrix.py" "$SRC"
    mount_pzfs -o "plugin_path=$PLUGINS" "$SRC"
    check_table "$SRC/expected.tsv"
    (($(wc -l <"$SRC/expected.tsv") > 100))
}

@test "blosc2 is built in, and leaves its rare filters to the plugin" {
    require_conda bench
    timeout 120 "$CONDA/bin/python" "$E2E/blosc2_matrix.py" "$SRC"
    mount_pzfs -o direct_io "$SRC"
    check_table "$SRC/expected.tsv" --match built-in --ranges 3
    (($(pzfs_stat bytes_decoded_by_workers) == 0))
    run -1 check_table "$SRC/expected.tsv" --match byte-delta
    [[ $(pzfs_errors) == *'only its HDF5 plugin can decode these filters'* ]]
    unmount_pzfs
    mount_pzfs -o "plugin_path=$PLUGINS" "$SRC"
    check_table "$SRC/expected.tsv" --match byte-delta
}
