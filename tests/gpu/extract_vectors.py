"""Writes every stream under a folder that a kernel can decode into one file, for gpu-check.

Each is a `struct record` of check_streams.c, the stream, and zeros up to a multiple of 8 bytes.
"""
import json
import math
import pathlib
import struct
import sys

import h5py
import numpy

FLETCHER32, BITSHUFFLE, WITH_LZ4 = 3, 32008, 2
FILTERS = {"lc": 32771, "pfpl": 32772, "mans": 32032}
LEGACY_LAYOUT = "april-cuda"  # left to the CPU


def record(name, filter_id, values, size, stream, delta=(0, 0)):
    values = (list(values) + [0] * 5)[:5]
    head = struct.pack("<64s8I2Q", name.encode()[-63:], filter_id, *values, *delta, size,
                       len(stream))
    return head + stream + bytes(-len(stream) % 8)


def from_pzc(path, name):
    data = path.read_bytes()
    end = 12 + int.from_bytes(data[4:12], "little")
    meta = json.loads(data[12:end])
    step = meta.get("preprocess") or {}
    delta = (0, 0)
    if step.get("type") == "delta":
        delta = (math.prod(meta["shape"][1:]), 0x8000 * (step.get("encoding") == "offset"))
    size = math.prod(meta["shape"]) * numpy.dtype(meta["dtype"]).itemsize
    yield record(name, FILTERS[meta["codec"]], meta["codec_params"], size, data[end:], delta)


def from_dataset(dataset, name):
    plist = dataset.id.get_create_plist()
    filters = [plist.get_filter(i) for i in range(plist.get_nfilters())]
    summed = len(filters) > 1 and filters[-1][0] == FLETCHER32
    if not filters:
        return
    filter_id, _, values, _ = filters[-1 - summed]
    if filter_id not in FILTERS.values() and (filter_id, values[4:5]) != (BITSHUFFLE, (WITH_LZ4,)):
        return
    size = math.prod(dataset.chunks) * dataset.id.get_type().get_size()
    for index in range(dataset.id.get_num_chunks()):
        mask, stream = dataset.id.read_direct_chunk(dataset.id.get_chunk_info(index).chunk_offset)
        if mask == 0:
            stream = stream[:len(stream) - 4 * summed]
            yield record(f"{name}{dataset.name}#{index}", filter_id, values, size, stream)


def from_hdf5(path, name):
    with h5py.File(path, "r") as file:
        members = []
        file.visit(members.append)
        for member in members:
            if isinstance(file[member], h5py.Dataset):
                yield from from_dataset(file[member], name)


def main(out, *folders):
    with open(out, "wb") as file:
        for path in sorted(path for folder in folders for path in pathlib.Path(folder).iterdir()):
            reader = {".pzc": from_pzc, ".h5": from_hdf5}.get(path.suffix)
            if reader and LEGACY_LAYOUT not in path.name:
                file.writelines(reader(path, f"{path.parent.name}/{path.name}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
