"""Reading as other programs do: small reads, maps, jumps, selections, crowds and slow disks."""

from dataclasses import replace
from functools import partial
from random import Random
from typing import Iterator, Sequence

from .. import mounts, peer, readers, trials
from ..files import FILES, File
from ..mounts import Mount
from ..results import Race, Row
from ..settings import CORES, MIB
from ..timing import median
from ..trials import Case, mount_race, on_fresh_mounts, verify_file

READERS = 8
RANDOM_SLICES = 8
RANDOM_FRAMES = 64
IN_BLOCKS = ("bitshuffle", "blosc", "lc", "mans", "pfpl")
DD_512 = partial(readers.dd, block="512")


def one_program(name: str, file: File, reader: readers.Reader, order: Sequence[int]) -> list[Row]:
    by_frames = partial(median, partial(peer.slices, file, 0, order))
    return [mount_race(name, file, reader, by_frames, 1, size=len(order) * file.volume.frame_size)]


def programs() -> Iterator[Case]:
    """Against h5py reading frame by frame, in the same direction. ImageJ's pattern reopens the
    file for each slice."""
    for codec in ("gzip", "zstd", "bitshuffle+lz4"):
        file = FILES[f"{codec}.frames"]
        forwards, frame_size = range(file.volume.shape[0]), file.volume.frame_size
        imagej = partial(readers.like_imagej, frame_size=frame_size)
        patterns: dict[str, tuple[readers.Reader, range]] = {
            "dd bs=512": (DD_512, forwards),
            "numpy.memmap": (partial(readers.memmap, frame_size=frame_size), forwards),
            "numpy.fromfile": (readers.fromfile, forwards),
            "ImageJ forwards": (partial(imagej, indices=forwards), forwards),
            "ImageJ backwards": (partial(imagej, indices=forwards[::-1]), forwards[::-1]),
        }
        for pattern, (reader, order) in patterns.items():
            name = f"{pattern}, {codec}"
            yield Case(name, [file], partial(one_program, name, file, reader, order))


def seismic_slices(name: str, file: File, axis: int) -> list[Row]:
    volume = file.volume
    indices = Random(axis).sample(range(volume.shape[axis]), RANDOM_SLICES)
    views = [file.view(f"@{':,' * axis}{index}.raw") for index in indices]

    def check(mount: Mount) -> None:
        for view, index in zip(views, indices):
            verify_file(mount.path / view, file, [volume.array()[(slice(None),) * axis + (index,)]])

    seconds = on_fresh_mounts(
        file.path, (), lambda mount: readers.in_turn([mount.path / view for view in views]), check)
    size = volume.size // volume.shape[axis]
    return [Race(name, size * len(indices), seconds,
                 median(partial(peer.slices, file, axis, indices, 2 * volume.size)), 2,
                 trials.ceiling(readers.in_turn, size, tuple(indices)))]


def random_frames(name: str, file: File, *options: str) -> list[Row]:
    order = Random(1).sample(range(file.volume.shape[0]), RANDOM_FRAMES)
    size = file.volume.frame_size
    reader = partial(readers.ranges, offsets=[index * size for index in order], length=size)
    race = mount_race(name, file, reader, partial(median, partial(peer.slices, file, 0, order)),
                      None, *options, size=len(order) * size)
    in_blocks = any(codec in file.name for codec in IN_BLOCKS)
    allowed = 1.1 * ((race.ceiling or 0) + race.peer / (CORES if in_blocks else 1))
    return [replace(race, target=race.peer / allowed)]


def random_planes(codec: str) -> Iterator[Case]:
    file = FILES[f"seismic.{codec}"]
    for axis, direction in enumerate(("inlines", "crosslines", "time slices")):
        name = f"{direction}, {codec}"
        yield Case(name, [file], partial(seismic_slices, name, file, axis))


def random() -> Iterator[Case]:
    """Eight random slices of a float32 seismic cube in 64^3 chunks, as selections, against h5py
    with a chunk cache that holds the whole cube. Then 64 random frames of one chunk each, which
    should take at most 10% more than the ceiling's time plus h5py's. Where a chunk's blocks decode
    alone, h5py's time is divided by the cores."""
    for codec in ("lz4", "zstd", "zfp"):
        yield from random_planes(codec)
    for codec in ("gzip", "zstd", "lz4", "bitshuffle+lz4", "blosc-lz4", "lc", "mans-p", "pfpl"):
        file, name = FILES[f"{codec}.frames"], f"frames, {codec}"
        yield Case(name, [file], partial(random_frames, name, file))
        name += ", direct_io"
        yield Case(name, [file], partial(random_frames, name, file, "direct_io"))


