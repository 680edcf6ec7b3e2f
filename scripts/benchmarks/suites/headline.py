"""The figures that the README quotes, on volumes small enough for a run of three minutes."""

from dataclasses import replace
from functools import partial
from typing import Callable, Iterator

from ..files import FILES, File
from ..results import Race, Row
from ..settings import SIDE
from ..trials import Case
from ..volumes import Volume
from . import access, codecs, metadata, whole

MEDIUM = Volume("medium", (128, SIDE, SIDE))
MEDIUM_FLOAT = Volume("medium-float", (64, SIDE, SIDE), "float32")
INTERFACES: dict[str, Callable[[File], Race]] = {
    "mount": whole.by_dd, "direct_io": whole.by_direct_io, "cat": whole.by_cat}
MEANS = tuple(whole.mean_for(interface, f"{interface}, ") for interface in INTERFACES)


def medium(name: str) -> File:
    file = FILES[name]
    volume = MEDIUM if file.volume.dtype == MEDIUM.dtype else MEDIUM_FLOAT
    chunks = (1, *volume.shape[1:]) if name.endswith(".frames") else file.chunks
    return replace(file, name=f"medium.{name}", volume=volume, chunks=chunks)


def through(interface: str, file: File) -> list[Row]:
    race = INTERFACES[interface](file)
    return [replace(race, name=f"{interface}, {race.name}")]


def headline() -> Iterator[Case]:
    """Whole volumes in ten filters, as in the suites `mount`, `direct_io` and `cat`. Then random
    frames and planes as in `random`, nine values as in `metadata`, and one thread as in
    `photonzip`."""
    files = {name: medium(name) for codec in whole.COMMON_FILTERS
             for name in (f"{codec}.frames", f"{codec}.cubes")}
    for name, file in files.items():
        for interface in INTERFACES:
            yield Case(f"{interface}, {name}", [file], partial(through, interface, file))
    for codec in ("gzip", "zstd", "lz4", "bitshuffle+lz4", "blosc-zstd"):
        name, file = f"random frames, {codec}", files[f"{codec}.frames"]
        yield Case(name, [file], partial(access.random_frames, name, file))
    yield from access.random_planes("zstd")
    name, file = "pzfs cat, nine values", FILES["gzip.small-chunks"]
    yield Case(name, [file], partial(metadata.nine_values, name, file))
    for codec in ("lc", "mans-p"):
        file = FILES[f"{codec}.pzc"]
        yield Case(f"{codec}, one thread", [file, FILES["zstd.frames"]],
                   partial(lambda *given: [codecs.cat_on_one_thread(*given)], codec, file))
