"""Compares random selections of randomly chunked datasets with NumPy's.

    random_selections.py SOURCE MOUNTPOINT SEED
"""
import json
import random
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import tifffile

DATASETS, SELECTIONS = 40, 30


def random_subscript(rng, shape):
    """Returns the text and NumPy's own reading of it."""
    def bound(length):
        return rng.choice(["", "", rng.randint(-length - 2, length + 2)])

    items = []
    for length in shape:
        if length and rng.random() < 0.2:
            items.append(str(rng.randrange(-length, length)))
        else:
            step = rng.choice(["", "", ":", ":2", ":3", ":7", ":-1", ":-2", ":-5"])
            items.append(f"{bound(length)}:{bound(length)}{step}")
    if rng.random() < 0.5:
        cut = rng.randint(0, len(items))
        items[cut:rng.randint(cut, len(items))] = ["..."]
    if not items or rng.random() < 0.1:
        items.insert(rng.randint(0, len(items)), "None")
    text = ",".join(items)
    spelt = text.replace(":", rng.choice([":", ".."])).replace(",", rng.choice(",_"))
    return rng.choice([spelt, spelt, f"[{spelt}]"]), eval(f"np.s_[{text}]")


def random_selection(rng, values):
    name = ""
    for _ in range(rng.randint(1, 3)):
        if values.ndim and rng.random() < 0.4:
            axes = rng.sample(range(values.ndim), values.ndim)
            name += "@axes=" + ",".join(map(str, axes))
            values = values.transpose(axes)
        else:
            text, index = random_subscript(rng, values.shape)
            name += "@" + text
            values = np.asarray(values[index])
    return name, values


def compare(stem, expected, rng):
    assert Path(f"{stem}.raw").read_bytes() == expected.tobytes(), stem
    loaded = np.load(f"{stem}.npy")
    assert loaded.shape == expected.shape and np.array_equal(loaded, expected), stem
    facts = json.loads(Path(f"{stem}.json").read_text())
    assert (facts["dtype"], facts["shape"]) == (expected.dtype.name, list(expected.shape)), stem
    if expected.ndim >= 2 and expected.size and rng.random() < 0.1:
        assert tifffile.imread(f"{stem}.tif").tobytes() == expected.tobytes(), stem
        last = max(Path(f"{stem}.frames").iterdir())
        frames = expected.reshape(-1, *expected.shape[-2:])
        assert tifffile.imread(last).tobytes() == frames[-1].tobytes(), stem
        through_header = subprocess.check_output(["teem-unu", "data", f"{stem}.nhdr"])
        assert through_header == expected.tobytes(), stem


def main(source, mountpoint, seed):
    rng = random.Random(seed)
    arrays = []
    with h5py.File(f"{source}/random.h5", "w") as f:
        for number in range(DATASETS):
            rank = rng.randint(1, 5)
            shape = [rng.randint(1, round(60000 ** (1 / rank))) for _ in range(rank)]
            values = np.random.default_rng(number).integers(0, 1 << 62, shape)
            arrays.append(values.astype(rng.choice(["u1", "i2", "u4", "f8"])))
            chunks = tuple(rng.randint(1 + length // 12, length) for length in shape)
            layout = rng.choice([{}, {"chunks": chunks}, {"chunks": chunks, "compression": "gzip"}])
            f.create_dataset(f"d{number}x", data=arrays[-1], **layout)
    for number, values in enumerate(arrays):
        for _ in range(SELECTIONS):
            name, expected = random_selection(rng, values)
            compare(f"{mountpoint}/random.h5/d{number}x{name}", expected, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
