# Zarr and N5: what is read, and how it is shown. tables.bats reads the stores in tests/data.
load helpers
load samples
load zarr

@test "seeded arrays from Debian's zarr are exact" {
    mount_pzfs "$SRC"
    with_stores <<'END'
rng = np.random.default_rng(int(os.environ.get("PZFS_SEED", 1)))
for number in range(150):
    name = f"{number}.n5" if number % 5 == 0 else f"{number}.zarr"
    data = random_array(rng, SRC / name)
    assert (MNT / name / "data.raw").read_bytes() == raw_form(data), name
END
}

@test "chains of Zarr 3's codecs, with shards within shards" {
    mount_pzfs "$SRC"
    with_stores <<'END'
data = volume(shape=(7, 9, 13))
data[:4, :4] = 0
turn = codec("transpose", order=[2, 0, 1])
chains = [
    [BIG], [turn, turn, LITTLE, CRC32C], [LITTLE, CRC32C, GZIP, CRC32C],
    [BIG, codec("numcodecs.shuffle", elementsize=2), codec("numcodecs.zlib"),
     codec("numcodecs.fletcher32")],
    [codec("numcodecs.delta", dtype="uint16"), BIG, codec("numcodecs.lz4")],
    [turn, codec("numcodecs.delta", dtype="u2", astype="<i4"), LITTLE, codec("numcodecs.bz2")],
    [sharding([2, 4, 3], [turn, BIG, codec("numcodecs.blosc")], [BIG], "start")],
    [turn, sharding([3, 2, 4], [turn, LITTLE, codec("zstd")])],
    [sharding([4, 4, 6], [turn, sharding([3, 2, 1], [LITTLE, GZIP], location="start")])],
    [sharding([2, 4, 3], [LITTLE]), codec("zstd")], [sharding([2, 4, 3], [BIG, GZIP]), CRC32C],
    [sharding([2, 2, 2], [turn, LITTLE], [BIG], "start"), GZIP, codec("numcodecs.lz4"), CRC32C],
    [sharding([4, 4, 6], [sharding([2, 2, 3], [LITTLE]), codec("numcodecs.blosc")])],
]
for number, chain in enumerate(chains):
    array3(SRC / str(number), data, [4, 8, 6], chain)
    assert holds(f"{number}/data.raw", data)(), chain
for keys, key in (({"name": "default"}, "c"), ({"name": "v2"}, "0")):
    empty3(SRC / f"scalar-{key}", [], "uint16", [], [BIG], chunk_key_encoding=keys)
    put(SRC / f"scalar-{key}" / key, b"\1\2")
    assert (MNT / f"scalar-{key}/data.raw").read_bytes() == b"\2\1"
END
}

@test "every spelling of a fill value" {
    mount_pzfs "$SRC"
    with_stores <<'END'
pair = codec("structured", fields=[["a", "int16"], ["b", "float32"]])
for number, (data_type, fill, expected) in enumerate([
    ("bool", True, "01"), ("int8", -128, "80"), ("uint64", 2**64 - 1, "ff" * 8),
    ("int64", -2**63, "00" * 7 + "80"), ("uint16", 7.0, "0700"), ("float16", "NaN", "007e"),
    ("float16", 0.1, "662e"), ("float16", "Infinity", "007c"), ("float32", "-Infinity", "000080ff"),
    ("float32", float("nan"), "0000c07f"), ("float32", "0x7fa00001", "0100a07f"),
    ("float32", 10**20, "ec78ad60"), ("float64", -0.0, "00" * 7 + "80"), ("float64", None, "00" * 8),
    ("complex64", [1, "0xffc00000"], "0000803f0000c0ff"), ("r24", [1, 2, 255], "0102ff"),
    (codec("fixed_length_utf32", length_bytes=12), "é画", "e90000003b75000000000000"),
    (codec("null_terminated_bytes", length_bytes=3), "YWI=", "616200"),
    (codec("numpy.datetime64", unit="s", scale_factor=1), "NaT", "00" * 7 + "80"),
    (pair, "AQAAAIA/", "01000000803f"), (pair, {"a": 1, "b": 1}, "01000000803f"),
]):
    empty3(SRC / str(number), [3], data_type, [2], [BIG], fill_value=fill)
    assert (MNT / f"{number}/data.raw").read_bytes().hex() == 3 * expected, (data_type, fill)
for number, (data_type, fill) in enumerate([("uint8", 256), ("int8", "NaN"), ("float32", "0x00")]):
    empty3(SRC / f"bad{number}", [3], data_type, [2], fill_value=fill)
    assert "fill value" in refusal(f"bad{number}/data")
END
}

