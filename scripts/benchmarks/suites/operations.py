"""Operations in names, and the views that are more than a header."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from .. import peer, readers, trials
from ..files import FILES, File
from ..mounts import Mount
from ..results import Race, Row
from ..timing import Work, in_processes, median
from ..trials import Case, on_fresh_mounts
from ..volumes import Array

Step = Callable[[Array], Any]
TIFF_START, MRC_START, RSF_START, SEGY_START, SEGY_HEADER_WORDS = 4096, 1024, 4096, 3600, 60


def with_numpy(file: File, step: Step) -> float:
    """h5py reads a layer of chunks at a time into a reused buffer, and NumPy takes each on."""
    def prepare() -> Work:
        depth = file.chunks[0]
        buffer = np.ones((depth, *file.volume.shape[1:]), file.volume.dtype)

        def read() -> None:
            with peer.open_file(file.source) as opened:
                dataset = opened[file.dataset]
                for z in range(0, file.volume.shape[0], depth):
                    dataset.read_direct(buffer, np.s_[z:z + depth])
                    step(buffer)
        return read

    return median(lambda: in_processes([prepare]))


def by_dd(file: File, suffix: str, check: Callable[[Path], object] = os.stat) -> tuple[int, float]:
    """The size of the view, and the seconds that it takes on a fresh mount."""
    sizes = []

    def verify(mount: Mount) -> None:
        check(mount.path / file.view(suffix))
        sizes.append((mount.path / file.view(suffix)).stat().st_size)

    seconds = on_fresh_mounts(
        file.path, (), lambda mount: readers.dd([mount.path / file.view(suffix)]), verify)
    return sizes[0], seconds


def holds(file: File, expected: Iterable[Array], start: int = 0) -> Callable[[Path], None]:
    return lambda path: trials.verify_file(path, file, expected, start)


def binned(layer: Array, factor: int) -> Array:
    """Sums of strided slices, which is several times faster than reshape() and mean()."""
    rows = layer[:, ::factor].astype("float32")
    for y in range(1, factor):
        rows += layer[:, y::factor]
    sums = rows[..., ::factor].copy()
    for x in range(1, factor):
        sums += rows[..., x::factor]
    sums /= factor * factor
    return np.asarray(np.rint(sums, out=sums), layer.dtype)


def binning(file: File, factor: int) -> list[Row]:
    expected = (binned(frame[None], factor) for frame in file.volume.array())
    _, seconds = by_dd(file, f"@bin={factor}.tif", holds(file, expected, TIFF_START))
    return [Race(f"@bin={factor}.tif, {file.name}", file.volume.size, seconds,
                 with_numpy(file, partial(binned, factor=factor)), 2)]


def projection(file: File) -> list[Row]:
    depth = file.volume.shape[0]
    sums = np.zeros(file.volume.shape[1:], "uint32")
    mean = np.rint(file.volume.array().mean(0)).astype(file.volume.dtype)
    _, seconds = by_dd(file, f"@bin={depth},1,1.raw", holds(file, [mean]))
    return [Race(f"the mean of all frames, {file.name}", file.volume.size, seconds,
                 with_numpy(file, lambda layer: np.add(sums, layer[0], out=sums)), 2)]


def conversion(file: File, dtype: str, larger: File) -> list[Row]:
    def converted(frame: Array) -> Array:
        return (np.rint(frame) if frame.dtype.kind == "f" else frame).astype(dtype)

    _, seconds = by_dd(file, f"@dtype={dtype}.raw",
                       holds(file, map(converted, file.volume.array())))
    size, plain = by_dd(larger, ".raw")
    return [Race(f"@dtype={dtype} of {file.volume.dtype}", size, seconds, plain, 1 / 1.2)]


def field(file: File) -> list[Row]:
    expected = (frame.real for frame in file.volume.array())
    size, seconds = by_dd(file, "@field=real.raw", holds(file, expected))
    return [Race("@field=real of complex64", size, seconds,
                 with_numpy(file, lambda layer: layer.real.copy()), 2,
                 trials.ceiling(readers.dd, size))]


def operations() -> Iterator[Case]:
    """`dd bs=1M` of zstd volumes. `@bin=` is rated by the bytes of its source. Its peer, and that
    of `@field=`, is h5py and NumPy doing the same. The peer of `@dtype=` is the `.raw` of the same
    values stored as float32, the larger of the two types."""
    for name, factor in (("zstd.frames", 4), ("zstd.cubes", 4), ("bitshuffle+lz4.frames", 4),
                         ("zstd.frames", 2), ("small.frames", 8)):
        yield Case(f"bin{factor}.{name}", [FILES[name]], partial(binning, FILES[name], factor))
    yield Case("projection", [FILES["zstd.frames"]], partial(projection, FILES["zstd.frames"]))
    narrow, wide, pairs = FILES["half.frames"], FILES["float.frames"], FILES["complex.frames"]
    yield Case("widen", [narrow, wide], partial(conversion, narrow, "float32", wide))
    yield Case("narrow", [wide], partial(conversion, wide, "uint16", wide))
    yield Case("field", [pairs], partial(field, pairs))


def binary_formats(file: File) -> list[Row]:
    values = file.volume.array()

    def check_traces(path: Path) -> None:
        traces = np.memmap(path, ">f4", "r", SEGY_START).reshape(*values.shape[:2], -1)
        if not np.array_equal(traces[..., SEGY_HEADER_WORDS:], values):
            raise trials.WrongBytes("the traces differ from the volume that was written")

    _, raw = by_dd(file, ".raw")
    rows: list[Row] = []
    for suffix, check in ((".mrc", holds(file, values, MRC_START)),
                          (".rsf", holds(file, values, RSF_START)),
                          (".btf", holds(file, values, TIFF_START)), (".sgy", check_traces)):
        size, seconds = by_dd(file, suffix, check)
        rows.append(Race(suffix, size, seconds, raw * size / file.volume.size, 0.9,
                         trials.ceiling(readers.dd, size)))
    return rows


def text(file: File) -> list[Row]:
    def check(path: Path) -> None:
        if not np.array_equal(np.loadtxt(path, "float32", delimiter=","), file.volume.array()[0]):
            raise trials.WrongBytes("the text differs from the frame that was written")

    size, seconds = by_dd(file, "@0.csv", check)
    return [Race(".csv", size, seconds,
                 with_numpy(file, lambda layer: np.savetxt(os.devnull, layer[0], "%.9g", ",")), 2)]


def formats() -> Iterator[Case]:
    """`dd bs=1M` of a float32 zstd volume. The peer is the same number of bytes from `.raw`, and
    for `.csv`, whose lookup is timed too, h5py and `numpy.savetxt`."""
    volume, noisy = FILES["float.frames"], FILES["table.frames"]
    yield Case("binary", [volume], partial(binary_formats, volume))
    yield Case("csv", [noisy], partial(text, noisy))
