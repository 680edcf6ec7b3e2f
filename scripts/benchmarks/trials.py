"""The steps that the suites share: warm the source, time a fresh mount, verify what it gave."""

import functools
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Callable, Iterable, Mapping, Sequence

import numpy as np

from . import mounts, readers
from .files import File
from .results import Race, Row
from .settings import MIB, PZFS, REPEATS
from .timing import Trial, command, median
from .volumes import Array


@dataclass(frozen=True)
class Case:
    """Something that can be selected by name, and yields a row or a few."""

    name: str
    files: Sequence[File]
    run: Callable[[], Sequence[Row]]


class WrongBytes(Exception):
    pass


def warm(file: File) -> None:
    """Both sides find the source in the page cache."""
    readers.drain(filter(Path.is_file, file.path.rglob("*")))()


def verify(stream: IO[bytes], expected: Iterable[Array], tolerance: Mapping[str, float]) -> None:
    for index, wanted in enumerate(expected):
        found = np.frombuffer(stream.read(wanted.nbytes), wanted.dtype).reshape(wanted.shape)
        if not (np.allclose(found, wanted, tolerance["rtol"], tolerance["atol"]) if tolerance
                else np.array_equal(found, wanted)):
            raise WrongBytes(f"piece {index} differs from the volume that was written")


def verify_file(path: Path, file: File, expected: Iterable[Array] | None = None,
                offset: int = 0) -> None:
    with path.open("rb", buffering=MIB) as stream:
        stream.seek(offset)
        verify(stream, file.volume.array() if expected is None else expected, file.tolerance)


def on_fresh_mounts(source: Path, options: Sequence[str], trial: Callable[[mounts.Mount], float],
                    check: Callable[[mounts.Mount], object] = lambda mount: None) -> float:
    """The median of `trial`. On the last mount `check` follows it, untimed."""
    countdown = iter(range(REPEATS, 0, -1))

    def once() -> float:
        with mounts.pzfs(source, *options) as mount:
            seconds = mount.with_cpu(trial)
            if next(countdown) == 1:
                check(mount)
            return seconds

    return median(once)


@functools.cache
def ceiling(reader: readers.Reader, size: int, files: tuple[int, ...] = (0,),
            direct_io: bool = False) -> float:
    """Many rows rest on this figure, so it is never a single run."""
    def once() -> float:
        with mounts.ceiling(direct_io) as folder:
            paths = [folder / f"{size}.{number}" for number in files]
            return mounts.mount_at(folder).with_cpu(lambda mount: reader(paths))

    return median(once, max(3, REPEATS))


def mount_race(name: str, file: File, reader: readers.Reader, peer: Trial, target: float | None,
               *options: str, size: int = 0, suffix: str = ".raw",
               expected: Iterable[Array] | None = None) -> Race:
    """One file of a fresh mount against the peer. `size` is how much is read, if not all."""
    seconds = on_fresh_mounts(
        file.path, options, lambda mount: reader([mount.path / file.view(suffix)]),
        lambda mount: verify_file(mount.path / file.view(suffix), file, expected))
    return Race(name, size or file.volume.size, seconds, peer(), target,
                ceiling(reader, file.volume.size, direct_io="direct_io" in options))


@functools.cache
def verify_cat(file: File) -> None:
    with subprocess.Popen([PZFS, "cat", *mounts.options_for(), file.path / file.view()],
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        verify(process.stdout, file.volume.array(), file.tolerance)


def cat(file: File, *options: str, repeats: int = REPEATS) -> float:
    path = file.path / file.view()
    verify_cat(file)
    return median(lambda: command(PZFS, "cat", *mounts.options_for(*options), path), repeats)
