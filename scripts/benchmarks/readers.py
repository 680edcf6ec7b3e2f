"""Ways of reading raw files. Each takes the paths, so that pzfs and the ceiling get the same."""

import os
from functools import partial
from pathlib import Path
from typing import Callable, Iterable, Sequence

import numpy as np

from .settings import MIB
from .timing import Work, command, in_processes

Reader = Callable[[Sequence[Path]], float]
IMAGEJ_STEP = 8192


def dd(paths: Sequence[Path], block: str = "1M") -> float:
    return command("dd", f"if={paths[0]}", "of=/dev/null", f"bs={block}", "status=none")


def drain(paths: Iterable[Path]) -> Work:
    buffer = np.ones(MIB, "u1").data

    def read() -> None:
        for path in paths:
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
    return read


def in_turn(paths: Sequence[Path]) -> float:
    return in_processes([partial(drain, paths)])


def at_once(paths: Sequence[Path]) -> float:
    return in_processes([partial(drain, [path]) for path in paths])


def memmap(paths: Sequence[Path], frame_size: int) -> float:
    def prepare() -> Work:
        frame = np.ones(frame_size, "u1")

        def read() -> None:
            for mapped in np.memmap(paths[0], "u1", "r").reshape(-1, frame_size):
                frame[...] = mapped
        return read

    return in_processes([prepare])


def fromfile(paths: Sequence[Path]) -> float:
    return in_processes([lambda: lambda: np.fromfile(paths[0], "u1")])


def ranges(paths: Sequence[Path], offsets: Iterable[int], length: int) -> float:
    def prepare() -> Work:
        buffer = np.ones(length, "u1").data

        def read() -> None:
            with paths[0].open("rb", buffering=0) as file:
                for offset in offsets:
                    os.preadv(file.fileno(), [buffer], offset)
        return read

    return in_processes([prepare])


def like_imagej(paths: Sequence[Path], indices: Iterable[int], frame_size: int) -> float:
    """A virtual stack: for each slice, four stats, an open and reads of a 25th of the frame."""
    step = max(IMAGEJ_STEP, frame_size // 25 // IMAGEJ_STEP * IMAGEJ_STEP)

    def prepare() -> Work:
        buffer = np.ones(step, "u1").data

        def read() -> None:
            for index in indices:
                for _ in range(4):
                    paths[0].stat()
                with paths[0].open("rb", buffering=0) as file:
                    file.seek(index * frame_size)
                    for done in range(0, frame_size, step):
                        file.readinto(buffer[:frame_size - done])
        return read

    return in_processes([prepare])
