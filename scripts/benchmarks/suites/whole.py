"""Whole volumes, from start to end."""

import functools
import math
import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Callable, Iterator

from .. import peer, readers, trials
from ..files import FILES, FILTER_FILES, File
from ..mounts import Mount
from ..results import Bound, Mean, Race, Row
from ..settings import CORES, FOLDER, MIB, REPEATS
from ..timing import cpu_of, median
from ..trials import Case, mount_race, on_fresh_mounts

# The filters for which pzfs has a faster decoder than h5py: another library or its own kernels.
FASTER_DECODER = ("gzip", "shuffle+gzip", "shuffle+zstd", "fletcher32")
# The means are over these. Others, above all nbit, are so slow in libhdf5 that they would carry it.
COMMON_FILTERS = ("gzip", "shuffle+gzip", "zstd", "shuffle+zstd", "lz4", "bitshuffle+lz4",
                  "blosc-zstd", "blosc2", "lzf", "zfp")
# For each interface: the least ratio of any row, and the mean.
TARGETS = {"mount": (1.1, 2.0), "direct_io": (1.5, 2.6), "cat": (1.5, 2.6)}


def mean_for(interface: str, prefix: str = "") -> Mean:
    filters = "|".join(map(re.escape, COMMON_FILTERS))
    return Mean(f"{interface}, ten filters", rf"{prefix}({filters})\.", TARGETS[interface][1])


@functools.cache
def h5py_seconds(file: File, processes: int = 1) -> float:
    return median(partial(peer.whole, file, processes))


def label(file: File) -> str:
    return f"{file.name.removeprefix('medium.')} ({file.volume.size // MIB} MiB)"


@functools.cache
def one_thread_cpu(file: File) -> float:
    return min(cpu_of(trials.cat(file, "threads=1", repeats=1)) for _ in range(min(REPEATS, 2)))


def with_limit(race: Race, file: File) -> Race:
    return replace(race, limit=(one_thread_cpu(file) + cpu_of(race.ceiling or 0)) / CORES)


def by_dd(file: File, *options: str, target: float = TARGETS["mount"][0]) -> Race:
    return with_limit(mount_race(label(file), file, readers.dd, partial(h5py_seconds, file), target,
                                 *options), file)


@functools.cache
def by_direct_io(file: File) -> Race:
    return by_dd(file, "direct_io", target=TARGETS["direct_io"][0])


@functools.cache
def by_cat(file: File) -> Race:
    return with_limit(Race(label(file), file.volume.size, trials.cat(file), h5py_seconds(file),
                           TARGETS["cat"][0]), file)


def against_all_cores(race: Callable[[File], Race], file: File) -> Race:
    target = 1.5 if file.name.partition(".")[0] in FASTER_DECODER else 1
    return replace(race(file), peer=h5py_seconds(file, CORES), target=target)


def each_filter(race: Callable[[File], Race]) -> Iterator[Case]:
    for file in FILTER_FILES:
        yield Case(file.name, [file], partial(lambda file: [race(file)], file))


def mount() -> Iterator[Case]:
    """`dd bs=1M` with default options. The peer is h5py's `read_direct` of one layer of chunks at
    a time into a reused buffer. For lzo it is PyTables. For lc, mans and pfpl it is h5py with
    pzfs's own plugin, so the decoder is the same on both sides. `frames` is one chunk a frame, and
    `cubes` is 64^3."""
    return each_filter(by_dd)


def direct_io() -> Iterator[Case]:
    """`dd bs=1M` with `-o direct_io`, against one h5py process."""
    return each_filter(by_direct_io)


def cat() -> Iterator[Case]:
    """`pzfs cat` to /dev/null, its start included, against one h5py process."""
    return each_filter(by_cat)


def direct_io_cores() -> Iterator[Case]:
    """`dd bs=1M` with `-o direct_io`, against one h5py process for each core."""
    return each_filter(partial(against_all_cores, by_direct_io))


def cat_cores() -> Iterator[Case]:
    """`pzfs cat`, against one h5py process for each core."""
    return each_filter(partial(against_all_cores, by_cat))


def already_decoded(file: File) -> list[Row]:
    def second_pass(mount: Mount) -> float:
        # Another view has pages of its own but the same chunks. In order they would not be kept.
        offsets = list(range(MIB // 64, file.volume.size, file.volume.frame_size))
        Random(1).shuffle(offsets)
        readers.ranges([mount.path / file.view(".npy")], offsets, 1)
        before = mount.stat("bytes_decoded")
        seconds = readers.dd([mount.path / file.view()])
        if mount.stat("bytes_decoded") - before > file.volume.size / 10:
            raise ValueError("the volume did not stay in the cache")
        return seconds

    seconds = on_fresh_mounts(file.path, (), second_pass,
                              lambda mount: trials.verify_file(mount.path / file.view(), file))
    return [Race("zstd, in pzfs's cache but not the kernel's", file.volume.size, seconds,
                 h5py_seconds(file), math.inf, trials.ceiling(readers.dd, file.volume.size))]


def small_chunks(file: File) -> list[Row]:
    last_chunk = file.volume.size - (15 * file.volume.shape[2] + 128) * 2
    seconds = on_fresh_mounts(
        file.path, (), lambda mount: readers.ranges([mount.path / file.view()], [last_chunk], 1))
    return [by_dd(file, target=2),
            Bound("first byte of the last 4 KiB chunk, on a fresh mount", "s", seconds, 1)]


def layouts() -> Iterator[Case]:
    """`dd bs=1M` against h5py. The big-endian, virtual and 4 KiB-chunk volumes are zstd. The stack
    is eight bitshuffle+lz4 files, which h5py reads one after another."""
    targets = {"uncompressed.frames": math.inf, "uncompressed.cubes": math.inf,
               "contiguous": math.inf, "big-endian": 1.5, "virtual": 1.5, "stack": 1.5}
    for name, target in targets.items():
        file = FILES[name]
        yield Case(name, [file], partial(lambda f, t: [by_dd(f, target=t)], file, target))
    yield Case("cached", [FILES["zstd.frames"]], partial(already_decoded, FILES["zstd.frames"]))
    yield Case("4KiB-chunks", [FILES["4KiB-chunks"]], partial(small_chunks, FILES["4KiB-chunks"]))


def unpack_then_read(file: File) -> float:
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        raw = Path(folder, "unpacked.raw")
        return peer.whole(file, out=str(raw)) + readers.dd([raw])


def unpack() -> Iterator[Case]:
    """`dd bs=1M` through a mount, against unpacking to a file with h5py and reading that with dd.
    The unpacked file stays in the page cache, so the peer never waits for a disk."""
    def race(file: File) -> list[Row]:
        return [mount_race(label(file), file, readers.dd,
                           partial(median, partial(unpack_then_read, file)), None)]

    for name in ("gzip.frames", "zstd.frames", "bitshuffle+lz4.frames"):
        yield Case(name, [FILES[name]], partial(race, FILES[name]))
