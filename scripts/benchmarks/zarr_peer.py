"""Writes and reads the Zarr stores. It runs in an environment of its own, which has no h5py.

    write STORE RAW SHAPE LAYOUT
    zarr|tensorstore STORE layers|whole     prints the seconds that reading it in that way takes
"""

import ctypes
import sys
import time
from typing import Any, Callable

import numpy as np
import tensorstore
import zarr

from .settings import MIB
from .volumes import Array

DEPTH = 64  # frames in one read: a layer of cubes or of shards
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def write(store: str, raw: str, shape: tuple[int, ...], layout: str) -> None:
    cube = (DEPTH,) * 3
    layouts: dict[str, dict[str, Any]] = {
        "zstd.cubes": {"chunks": cube, "compressors": zarr.codecs.ZstdCodec()},
        "blosc.frames": {"chunks": (1, *shape[1:]), "zarr_format": 2,
                         "compressors": {"id": "blosc", "cname": "lz4", "shuffle": 1}},
        "gzip.shards": {"chunks": cube, "shards": (DEPTH, 4 * DEPTH, 4 * DEPTH),
                        "compressors": zarr.codecs.GzipCodec()},
    }
    data = np.memmap(raw, "<u2", "r", shape=shape)
    array = zarr.create_array(store, shape=shape, dtype="<u2", **layouts[layout])
    for z in range(0, shape[0], DEPTH):
        array[z:z + DEPTH] = data[z:z + DEPTH]


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def by_layers(shape: tuple[int, ...], read: Callable[[slice, Array], object]) -> float:
    buffer = np.ones((DEPTH, *shape[1:]), "<u2")

    def work() -> None:
        for z in range(0, shape[0], DEPTH):
            read(slice(z, z + DEPTH), buffer)

    return timed(work)


def by_zarr(store: str, whole: bool) -> float:
    array = zarr.open_array(store, mode="r")
    wrap = zarr.core.buffer.default_buffer_prototype().nd_buffer.from_numpy_array
    if whole:
        return timed(lambda: array[...])
    return by_layers(array.shape,
                     lambda layer, out: array.get_basic_selection(layer, out=wrap(out)))


def by_tensorstore(store: str, whole: bool) -> float:
    array = tensorstore.open(f"file://{store}", read=True).result()

    def read(layer: slice, out: Array) -> None:
        tensorstore.array(out, copy=False, write=True).write(array[layer].translate_to[0]).result()

    if whole:
        return timed(lambda: array.read().result())
    # Which is faster depends on the layout.
    return min(by_layers(array.shape, read),
               by_layers(array.shape, lambda layer, out: array[layer].read().result()))


if __name__ == "__main__":
    # Both allocate each chunk anew. By default glibc may map it anew too, at up to half speed.
    for setting in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(setting, 32 * MIB)
    if sys.argv[1] == "write":
        write(sys.argv[2], sys.argv[3], tuple(map(int, sys.argv[4].split(","))), sys.argv[5])
    else:
        library = {"zarr": by_zarr, "tensorstore": by_tensorstore}[sys.argv[1]]
        print(library(sys.argv[2], sys.argv[3] == "whole"))