@test "N5's short blocks, its groups without metadata, and Zarr's old nested keys" {
    with_stores <<'END'
path = SRC / "x.n5/setup0/timepoint0/s0"
put(SRC / "x.n5/attributes.json", {"n5": "4.0.0"})
put(path / "attributes.json", {"dimensions": [3, 2], "blockSize": [2, 2], "dataType": "uint16",
                               "compressionType": "raw", "note": 1})
put(path / "0/0", struct.pack(">HHII4H", 0, 2, 2, 2, 1, 2, 4, 5))
put(path / "1/0", struct.pack(">HHIII2H", 1, 2, 1, 2, 2, 3, 6))
array2(SRC / "old", np.arange(1, 7, dtype="<u2").reshape(2, 3), chunks=2, dimension_separator="/")
edit(SRC / "old/.zarray", dimension_separator=None)
END
    for name in x.n5/setup0/timepoint0/s0 old/data; do
        [[ $(pzfs cat "$SRC/$name.raw" | od -An -tu2 | xargs) == '1 2 3 4 5 6' ]]
    done
    mount_pzfs "$SRC"
    [[ $(timeout 10 jq -c '[.shape, .attributes]' "$MNT/x.n5/setup0/timepoint0/s0.json") == '[[2,3],{"note":1}]' ]]
}

@test "what is unknown fails at open, by name" {
    mount_pzfs "$SRC"
    with_stores <<'END'
group3(SRC / "x", ignored={"must_understand": False}, consolidated_metadata=None)
for name, keys in {
    "rot13": {"codecs": [LITTLE, codec("rot13")]},
    "numcodecs.lzma": {"codecs": [sharding([1], [LITTLE, codec("numcodecs.lzma")])]},
    "gzip": {"codecs": [sharding([1], [LITTLE], [LITTLE, GZIP])]},
    "float7": {"data_type": "float7"},
    "rectilinear": {"chunk_grid": codec("rectilinear")},
    "hashed": {"chunk_key_encoding": codec("hashed")},
    "offsets": {"storage_transformers": [codec("offsets")]},
    "novelty": {"novelty": {"must_understand": True}},
}.items():
    empty3(SRC / "x" / name, [2], "uint8", [2])
    edit(SRC / "x" / name / "zarr.json", **keys)
    assert f'"{name}"' in refusal(f"x/{name}"), name
array3(SRC / "x/fine", volume(), SHAPE, extra={"must_understand": False})
assert holds("x/fine.raw", volume())()

array2(SRC / "lzma", np.arange(3), compressor=numcodecs.LZMA())
assert '"lzma"' in refusal("lzma/data")
zarr.array(["a"], dtype=str, store=str(SRC / "words"))
assert "no raw form" in refusal("words/data")
group3(SRC / "future", novelty=1)
array3(SRC / "future/a", volume(), SHAPE)
with fails():
    open(MNT / "future/a.raw")
put(SRC / "cut/.zarray", b'{"shape": [')
for name, reason in (("future", '"novelty"'), ("cut", ".zarray: line 1")):
    assert os.listdir(MNT / name) == ["ERROR.txt"]
    assert reason in (MNT / name / "ERROR.txt").read_text()
END
}

