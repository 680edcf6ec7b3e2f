"""Writes virtual datasets, and compares what a mount shows with what h5py reads."""
import json
import os

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

SRC, MNT = os.environ["SRC"], os.environ["MNT"]
ENDLESS = h5s.UNLIMITED


def counting(shape, start=1, dtype="<u2"):
    return (np.arange(np.prod(shape, dtype=int)) + start).reshape(shape).astype(dtype)


def write(name, path="data", **options):
    os.makedirs(os.path.dirname(f"{SRC}/{name}"), exist_ok=True)
    with h5py.File(f"{SRC}/{name}", "a") as file:
        file.create_dataset(path, **options)


def space(shape, *slabs):
    """A union of hyperslabs, each a (start, stride, count, block) for every axis."""
    if shape == ():
        return h5s.create(h5s.SCALAR)
    result = h5s.create_simple(tuple(shape), (ENDLESS,) * len(shape))
    for number, slab in enumerate(slabs):
        start, stride, count, block = (tuple(int(n) for n in column) for column in zip(*slab))
        result.select_hyperslab(start, count, stride, block,
                                op=h5s.SELECT_OR if number else h5s.SELECT_SET)
    return result


def span(start, length):
    return (start, 1, 1, length)


def virtual(name, path, shape, mappings, dtype="<u2", fill=None):
    """Each mapping is (target space, file, dataset, source space)."""
    dcpl = h5p.create(h5p.DATASET_CREATE)
    dcpl.set_layout(h5d.VIRTUAL)
    if fill is not None:
        dcpl.set_fill_value(np.array(fill, dtype))
    for target, file, dataset, source in mappings:
        dcpl.set_virtual(target, os.fsencode(file), os.fsencode(dataset), source)
    with h5py.File(f"{SRC}/{name}", "a") as file:
        h5d.create(file.id, path.encode(), h5t.py_create(np.dtype(dtype), logical=True),
                   space(shape), dcpl=dcpl)


def whole(name, path, shape, file, dataset, **options):
    virtual(name, path, shape, [(space(shape), file, dataset, space(shape))], **options)


def described(name, path):
    with open(f"{MNT}/{name}/{path}.json") as file:
        return json.load(file)


def shown(name, path):
    with open(f"{MNT}/{name}/{path}.raw", "rb") as file:
        return file.read()


def check(name, path, expected=None):
    if expected is None:
        with h5py.File(f"{SRC}/{name}") as file:
            expected = np.asarray(file[path][()])
    about = described(name, path)
    assert "error" not in about, about
    assert about["shape"] == list(expected.shape), (name, path, about, expected.shape)
    little = expected.astype(expected.dtype.newbyteorder("<"))
    assert shown(name, path) == little.tobytes(), f"{name}/{path} differs"


def check_refused(name, path, *words):
    error = described(name, path)["error"]
    assert all(word in error for word in words), error
    try:
        open(f"{MNT}/{name}/{path}.raw", "rb")
    except OSError:
        return
    raise AssertionError(f"{name}/{path} opens")


def random_slab(rng, lengths):
    """A hyperslab that has these lengths, and a shape that holds it."""
    slab, shape = [], []
    for length in lengths:
        block = rng.choice([n for n in range(1, length + 1) if length % n == 0])
        slab.append((rng.integers(3), block + rng.integers(3), length // block, block))
        shape.append(int(slab[-1][0] + slab[-1][1] * slab[-1][2] + rng.integers(2)))
    return slab, shape


def slab_inside(rng, shape):
    slab = []
    for extent in shape:
        start = rng.integers(extent) * rng.integers(2)
        block = 1 + rng.integers(extent - start) * rng.integers(2)
        stride = block + rng.integers(3)
        slab.append((start, stride, (extent - start - block) // stride + 1, block))
    return slab


def random_factors(rng, number):
    factors = []
    for _ in range(rng.integers(3)):
        factors.append(int(rng.choice([n for n in range(1, number + 1) if number % n == 0])))
        number //= factors[-1]
    return factors + [number]


def write_random(seed):
    """Writes v in SEED.h5. With overlaps libhdf5 may forget the fill value, so it is then 0."""
    rng = np.random.default_rng(seed)
    name, shape, mappings = f"{seed}.h5", rng.integers(1, 12, rng.integers(1, 4)).tolist(), []
    for number in range(rng.integers(1, 5)):
        slabs = [slab_inside(rng, shape) for _ in range(rng.choice([1, 1, 1, 2]))]
        if not space(shape, *slabs).select_valid():  # HDF5 1.10 merges some unions wrongly.
            slabs.pop()
        target = space(shape, *slabs)
        if rng.random() < 0.6:
            lengths = [count * block for _, _, count, block in slabs[0]]
            slab, extent = random_slab(rng, lengths) if len(slabs) == 1 else (None, shape)
        else:
            slab, extent = random_slab(rng, random_factors(rng, target.get_select_npoints()))
        dtype = rng.choice(["<i4", "<i4", ">i4", "u1", "<f8", "<i8"])
        chunks = tuple(int(rng.integers(1, n + 1)) for n in extent) if rng.integers(3) else None
        write(name, f"{'abcd'[number]}", data=rng.normal(0, 1e9, extent).astype("i8").astype(dtype),
              chunks=chunks, compression="gzip" if chunks else None)
        source = space(extent, slab) if slab else space(extent, *slabs)
        mappings.append((target, ".", "abcd"[number], source))
    virtual(name, "v", shape, mappings, "<i4", -7 if len(mappings) == 1 else 0)
