"""The same jobs in h5py, used well. Each returns seconds, which leave out Python's start."""

import ctypes
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any, Iterable, Sequence

import h5py
import numpy as np

from . import slabs
from .files import PARTS, File, with_pytables
from .settings import MIB, SYSTEM_PYTHON
from .timing import Work, in_processes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def open_file(path: Path, cache_bytes: int = 0) -> h5py.File:
    """Reads of whole filtered chunks need no chunk cache."""
    # libhdf5 allocates each chunk anew. By default glibc may map it anew too, at up to half speed.
    for setting in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(setting, 32 * MIB)
    return h5py.File(path, "r", locking=False, rdcc_nbytes=cache_bytes, rdcc_nslots=100003)


def whole(file: File, processes: int = 1, folder: Path | None = None, out: str = "") -> float:
    """The volume in flat order, optionally from another folder, or written to the file `out`."""
    source = (folder or file.path) / file.source.name
    if file.writer is with_pytables:
        return float(subprocess.check_output(
            [SYSTEM_PYTHON, "-m", "benchmarks.lzo", "read", source, str(processes)]))
    shape = file.volume.shape
    names = ([f"data_{part + 1:06}" for part in range(PARTS)] if file.dataset == "data_stack"
             else [file.dataset])
    shape = (shape[0] // len(names), *shape[1:])
    # Without a cache, libhdf5 reads each row of an unfiltered cube by itself.
    cache_bytes = 4 * MIB if file.name == "uncompressed.cubes" else 0

    def prepare(part: int) -> Work:
        boxes = slabs.share(shape, file.chunks, part, processes)
        buffer = slabs.buffer_for(boxes, shape[2], file.volume.dtype)

        def read() -> None:
            with open_file(source, cache_bytes) as opened, open(out or os.devnull, "wb") as output:
                for name in names:
                    dataset = opened[name]
                    for box in boxes:
                        dataset.read_direct(buffer, box)
                        if out:
                            output.write(buffer.data)
        return read

    return in_processes([partial(prepare, part) for part in range(processes)])


def slices(file: File, axis: int, indices: Iterable[int], cache_bytes: int = 0) -> float:
    def prepare() -> Work:
        shape = file.volume.shape
        buffer = np.ones(shape[:axis] + shape[axis + 1:], file.volume.dtype)

        def read() -> None:
            with open_file(file.source, cache_bytes) as opened:
                dataset = opened[file.dataset]
                for index in indices:
                    dataset.read_direct(buffer, (slice(None),) * axis + (index,))
        return read

    return in_processes([prepare])


def sinograms(file: File, memory: int) -> float:
    """Slabs of as many rows as fit in `memory`, each handed on one sinogram at a time."""
    depth, height, width = file.volume.shape
    rows = min(height, height * memory // file.volume.size)

    def prepare() -> Work:
        slab = np.ones((depth, rows, width), file.volume.dtype)
        sinogram = np.ones((depth, width), file.volume.dtype)

        def read() -> None:
            with open_file(file.source) as opened:
                for y in range(0, height, rows):
                    opened[file.dataset].read_direct(slab, np.s_[:, y:y + rows])
                    for row in range(rows):
                        sinogram[...] = slab[:, row]
        return read

    return in_processes([prepare])


def walk(paths: Sequence[Path]) -> float:
    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            item.shape

    def read() -> None:
        for path in paths:
            with h5py.File(path, "r", locking=False) as opened:
                opened.visititems(visit)

    return in_processes([lambda: read])


def shapes(path: Path, group: str) -> float:
    def read() -> None:
        with h5py.File(path, "r", locking=False) as opened:
            for dataset in opened[group].values():
                dataset.shape

    return in_processes([lambda: read])


def by_name(path: Path, names: Sequence[str]) -> float:
    def read() -> None:
        with h5py.File(path, "r", locking=False) as opened:
            for name in names:
                opened[name][()]

    return in_processes([lambda: read])