@test "a chunk that is cut short or fails its checksum is EIO, alone and until it is mended" {
    mount_pzfs -o direct_io "$SRC"
    with_stores <<'END'
data = volume(shape=(3, 8, 8))
chains = [[LITTLE], [LITTLE, GZIP], [LITTLE, codec("zstd")], [LITTLE, codec("numcodecs.blosc")],
          [LITTLE, codec("numcodecs.lz4")], [LITTLE, CRC32C], [sharding([1, 4, 4], [LITTLE])],
          [sharding([1, 4, 4], [LITTLE], [LITTLE], "start")], [sharding([1, 4, 4], [LITTLE]), GZIP]]
harms = [lambda good: b"", lambda good: good[:-1], lambda good: good[:-9] + b"?" + good[-8:]]
mended = {}
for (number, chain), (kind, harm) in itertools.product(enumerate(chains), enumerate(harms)):
    if kind < 2 or number in (1, 5, 6, 8):
        array3(SRC / f"{number}-{kind}", data, [1, 8, 8], chain)
        chunk = SRC / f"{number}-{kind}/c/1/0/0"
        mended[chunk] = chunk.read_bytes()
        put(chunk, harm(mended[chunk]))
        with open(MNT / f"{number}-{kind}/data.raw", "rb") as file:
            with fails(errno.EIO):
                os.pread(file.fileno(), 128, 128)
            assert os.pread(file.fileno(), 128, 256) == data[2].tobytes()
assert "5-2/c/1/0/0: crc32c: the checksum" in errors()
for chunk, good in mended.items():
    chunk.write_bytes(good)
for chunk in mended:
    soon(holds(f"{chunk.parents[3].name}/data.raw", data))
END
}

@test "shards with a codec around them are fetched once, though a layer barely fits the cache" {
    mount_pzfs -o direct_io,cache_size=16M "$SRC"
    with_stores <<'END'
data = volume(shape=(32, 512, 256))
array3(SRC / "x", data, [32, 64, 64], [sharding([4, 16, 32], [LITTLE], [LITTLE]), codec("zstd")])
assert holds("x/data.raw", data)()
assert stat("bytes_fetched") < 1.1 * sum(path.stat().st_size for path in SRC.glob("x/c/*/*/*"))
END
}

@test "a delta whose meaning depends on the writer's memory is refused by name" {
    mount_pzfs "$SRC"
    with_stores <<'END'
delta, turn = codec("numcodecs.delta", dtype="u2"), codec("transpose", order=[0, 2, 1])
reverse = codec("transpose", order=[2, 1, 0])
for number, (chunks, chain) in enumerate([
    ([4, 4, 4], [reverse, delta, LITTLE]), ([1, 4, 4], [turn, delta, LITTLE]),
    ([4, 4, 4], [reverse, sharding([2, 2, 2], [reverse, delta, LITTLE])]),
    ([4, 4, 4], [codec("numcodecs.delta", dtype=">u2"), BIG]),
    ([4, 4, 4], [codec("numcodecs.delta", dtype="u2", astype=">i4"), LITTLE]),
]):
    empty3(SRC / str(number), [4, 4, 4], "uint16", chunks, chain)
    assert '"numcodecs.delta" is ambiguous' in refusal(f"{number}/data"), chain
END
}

@test "a shard's index is not trusted once a cut has shifted it, or the metadata has changed" {
    mount_pzfs -o direct_io "$SRC"
    with_stores <<'END'
data = volume(shape=(64, 64))
array3(SRC / "cut", data, [64, 64], [sharding([8, 64], [LITTLE], [LITTLE])])
put(SRC / "cut/c/0/0", (SRC / "cut/c/0/0").read_bytes()[:-16])
with fails(errno.EIO):
    (MNT / "cut/data@32:40.raw").read_bytes()

array3(SRC / "x", data, [64, 64], [sharding([32, 64], [LITTLE], location="start")])
assert holds("x/data.raw", data)()
edit(SRC / "x/zarr.json", codecs=[sharding([1, 64], [LITTLE], location="start")])
def fails_its_checksum():
    try:
        (MNT / "x/data@63:.raw").read_bytes()
    except OSError:
        return "the shard's index: crc32c" in errors()
soon(fails_its_checksum)
END
}

