"""Writes the HDF5 files that h5py's high level cannot, and reads a mount's view of them."""

import json

import h5py
import numpy as np

from scenes import MNT

MOODY = 401


def facts(stem):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((MNT / f"{stem}.json").read_bytes().decode(), parse_constant=refuse)


def raw(stem):
    return (MNT / f"{stem}.raw").read_bytes()


def little(array):
    return np.asarray(array).astype(array.dtype.newbyteorder("<")).tobytes()


def frame(stem, index, size=8192):
    with open(MNT / f"{stem}.raw", "rb", buffering=0) as file:
        file.seek(index * size)
        return file.read(size)


def create(file, name, kind, shape, chunks=None, prepare=None, maxshape=None):
    """A dataset of the HDF5 type `kind`. `prepare` may add to its creation properties."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if chunks:
        properties.set_chunk(chunks)
    if prepare:
        prepare(properties)
    space = h5py.h5s.create_simple(shape, maxshape)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), kind, space, properties))


def narrow_integer(base, bits, offset):
    kind = base.copy()
    kind.set_precision(bits)
    kind.set_offset(offset)
    return kind


def moody_chunk(mood, data):
    return mood.encode() + bytes(byte ^ 0xFF for byte in data)


def write_moody(path, moods, names=("data",)):
    """A frame of 8 KiB for each letter of `moods`; see tests/tools/moody_plugin.c."""
    data = np.random.default_rng(1).integers(0, 256, (len(moods), 8192), dtype="u1")
    with h5py.File(path, "w") as file:
        for name in names:
            dataset = file.create_dataset(name, data.shape, "u1", chunks=(1, 8192),
                                          compression=MOODY, allow_unknown_filter=True)
            for index, mood in enumerate(moods):
                dataset.id.write_direct_chunk((index, 0), moody_chunk(mood, data[index].tobytes()))
    return [row.tobytes() for row in data]
