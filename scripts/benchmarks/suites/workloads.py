"""Orders, layouts and numbers of readers that nobody has tuned for."""

import math
import os
import statistics
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

import hdf5plugin
import numpy as np

from .. import mounts, peer
from ..results import Bound, Race, Row
from ..settings import FOLDER, MIB, scaled
from ..timing import Work, in_processes, median
from ..trials import Case, WrongBytes, on_fresh_mounts
from ..workloads import Read, Workload, draw

FIRST_SEED = int(os.environ.get("PZFS_BENCH_SEED", 1))
COUNT = 24
SIZE = scaled(256 * MIB)


def source_of(workload: Workload) -> Path:
    path = FOLDER / f"workload-{workload.seed}" / "volume.h5"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        workload.write(path.with_suffix(".part"), **hdf5plugin.Zstd(1))
        path.with_suffix(".part").rename(path)
    return path


def read_files(workload: Workload, path_of: Callable[[Read], Path]) -> float:
    def prepare(reader: int) -> Work:
        reads = [(path_of(read), read) for read, _ in workload.reads(reader)]
        buffer = np.ones(MIB, "u1").data

        def work() -> None:
            for path, read in reads:
                descriptor = os.open(path, os.O_RDONLY)
                for done in range(0, read.length, MIB):
                    os.preadv(descriptor, [buffer[:read.length - done]], read.offset + done)
                os.close(descriptor)
        return work

    return in_processes([partial(prepare, reader) for reader in range(workload.readers)])


def read_with_h5py(workload: Workload, source: Path) -> float:
    """Each process reads a layer of chunks at a time, or as much of one as its memory holds."""
    axis = workload.order[0]
    step = workload.steps[axis]
    depth = workload.chunks[axis] * (4 if workload.layout == "interleaved" and axis == 0 else 1)
    depth *= max(1, 4 * MIB * step // (depth * workload.plane_bytes))
    most = max(1, workload.cache // workload.readers // workload.plane_bytes)

    def prepare(reader: int) -> Work:
        part = sorted(workload.part(reader))
        layers = [[index for index in part if index * step // depth == layer]
                  for layer in sorted({index * step // depth for index in part})]
        blocks = [layer[at:at + most] for layer in layers for at in range(0, len(layer), most)]
        shape = [workload.view_shape[workload.order.index(a)] for a in range(len(workload.shape))]
        shape[axis] = max(map(len, blocks))
        memory = np.ones(shape, workload.dtype).reshape(-1)
        planes = max(1, MIB // workload.plane_bytes)
        out = np.ones((planes, *workload.view_shape[1:]), workload.dtype)

        def work() -> None:
            with peer.open_file(source) as file:
                for block in blocks:
                    box = [slice(None, None, each) for each in workload.steps]
                    box[axis] = slice(block[0] * step, block[-1] * step + 1, step)
                    shape[axis] = len(block)
                    buffer = memory[:math.prod(shape)].reshape(shape)
                    file["data"].read_direct(buffer, tuple(box))
                    view = buffer.transpose(workload.order)
                    for at in range(0, 0 if view.flags.c_contiguous else len(block), planes):
                        out[:len(block) - at] = view[at:at + planes]
        return work

    return in_processes([partial(prepare, reader) for reader in range(workload.readers)])


def race(workload: Workload, races: list[Race]) -> list[Row]:
    source = source_of(workload)
    stem = f"{source.name}/{workload.dataset}"
    volumes = []

    def trial(mount: mounts.Mount) -> float:
        seconds = read_files(workload, lambda read: mount.path / f"{stem}{read.suffix}")
        volumes.append(mount.stat("bytes_decoded") / workload.touched_bytes)
        return seconds

    def check(mount: mounts.Mount) -> None:
        found = (mount.path / f"{stem}{workload.selection}.raw").read_bytes()
        if found != workload.view_of(workload.values()).tobytes():
            raise WrongBytes("the view differs from the volume that was written")

    def ceiling() -> float:
        names: dict[str, int] = {}
        with mounts.ceiling(False) as top:
            return read_files(workload, lambda read: top / (
                f"{SIZE + 4096}.{names.setdefault(read.suffix, len(names))}"))

    seconds = on_fresh_mounts(source.parent, [f"cache_size={workload.cache}"], trial, check)
    races.append(Race(f"{workload}: {statistics.median(volumes):.1f} V",
                      workload.view_shape[0] * workload.plane_bytes, seconds,
                      median(partial(read_with_h5py, workload, source)), 0.5, median(ceiling)))
    ratios = [each.ratio for each in races]
    return [races[-1], *[Bound("median", "ratio", statistics.median(ratios), 2, True),
                         Bound("least", "ratio", min(ratios), None)] * (len(races) == COUNT)]


def workloads() -> Iterator[Case]:
    """Workloads drawn from `$PZFS_BENCH_SEED` on, of zstd data through a mount. V is the size of
    the chunks that the readers touch, and each row says how many times that was decoded. h5py has
    as many processes as there are readers, and the same memory. It reads a layer of chunks at a
    time, or as much of one as fits, and NumPy puts the axes in order."""
    races: list[Race] = []
    for seed in range(FIRST_SEED, FIRST_SEED + COUNT):
        yield Case(f"seed {seed}", [], partial(race, draw(seed, SIZE), races))