@test "links among chunks and metadata are confined, and are never fill" {
    mount_pzfs "$SRC"
    with_stores <<'END'
outside, data = SRC.parent / "outside", volume(shape=(2, 4))
array3(outside, data, [1, 4])
array3(SRC / "inside", data, [1, 4])
(outside / "empty").mkdir()

def with_link(name, key, target):
    array3(SRC / name, data, [1, 4])
    (SRC / name / key).rename(SRC / name / "unused")
    (SRC / name / key).symlink_to(target)
    return MNT / name / "data.raw"

for number, key in enumerate(("c/1/0", "c/1", "c", "zarr.json")):
    assert with_link(f"in{number}", key, SRC / "inside" / key).read_bytes() == data.tobytes()
    for kind, target in enumerate((outside / key, "nowhere", outside / "empty", Path(key).name)):
        with fails(errno.EIO, errno.EACCES):
            with_link(f"bad{number}-{kind}", key, target).read_bytes()
assert "dangling symbolic link" in errors() and "allow_path" in errors()
(SRC / "inside/c/1/0").unlink()
data[1] = 0
assert with_link("absent", "c", "../inside/c").read_bytes() == data.tobytes()
os.mkfifo(SRC / "inside/c/1/0")
with fails(errno.EIO):
    (MNT / "inside/data.raw").read_bytes()
(SRC / "whole").symlink_to(outside)
assert holds("whole/data.raw", volume(shape=(2, 4)))()
END
    pzfs cat -o "allow_path=$SRC/../outside" "$SRC/bad0-0/data.raw" | cmp - "$MNT/whole/data.raw"
}

