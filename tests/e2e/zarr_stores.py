"""Stores for the tests of Zarr and N5. Debian's zarr writes only Zarr 2 and N5, so Zarr 3 is
written here from its specification."""

import base64
import gzip
import itertools
import json
import struct
import warnings

import numcodecs
import numpy as np
import zarr

warnings.simplefilter("ignore")
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
GZIP = {"name": "gzip", "configuration": {"level": 1}}
CRC32C = {"name": "crc32c"}


def codec(name, **configuration):
    return {"name": name, "configuration": configuration}


def sharding(inner, codecs, index=(LITTLE, CRC32C), location="end"):
    return codec("sharding_indexed", chunk_shape=inner, codecs=codecs, index_codecs=index,
                 index_location=location)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def fletcher32(data):
    low = high = 0
    for (word,) in struct.iter_unpack(">H", data + b"\0" * (len(data) % 2)):
        low += word
        high += low
    return sum((n and (n - 1) % 65535 + 1) << shift for n, shift in ((low, 0), (high, 16)))


def pieces(data, shape):
    """Each cell of the grid in C order, with its elements, padded with zeros."""
    for cell in itertools.product(*(range(-(-n // c)) for n, c in zip(data.shape, shape))):
        part = data[tuple(slice(i * c, (i + 1) * c) for i, c in zip(cell, shape))]
        yield cell, np.pad(part, [(0, c - n) for n, c in zip(part.shape, shape)]) if cell else data


def encode_shard(data, settings):
    """Inner chunks of zeros are left out, and the others are stored last first."""
    inner = [encode(part, settings["codecs"]) if part.any() else b""
             for _, part in pieces(data, settings["chunk_shape"])]
    index = np.full((len(inner), 2), 2**64 - 1, "u8")
    at_start = settings["index_location"] == "start"
    at = len(encode(index, settings["index_codecs"])) if at_start else 0
    for number in reversed(range(len(inner))):
        if inner[number]:
            index[number] = at, len(inner[number])
            at += len(inner[number])
    parts = [b"".join(reversed(inner)), encode(index, settings["index_codecs"])]
    return b"".join(reversed(parts) if at_start else parts)


def encode(data, codecs):
    for step in codecs:
        name, settings = step["name"].removeprefix("numcodecs."), step.get("configuration", {})
        if name == "transpose":
            data = data.transpose(settings["order"])
        elif name == "bytes":
            data = data.astype(data.dtype.newbyteorder(settings["endian"][0].upper())).tobytes()
        elif name == "sharding_indexed":
            data = encode_shard(data, settings)
        elif name in ("crc32c", "fletcher32"):
            data += struct.pack("<I", globals()[name](data))
        elif name == "gzip":  # in two members, as parallel compressors write it
            data = gzip.compress(data[:99], 1) + gzip.compress(data[99:], 1)
        elif name == "delta":
            data = numcodecs.Delta(**settings).encode(np.ascontiguousarray(data))
        else:
            data = bytes(numcodecs.get_codec({"id": name, **settings}).encode(data))
    return data


def put(path, content):
    """Replaces a file as Zarr's writers do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".partial")
    draft.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    draft.replace(path)


def edit(path, **keys):
    put(path, {**json.loads(path.read_bytes()), **keys})


def group3(path, **keys):
    put(path / "zarr.json", {"zarr_format": 3, "node_type": "group", **keys})


def empty3(path, shape, data_type, chunks, codecs=(LITTLE, GZIP), **keys):
    put(path / "zarr.json", {
        "zarr_format": 3, "node_type": "array", "shape": shape, "data_type": data_type,
        "chunk_grid": codec("regular", chunk_shape=chunks), "fill_value": 0, "codecs": codecs,
        "chunk_key_encoding": {"name": "default"}, **keys})


def array3(path, data, chunks, codecs=(LITTLE, GZIP), **keys):
    empty3(path, data.shape, data.dtype.name, chunks, codecs, **keys)
    for cell, part in pieces(data, chunks):
        put(path.joinpath("c", *map(str, cell)), encode(part, codecs))


def array2(path, data, **options):
    array = zarr.open_array(str(path), "w", shape=data.shape, dtype=data.dtype, **options)
    array[...] = data
    return array


def raw_form(data):
    return np.asarray(data).astype(data.dtype.newbyteorder("<")).tobytes()


def random_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.names:
        data = np.zeros(shape, dtype)
        for name in dtype.names:
            data[name] = random_values(rng, shape + dtype[name].shape, dtype[name].base)
        return data
    numbers = rng.integers(-99, 99, shape) * (0.37 if dtype.kind in "fc" else 1)
    return np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)


def random_array(rng, path):
    """Has Debian's zarr write part of a random array. Returns what zarr then reads."""
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    is_n5 = path.suffix == ".n5"
    dtype = np.dtype(pick("u1", "<i2", "<u4", "<i8", "<f4", "<f8") if is_n5 else pick(
        "b1", "i1", "<u2", ">i2", ">u4", "<i4", ">u8", "<i8", "<f2", ">f2", "<f4", ">f4", ">f8",
        "<c8", ">c16", "S5", "<U3", ">U2", "<M8[s]", ">m8[ms]", [("a", ">i4"), ("b", ">f4")],
        [("a", "u1"), ("b", ">f8", (2,)), ("c", [("x", "<i2"), ("y", ">i2")]), ("d", "S3")]))
    shape = tuple(int(n) for n in rng.integers(1, 9, rng.integers(is_n5, 5)))
    compressors = [None, numcodecs.GZip(), numcodecs.Zlib(), numcodecs.BZ2(), numcodecs.Blosc(
        pick("lz4", "zstd", "blosclz", "zlib"), shuffle=pick(0, 1, 2))]
    options = {"chunks": tuple(int(rng.integers(1, n + 3)) for n in shape)}
    if not is_n5:
        compressors += [numcodecs.Zstd(), numcodecs.LZ4()]
        filters = [numcodecs.Shuffle(dtype.itemsize)] * pick(0, 1)
        if dtype.kind in "iu" or dtype.kind == "f" and dtype.itemsize > 2:
            stored = pick(dtype, dtype, f">{dtype.kind}8")
            filters = [numcodecs.Delta(dtype, stored)] * pick(0, 1) + filters
        fill = pick(*[random_values(rng, (1,), dtype)[0]] * 2,
                    *[np.nan, -np.inf] * (dtype.kind == "f"))
        options |= {"order": pick("C", "F"), "dimension_separator": pick(".", "/"),
                    "filters": filters or None, "fill_value": None if dtype.names else fill}
    store = zarr.N5Store(str(path)) if is_n5 else str(path)
    array = zarr.open_array(store, "w", shape=shape, dtype=dtype, compressor=pick(*compressors),
                            **options)
    if dtype.names:  # zarr 2.13 can read such a fill value, but not take one
        edit(path / ".zarray", fill_value=base64.b64encode(fill.tobytes()).decode())
        array = zarr.open_array(store)
    written = tuple(slice(rng.integers(n) * pick(0, 1), n) for n in shape)
    array[written or ...] = random_values(rng, shape, dtype)[written or ...]
    return array[...]
