"""Writes blosc2.h5 with hdf5plugin, in every form that its filter has, and expected.tsv."""

import hashlib
import itertools
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

NO_FILTER, SHUFFLE, BITSHUFFLE, DELTA, TRUNCATE, BYTE_DELTA = 0, 1, 2, 3, 4, 35
BLOSCLZ, LZ4, LZ4HC, ZLIB, ZSTD = 0, 1, 2, 4, 5
SHAPES = [(3001,), (67, 131), (64, 128), (9, 35, 43), (3, 5, 11, 19), (1, 1, 7)]
DTYPES = ["u1", "<u2", ">i4", "<f8", "S3", "S24", "S300"]


def options(block_bytes, level, shuffle, compressor):
    return dict(compression=hdf5plugin.BLOSC2_ID,
                compression_opts=(0, block_bytes, 0, 0, level, shuffle, compressor))


def sample(rng, shape, dtype):
    """Smooth, with stretches of noise, of zeros and of one byte."""
    size = np.prod(shape) * dtype.itemsize
    data = (np.arange(size) // 50 % 200 + 1).astype("u1")
    fifths = np.array_split(data, 5)
    fifths[0][:], fifths[1][:], fifths[2][:] = rng.integers(1, 99, len(fifths[0])), 0, 7
    return data.view(dtype).reshape(shape)


def main(folder):
    rng = np.random.default_rng(1)
    rows = ["file\tdataset\tdtype\tshape\tbytes\tsha256\tnote"]
    with h5py.File(folder / "blosc2.h5", "w") as file:
        def add(data, note="", **how):
            name = f"/d{len(rows)}"
            file.create_dataset(name, data=data, **{"chunks": data.shape, **how})
            raw = data.astype(data.dtype.newbyteorder("<")).tobytes()
            dtype = data.dtype.str[1:] if data.dtype.kind == "S" else data.dtype.name
            rows.append(f"blosc2.h5\t{name}\t{dtype}\t{'x'.join(map(str, data.shape))}\t{len(raw)}"
                        f"\t{hashlib.sha256(raw).hexdigest()}\t{note}")

        for shape, dtype, shuffle in itertools.product(SHAPES, map(np.dtype, DTYPES), range(4)):
            add(sample(rng, shape, dtype), "built-in", **options(
                rng.choice([0, 512, 2048]) * dtype.itemsize, rng.choice([0, 1, 5, 5, 9]), shuffle,
                rng.choice([BLOSCLZ, LZ4, LZ4HC, ZLIB, ZSTD])))
        for value, shape in itertools.product([0, np.nan, 1.5], SHAPES[:2]):
            add(np.full(shape, value, "f4"), "built-in", **options(0, 5, SHUFFLE, LZ4))
        volume = sample(rng, (40, 150, 170), np.dtype("u2"))
        add(volume, "built-in", chunks=(33, 129, 130), **options(0, 0, SHUFFLE, LZ4))
        add(volume, "built-in", chunks=(1, 150, 170), fletcher32=True, **hdf5plugin.Blosc2())
        add(sample(rng, (67, 131), np.dtype("u2")), "byte-delta", **options(0, 5, BYTE_DELTA, ZSTD))
    (folder / "expected.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
