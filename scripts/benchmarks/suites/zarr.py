"""Zarr stores, against tensorstore and zarr-python."""

import functools
import subprocess
from dataclasses import replace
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

WAYS = ("layers", "whole")
MEANS = [Mean(f"{ours}, {way}", f"{ours}, {way}", 2) for ours in ("cat", "mount") for way in WAYS]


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
    def peer(library: str, way: str) -> float:
        return median(lambda: float(in_environment(library, file.source, way)))

    ours = {"tensorstore": Race("cat", file.volume.size, trials.cat(file), 0, None),
            "zarr": mount_race("mount", file, readers.dd, float, None)}
    return [replace(race, name=f"{race.name}, {way}, {file.options['layout']}",
                    peer=peer(library, way))
            for library, race in ours.items() for way in WAYS]


def zarr() -> Iterator[Case]:
    """A volume of twice the main one's size, written by zarr-python: 64^3 cubes with zstd, Zarr 2
    frames with blosc-lz4, and 64^3 cubes with gzip in shards of 16. `pzfs cat` races tensorstore,
    and `dd bs=1M` through a mount races zarr-python. Both peers use every core. By `layers` they
    read 64 frames at a time into a reused buffer, or tensorstore into its own if that is faster.
    `whole` is one call for the whole array, which also pays for fresh memory."""
    for layout in ("zstd.cubes", "blosc.frames", "gzip.shards"):
        file = File(f"zarr-{layout}", DOUBLE, (), with_zarr, {"layout": layout}, extension="zarr")
        yield Case(layout, [file], partial(races, file))