@test "a store may be SOURCE, and shows its groups, its attributes and the other sources in it" {
    with_stores <<'END'
root = zarr.open_group(str(SRC))
root.attrs.update(big=2**64 - 1, nan=float("nan"), text='NaN "é"')
root.create_group("día 1").array("t", volume(), chunks=(5, 50, 50)).attrs["unit"] = "K"
for number in range(3):
    root.array(f"frames/f{number}", volume()[number])
(SRC / "plain").mkdir()
for path in ("a.h5", "día 1/b.h5", "plain/c.h5"):
    write(SRC / path, volume())
array3(SRC / "other", volume(), SHAPE)
(SRC / "día 1/photo.tif").touch()
(SRC / "día 1/up").symlink_to("..")
volume().tofile(SRC.parent / "raw")
END
    mount_pzfs "$SRC"
    cd "$MNT"
    for name in 'día 1/t' {a.h5,'día 1/b.h5',plain/c.h5,other}/data 'día 1/up/día 1/t'; do
        same_bytes "$name.raw" "$SRC/../raw"
    done
    same_bytes frames/f_stack.raw 'día 1/t@:3.raw'
    [[ $(LC_ALL=C timeout 10 ls -m 'día 1') == 'b.h5, t.json, t.nhdr, t.raw, t_130x100x24.u16le.raw, up' ]]
    [[ -L 'día 1/up' && ! -e 'día 1/t' ]]
    [[ $(timeout 10 jq -c . attributes.json) == '{"big":"18446744073709551615","nan":"NaN","text":"NaN \"é\""}' ]]
    [[ $(timeout 10 jq -r .attributes.unit 'día 1/t.json') == K ]]
    cd "$SRC"
    run -0 --separate-stderr pzfs ls .
    # shellcheck disable=SC2154  # run sets it
    [[ ${#lines[@]} == 10 && $stderr == 'pzfs: passed over día 1/photo.tif' ]]
    pzfs check .
}

@test "OME-Zarr, dimension_names and xarray give the axes" {
    with_stores <<'END'
root = zarr.open_group(str(SRC / "xarray"))
root.array("sst", volume(shape=(3, 4))).attrs["_ARRAY_DIMENSIONS"] = ["time", "lon"]
root.array("lon", np.arange(4) / 4).attrs.update(_ARRAY_DIMENSIONS=["lon"], units="degrees_east")
array3(SRC / "named", volume(), SHAPE, dimension_names=["z", None, "x"])
scale = lambda *factors: [{"type": "scale", "scale": factors}]
group3(SRC / "nested", attributes={"ome": {"multiscales": [{
    "axes": [{"name": "frame", "type": "time", "unit": "second"}, {"name": "y", "unit": "nanometer"}],
    "datasets": [{"path": "s0/image", "coordinateTransformations": scale(1, 4)}],
    "coordinateTransformations": scale(0.5, 2)}]}})
group3(SRC / "nested/s0")
array3(SRC / "nested/s0/image", volume(shape=(3, 4)), [3, 4])
END
    cp -r "$DATA"/zarr/*.ome.zarr "$SRC"
    mount_pzfs "$SRC"
    axes() { timeout 10 jq -c '[.dims, .spacing, .units]' "$MNT/$1.json"; }
    for version in 4 5; do
        [[ $(axes "image-0.$version.ome.zarr/1") == '[["c","z","y","x"],[null,2,0.5,0.5],[null,"um","um","um"]]' ]]
    done
    [[ $(axes xarray/sst) == '[["time","lon"],[null,0.25],[null,"degrees_east"]]' ]]
    [[ $(axes named/data) == '[["z",null,"x"],null,null]' ]]
    [[ $(axes nested/s0/image) == '[["frame","y"],[0.5,8],["s","nm"]]' ]]
    sed -i 's/0\.5$/0.7/' "$SRC/image-0.4.ome.zarr/.zattrs"
    has_changed() { [[ $(axes image-0.4.ome.zarr/1) == *0.7* ]]; }
    eventually 3 has_changed
}

@test "axes follow what is written after the array, deep in a store" {
    mount_pzfs "$SRC"
    with_stores <<'END'
for group in ("x", "x/a", "x/a/b"):
    group3(SRC / group)
array3(SRC / "x/a/b/v", volume(shape=(3, 4)), [3, 4], dimension_names=["y", "x"])
spacing = lambda: json.loads((MNT / "x/a/b/v.json").read_bytes()).get("spacing")
time.sleep(0.2)  # until then, nothing about a new folder is kept
assert "v.json" in os.listdir(MNT / "x/a/b") and spacing() is None
array3(SRC / "x/a/b/x", np.arange(4.0), [4])
soon(lambda: spacing() == [None, 1])
group3(SRC / "x/a/b", attributes={"multiscales": [{"axes": ["y", "x"], "datasets": [
    {"path": "v", "coordinateTransformations": [{"type": "scale", "scale": [2, 3]}]}]}]})
soon(lambda: spacing() == [2, 3])
END
}

@test "chunk folders are never listed, and an inner chunk costs only itself and the index" {
    with_stores <<'END'
array3(SRC / "x/shards", volume(shape=(64, 64, 64)), [64] * 3, [sharding([16] * 3, [LITTLE])])
empty3(SRC / "x/vast", [10**6] * 3, "uint8", [10] * 3, [LITTLE], fill_value=7)
put(SRC / "x/vast/c/99999/99999/99999", bytes(1000))
group3(SRC / "x")
END
    mount_pzfs -o direct_io "$SRC"
    with_stores <<'END'
folders = [SRC / "x/vast", SRC / "x/vast/c", SRC / "x/shards/c"]
for folder in folders:
    os.utime(folder, (0, 1))  # even under relatime, a listing would move this time of access
assert len(list(MNT.rglob("*.raw"))) == 4
with open(MNT / "x/vast.raw", "rb") as file:
    assert os.pread(file.fileno(), 11, 10**18 - 11) == b"\7" + bytes(10)
assert not any(folder.stat().st_atime for folder in folders)
with open(MNT / "x/shards@16:32,:16,48:.raw", "rb") as file:
    before = stat("bytes_fetched")
    assert file.read() == volume(shape=(64, 64, 64))[16:32, :16, 48:].tobytes()
    assert stat("bytes_fetched") - before == 16**3 * 2 + 64 * 16 + 4
END
}
