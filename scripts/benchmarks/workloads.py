"""Workloads drawn from a seed: a dataset, a view of it, a cache, and readers that share the view.

The benchmark times them, and tests/e2e/workloads.bats holds them to the bound on decoding.
"""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

import h5py
import numpy as np
import numpy.typing as npt

KIB, MIB = 1 << 10, 1 << 20
PARTS = 4
CHUNKS_MAX = 40_000
SLICES_MAX = 1024

Array = npt.NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Read:
    """A range of a file, which is named by what follows the dataset's name."""

    suffix: str
    offset: int
    length: int


@dataclass(frozen=True)
class Workload:
    seed: int
    shape: Shape
    chunks: Shape
    dtype: str
    layout: str  # plain, stack or interleaved
    steps: Shape
    order: Shape
    style: str  # ranges, frames or selections
    backwards: bool
    readers: int
    cache: int

    @property
    def dataset(self) -> str:
        return "data_stack" if self.layout == "stack" else "data"

    @property
    def view_shape(self) -> Shape:
        return tuple(-(-self.shape[axis] // self.steps[axis]) for axis in self.order)

    @property
    def plane_bytes(self) -> int:
        return math.prod(self.view_shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * np.dtype(self.dtype).itemsize

    @property
    def touched_bytes(self) -> int:
        """Of the chunks under the view. The first axis has a step only in a plain layout."""
        parts = 1 if self.layout == "plain" else PARTS
        lengths = (self.shape[0] // parts, *self.shape[1:])
        return parts * self.chunk_bytes * math.prod(
            len({index // chunk for index in range(0, length, step)})
            for length, chunk, step in zip(lengths, self.chunks, self.steps))

    @property
    def bound(self) -> int:
        """The most that one pass may decode."""
        volume = self.touched_bytes
        if volume <= self.cache / 2:
            return 2 * volume
        return 2 * self.readers * math.ceil(volume / self.cache + 1 / 4) * volume

    @property
    def selection(self) -> str:
        slices = ",".join(f"::{step}" if step > 1 else ":" for step in self.steps)
        axes = ",".join(map(str, self.order))
        return (f"@{slices}" * (max(self.steps) > 1)
                + f"@axes={axes}" * (self.order != tuple(sorted(self.order))))

    def __str__(self) -> str:
        shape, chunks = ("x".join(map(str, sizes)) for sizes in (self.shape, self.chunks))
        return (f"{self.seed}: {self.layout} {shape} {self.dtype} in {chunks}, "
                f"`{self.dataset}{self.selection}` by {self.style}{' backwards' * self.backwards}, "
                f"{self.readers} reader{'s' * (self.readers > 1)}, cache {self.cache // MIB}M")

    def values(self) -> Array:
        noise = np.random.default_rng(self.seed).poisson(20, 1_000_003).astype(self.dtype)
        return np.resize(noise, self.shape)

    def view_of(self, values: Array) -> Array:
        return values[tuple(slice(None, None, step) for step in self.steps)].transpose(self.order)

    def write(self, path: Path, **compression: Any) -> None:
        values = self.values()
        with h5py.File(path, "w") as file:
            if self.layout == "plain":
                file.create_dataset("data", data=values, chunks=self.chunks, **compression)
                return
            layout = h5py.VirtualLayout(self.shape, self.dtype)
            depth = self.shape[0] // PARTS
            for part in range(PARTS):
                rows = (np.s_[part::PARTS] if self.layout == "interleaved"
                        else np.s_[part * depth:(part + 1) * depth])
                layout[rows] = h5py.VirtualSource(file.create_dataset(
                    f"data_{part + 1:06}", data=values[rows], chunks=self.chunks, **compression))
            file.create_virtual_dataset("data", layout)

    def part(self, reader: int) -> range:
        """The planes of the view that a reader reads, in its order."""
        planes = self.view_shape[0]
        part = range(planes * reader // self.readers, planes * (reader + 1) // self.readers)
        return part[::-1] if self.backwards else part

    def reads(self, reader: int) -> Iterator[tuple[Read, int]]:
        """Each with where its bytes lie in the view."""
        part, plane = self.part(reader), self.plane_bytes
        if self.style == "selections":
            for index in part:
                yield Read(f"{self.selection}@{index}.raw", 0, plane), index * plane
            return
        start, end = min(part) * plane, (max(part) + 1) * plane
        frame = math.prod(self.view_shape[-2:]) * np.dtype(self.dtype).itemsize
        unit = frame if self.style == "frames" else MIB
        for offset in range(start, end, unit)[::-1 if self.backwards else 1]:
            if self.style == "frames":
                yield Read(f"{self.selection}.frames/{offset // unit:06}.tif", 4096, unit), offset
            else:
                yield Read(f"{self.selection}.raw", offset, min(unit, end - offset)), offset


def between(rng: random.Random, low: float, high: float) -> float:
    """Spread evenly over the orders of magnitude."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def attempt(rng: random.Random, seed: int, size: int) -> Workload | None:
    rank, dtype = rng.choice((2, 3, 3, 3, 4, 5)), rng.choice(("uint8", "uint16", "float32"))
    layout = rng.choice(("plain", "plain", "stack", "interleaved")) if rank > 2 else "plain"
    parts = 1 if layout == "plain" else PARTS
    side = (size / np.dtype(dtype).itemsize) ** (1 / rank)
    shape = [2 + int(between(rng, side / 4, side * 4)) for _ in range(rank)]
    shape[0] = -(-shape[0] // parts)
    chunks = [rng.choice((1, length, *[int(between(rng, 1, length))] * 2)) for length in shape]
    shape[0] *= parts
    steps = [rng.choice((2, 3)) if rng.random() < 0.15 and (axis or parts == 1) else 1
             for axis in range(rank)]
    order = rng.sample(range(rank), rank) if rng.random() < 0.7 else list(range(rank))
    total = math.prod(shape) * np.dtype(dtype).itemsize
    workload = Workload(
        seed, tuple(shape), tuple(chunks), dtype, layout, tuple(steps), tuple(order),
        rng.choice(("ranges", "ranges", "frames", "selections")), rng.random() < 0.25,
        rng.choice((1, 1, 1, 2, 4, 8, 16)), int(total * between(rng, 1 / 16, 4)) // MIB * MIB)
    view = workload.view_shape
    files = {"ranges": 1, "frames": math.prod(view[:-2]), "selections": view[0]}[workload.style]
    return workload if (
        size / 2 <= total <= size and workload.touched_bytes <= 2 * size
        and KIB <= workload.chunk_bytes <= workload.cache / 8
        and workload.touched_bytes <= CHUNKS_MAX * workload.chunk_bytes
        and workload.readers <= view[0] and files <= SLICES_MAX
        and (workload.style != "frames" or rank > 2)) else None


def draw(seed: int, size: int) -> Workload:
    """Its dataset has from half of `size` bytes to all of it."""
    rng = random.Random(seed)
    while not (workload := attempt(rng, seed, size)):
        continue
    return workload
