"""PhotonZip's codecs."""

import functools
import itertools
import math
import re
import struct
import subprocess
import tempfile
from functools import partial
from typing import Iterator

import h5py
import numpy as np

from .. import readers, trials
from ..files import FILES, PHOTONZIP, File
from ..results import Bound, Race, Row
from ..settings import BUILD, CORES, FOLDER
from ..timing import median
from ..trials import Case, mount_race, on_fresh_mounts, verify_file
from ..volumes import MAIN

TARGETS = {"lc": 3.0, "pfpl": 2.25, "mans-p": 1.75, "mans-r": 0.8}


@functools.cache
def yardstick() -> float:
    """Bytes a second."""
    report = subprocess.run(["/usr/bin/zstd", "-b3", "-B2M", "-i1", MAIN.path], check=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    return float(re.findall(r"MB/s, *([\d.]+) MB/s", report)[-1]) * 1e6


def codec_alone(file: File) -> float:
    volume = file.volume.array()
    corners = list(itertools.product(*map(partial(range, 0), volume.shape, file.chunks)))
    with h5py.File(file.source) as source, tempfile.TemporaryFile(dir=FOLDER) as chunks:
        dataset = source[file.dataset].id
        for corner in corners:
            _, stored = dataset.read_direct_chunk(corner)
            chunks.write(struct.pack("Q", len(stored)) + stored)
        filter_id, _, values, _ = dataset.get_create_plist().get_filter(0)
        chunk_size = math.prod(file.chunks) * volume.itemsize

        def start(mode: str) -> subprocess.Popen[bytes]:
            chunks.seek(0)
            return subprocess.Popen([BUILD / "scripts/benchmarks/codec_timer", mode,
                                     *map(str, (chunk_size, filter_id, *values))],
                                    stdin=chunks, stdout=subprocess.PIPE)

        with start("output") as timer:
            assert timer.stdout
            boxes = (tuple(map(slice, corner, np.add(corner, file.chunks))) for corner in corners)
            trials.verify(timer.stdout, (volume[box] for box in boxes), file.tolerance)
        return median(lambda: float(start("time").communicate()[0]))


def cat_on_one_thread(codec: str, file: File) -> Race:
    size = file.volume.size
    return Race(f"{codec}, cat -o threads=1", size, trials.cat(file, "threads=1"),
                size / yardstick(), TARGETS[codec])


def on_one_core(codec: str, chunked: File, whole: File) -> list[Row]:
    one_thread = cat_on_one_thread(codec, whole)
    return [
        Race(f"{codec}, codec alone", chunked.volume.size, codec_alone(chunked),
             chunked.volume.size / yardstick(), TARGETS[codec]),
        one_thread,
        Bound(f"{codec}, cat on {CORES} cores", "times one thread",
              one_thread.pzfs / trials.cat(whole), None),
    ]


def photonzip() -> Iterator[Case]:
    """The peer is the decompression speed that `zstd -b3 -B2M` prints for the uint16 volume. The
    codec alone decodes 64^3 chunks on one core. `pzfs cat` reads a `.pzc`; for pfpl it reads the
    volume as float32 with a bound of 1e-3, from HDF5 with one chunk a frame."""
    for codec in TARGETS:
        chunked, whole = FILES[f"{codec}.cubes"], FILES.get(f"{codec}.pzc", FILES["pfpl.frames"])
        yield Case(codec, [chunked, whole, FILES["zstd.frames"]],
                   partial(on_one_core, codec, chunked, whole))


def one_stream(codec: str, plain: File, delta: File) -> list[Row]:
    volume = plain.volume
    middle = volume.shape[0] // 2
    offset = middle * volume.frame_size
    one_slice = on_fresh_mounts(
        plain.path, (),
        lambda m: readers.ranges([m.path / plain.view()], [offset], volume.frame_size),
        lambda m: verify_file(m.path / plain.view(), plain, [volume.array()[middle]], offset))
    full_decode = trials.cat(plain)
    return [
        mount_race(f"{codec}, dd bs=1M", plain, readers.dd, lambda: full_decode, None),
        Race(f"{codec} with delta, cat", delta.volume.size, trials.cat(delta),
             full_decode * delta.volume.size / volume.size, None),
        Bound(f"{codec}, the middle slice on a fresh mount", "share of a full decode",
              one_slice / full_decode, 0.1),
    ]


def pzc() -> Iterator[Case]:
    """A `.pzc` of 1 GiB, and one of 512 MiB with delta. The peer is a full decode of the first by
    `pzfs cat` on all cores."""
    for codec in PHOTONZIP:
        plain, delta = FILES[f"{codec}.pzc"], FILES[f"{codec}+delta.pzc"]
        yield Case(codec, [plain, delta], partial(one_stream, codec, plain, delta))
