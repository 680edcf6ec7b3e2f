"""Compares random chains of operations on randomly chunked datasets with NumPy's results.

    random_operations.py SOURCE MOUNTPOINT SEED
"""
import json
import random
import sys
from pathlib import Path

import h5py
import numpy as np
import tifffile
from numpy.testing import assert_array_equal

from random_selections import random_selection

DATASETS, CHAINS = 40, 15
TYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
TYPES += ["float16", "float32", "float64"]
RECORD = np.dtype([("id", "u1"), ("energy", ">f8"), ("a_b@c", "i2"), ("xy", "f4", (2, 3)),
                   ("inner", [("n", "u4"), ("pad", "S3")])])


def noise(rng, dtype, shape):
    """Floats are small multiples of a quarter, so their sums are exact in any order."""
    dtype = np.dtype(dtype)
    if dtype.names:
        values = np.zeros(shape, dtype)
        for name in dtype.names:
            values[name] = noise(rng, values[name].dtype, values[name].shape)
        return values
    if dtype.kind == "S":
        return b"abc"
    if dtype.kind == "c":
        return (noise(rng, "f4", shape) + 1j * noise(rng, "f4", shape)).astype(dtype)
    if dtype.kind == "f":
        return (rng.integers(-2000, 2000, shape) / 4).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def converted(values, dtype):
    """Integers go through Python's own, which cannot overflow."""
    if np.dtype(dtype).kind not in "ui":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        values = np.rint(np.nan_to_num(values.astype("f8")).clip(-2.0 ** 65, 2.0 ** 65))
    whole = [min(max(int(value), limits.min), limits.max) for value in values.ravel().tolist()]
    return np.array(whole, dtype).reshape(values.shape)


def binned(values, factors):
    counts = [length // factor for length, factor in zip(values.shape, factors)]
    blocks = values[tuple(slice(count * factor) for count, factor in zip(counts, factors))]
    blocks = blocks.reshape([number for pair in zip(counts, factors) for number in pair])
    axes, terms = tuple(range(1, blocks.ndim, 2)), int(np.prod(factors))
    if values.dtype.kind in "fc":
        sums = blocks.sum(axes, np.result_type(values.dtype, "f8"))
        return (sums.view("f8") / terms).view(sums.dtype).astype(values.dtype)
    sums = blocks.astype(object).sum(axes)
    mean, twice_rest = sums // terms, 2 * (sums % terms)
    return (mean + (twice_rest + mean % 2 > terms)).astype(values.dtype)


def random_step(rng, values, exact):
    """`exact` says whether sums of the values are. It is returned as it is afterwards."""
    choice = rng.random()
    if choice < 0.3:
        text, values = random_selection(rng, values)
        return text, values.copy(), exact
    if values.dtype.names:
        name = rng.choice([name for name in values.dtype.names if name != "pad"])
        member = values[name]
        return f"@field={name}", member.astype(member.dtype.newbyteorder("<")), exact
    if choice < 0.6 or not values.ndim or not exact:
        if values.dtype.kind == "c":
            part = rng.choice(["real", "imag"])
            return (f"@field={part}", getattr(values, part).copy(), exact) if choice < 0.5 else (
                "@dtype=complex64", values.astype("c8"), exact)
        dtype = rng.choice(TYPES)
        rounded = values.dtype.itemsize == 8 and values.dtype.kind != "f"
        return f"@dtype={dtype}", converted(values, dtype), "int" in dtype or exact and not rounded
    if rng.random() < 0.3:
        text = rng.randint(1, 5)
        factors = ([1] * values.ndim + [text] * 2)[-values.ndim:]
    else:
        factors = [rng.choice([1, 1, 2, 3, 4, max(length, 1)]) for length in values.shape]
        text = rng.choice(",_").join(map(str, factors))
    return f"@bin={text}", binned(values, factors), values.dtype.kind in "ui"


def compare(stem, expected, rng):
    loaded = np.load(f"{stem}.npy")
    assert (loaded.dtype.newbyteorder("<"), loaded.shape) == (
        expected.dtype.newbyteorder("<"), expected.shape), stem
    assert_array_equal(loaded, expected, stem)
    assert Path(f"{stem}.raw").read_bytes() == loaded.tobytes(), stem
    facts = json.loads(Path(f"{stem}.json").read_text())
    assert (facts["shape"], facts["bytes"]) == (list(expected.shape), expected.nbytes), stem
    if expected.dtype.name in TYPES and expected.ndim >= 2 and expected.size and rng.random() < 0.2:
        assert_array_equal(tifffile.imread(f"{stem}.tif").ravel(), expected.ravel(), stem)


def check_ends(folder, ends):
    """The values at which a conversion rounds or saturates, from every type of float."""
    for source in ("float16", "float32", "float64"):
        values = ends.astype(source)
        for dtype in TYPES + ["bool"]:
            name = f"{folder}/ends@dtype={source}@dtype={dtype}.npy"
            assert_array_equal(np.load(name), converted(values, dtype), name)


def check_large_blocks(folder):
    """On both sides of the sizes at which sums of the highest values need a wider type."""
    for dtype in ("uint16", "uint32"):
        for rows in (32, 33, 1023, 1024):
            name = f"{folder}/highest@dtype={dtype}@bin={rows},1024.npy"
            assert_array_equal(np.load(name), np.full((1024 // rows, 1), np.iinfo(dtype).max), name)


def main(source, mountpoint, seed):
    rng = random.Random(seed)
    numbers = np.random.default_rng(rng.getrandbits(32))
    ends = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 127.5, 254.5, 255.5, -128.5, 65504, 65519.9, 65520,
                     2.0 ** 23 + 1, 2.0 ** 31, 2.0 ** 32, 2.0 ** 52 + 1, 2.0 ** 63, 2.0 ** 64,
                     -2.0 ** 63, 3.4028235e38, 1e300, 3e-8, np.inf, -np.inf, np.nan])
    arrays = []
    with h5py.File(f"{source}/operations.h5", "w") as f:
        f["ends"] = ends
        f.create_dataset("highest", (1024, 1024), "u4", chunks=(16, 1024), fillvalue=2 ** 32 - 1)
        for number in range(DATASETS):
            rank = rng.randint(1, 4)
            shape = [rng.randint(1, round(30000 ** (1 / rank))) for _ in range(rank)]
            arrays.append(noise(numbers, rng.choice(TYPES + ["c16", RECORD, RECORD]), shape))
            chunks = tuple(rng.randint(1 + length // 12, length) for length in shape)
            layout = rng.choice([{}, {"chunks": chunks}, {"chunks": chunks, "compression": "gzip"}])
            f.create_dataset(f"d{number}x", data=arrays[-1], **layout)
    check_ends(f"{mountpoint}/operations.h5", ends)
    check_large_blocks(f"{mountpoint}/operations.h5")
    for number, stored in enumerate(arrays):
        for _ in range(CHAINS):
            name, values, exact = "", stored, True
            for _ in range(rng.randint(1, 4)):
                text, values, exact = random_step(rng, values, exact)
                name += text
            compare(f"{mountpoint}/operations.h5/d{number}x{name}", values, rng)


if __name__ == "__main__":
    np.seterr(all="ignore")
    main(*sys.argv[1:])