def crowd(name: str, file: File, views: list[str]) -> list[Row]:
    def check(mount: Mount) -> None:
        verify_file(mount.path / views[0], file, file.volume.array()[:frames_each])

    def read(reader: readers.Reader, views: Sequence[str]) -> float:
        return on_fresh_mounts(file.path, (), lambda m: reader([m.path / v for v in views]), check)

    distinct = list(dict.fromkeys(views))
    frames_each = file.volume.shape[0] // len(distinct)
    size = file.volume.size // len(distinct)
    alone = read(readers.in_turn, distinct) * READERS / len(distinct)
    return [Race(name, size * READERS, read(readers.at_once, views), alone, 1,
                 trials.ceiling(readers.at_once, size, tuple(map(distinct.index, views))))]


def eight_readers() -> Iterator[Case]:
    """The total rate of eight processes that each read a whole zstd dataset. The peer is one reader
    of the same mount."""
    file = FILES["zstd.frames"]
    yield Case("one dataset", [file], partial(crowd, "one dataset", file, [file.view()] * READERS))
    file = FILES["virtual"]
    parts = [f"part{part}.h5/data.raw" for part in range(READERS)]
    yield Case("eight datasets", [file], partial(crowd, "eight datasets", file, parts))


def behind_delay(file: File) -> list[Row]:
    with mounts.slow_storage(file.path) as slow:
        seconds = on_fresh_mounts(slow, (), lambda mount: readers.dd([mount.path / file.view()]),
                                  lambda mount: verify_file(mount.path / file.view(), file))
        return [Race(file.name, file.volume.size, seconds,
                     median(partial(peer.whole, file, folder=slow)), 4,
                     trials.ceiling(readers.dd, file.volume.size))]


def slow_storage() -> Iterator[Case]:
    """A zstd source behind a filesystem that adds 10 ms to each read, for pzfs and h5py alike."""
    for name in ("small.frames", "small.cubes"):
        yield Case(name, [FILES[name]], partial(behind_delay, FILES[name]))


def each_view(file: File) -> list[Row]:
    volume = file.volume

    def read(suffixes: list[str], pixels_each: int) -> float:
        def check(mount: Mount) -> None:
            path = mount.path / file.view(suffixes[0])
            with path.open("rb") as stream:
                start = stream.read(MIB).index(volume.array()[0, 0].tobytes())
            verify_file(path, file, volume.array()[:pixels_each // volume.frame_size], start)

        return on_fresh_mounts(
            file.path, (), lambda m: readers.in_turn([m.path / file.view(s) for s in suffixes]),
            check)

    frames = [f".frames/{index:06}.tif" for index in range(volume.shape[0])]
    raw = read([".raw"], volume.size)
    rows: list[Row] = []
    for name, suffixes, count in ((".npy", [".npy"], 1), (".tif", [".tif"], 1),
                                  (".nhdr and its data", [".raw", ".nhdr"], 1),
                                  (".mhd and its data", [".raw", ".mhd"], 1),
                                  (".frames/*.tif", frames, len(frames))):
        size = volume.size // count
        rows.append(Race(name, volume.size, read(suffixes, size), raw, 0.9,
                         trials.ceiling(readers.in_turn, size, tuple(range(count)))))
    return rows


def views() -> Iterator[Case]:
    """Each view of a zstd volume in reads of 1 MiB. The peer is `.raw` on a mount of its own."""
    yield Case("zstd.frames", [FILES["zstd.frames"]], partial(each_view, FILES["zstd.frames"]))


def all_sinograms(name: str, file: File, memory: int) -> list[Row]:
    return [mount_race(name, file, readers.dd,
                       partial(median, partial(peer.sinograms, file, memory)), 2,
                       f"cache_size={memory}", suffix="@axes=1,0,2.raw",
                       expected=file.volume.array().transpose(1, 0, 2))]


def sinograms() -> Iterator[Case]:
    """`data@axes=1,0,2.raw` from one chunk a frame, against h5py reading slabs of rows that are as
    large as `cache_size`."""
    for codec in ("zstd", "bitshuffle+lz4"):
        file = FILES[f"{codec}.frames"]
        for words, share in (("a quarter of", 0.25), ("twice", 2)):
            name = f"{codec}, memory {words} the volume"
            yield Case(name, [file],
                       partial(all_sinograms, name, file, int(file.volume.size * share)))
