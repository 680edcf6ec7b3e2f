"""Zarr stores, against tensorstore and zarr-python."""

import functools
import subprocess
from functools import partial
from pathlib import Path
from typing import Iterator

from .. import readers, trials
from ..files import File, commas
from ..results import Mean, Race, Row
from ..settings import ROOT
from ..timing import median
from ..trials import Case, mount_race
from ..volumes import DOUBLE

MEANS = [Mean("cat against tensorstore", "cat", 2), Mean("mount against zarr-python", "mount", 2)]


@functools.cache
def environment() -> str:
    return subprocess.check_output(
        ["bash", "-c", "source scripts/common.bash && conda_environment zarr"], cwd=ROOT,
        text=True).strip()


def in_environment(*words: object) -> str:
    return subprocess.check_output(
        [f"{environment()}/bin/python", "-m", "benchmarks.zarr_peer", *map(str, words)], text=True)


def with_zarr(file: File, path: Path) -> None:
    in_environment("write", path, file.volume.path, commas(file.volume.shape),
                   file.options["layout"])


def races(file: File) -> list[Row]:
    def peer(library: str) -> float:
        return median(lambda: float(in_environment(library, file.source)))

    layout = file.options["layout"]
    return [Race(f"cat, {layout}", file.volume.size, trials.cat(file), peer("tensorstore"), None),
            mount_race(f"mount, {layout}", file, readers.dd, partial(peer, "zarr"), None)]


def zarr() -> Iterator[Case]:
    """A volume of twice the main one's size, written by zarr-python: 64^3 cubes with zstd, Zarr 2
    frames with blosc-lz4, and 64^3 cubes with gzip in shards of 16. `pzfs cat` races tensorstore,
    and `dd bs=1M` through a mount races zarr-python. Both peers use every core, and read 64 frames
    at a time into a reused buffer; tensorstore may also allocate its own, if that is faster."""
    for layout in ("zstd.cubes", "blosc.frames", "gzip.shards"):
        file = File(f"zarr-{layout}", DOUBLE, (), with_zarr, {"layout": layout}, extension="zarr")
        yield Case(layout, [file], partial(races, file))
