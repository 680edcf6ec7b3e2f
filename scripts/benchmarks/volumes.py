"""The uncompressed volumes from which every file is made, and against which it is verified."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np
import numpy.typing as npt

from .settings import CORPUS, FOLDER, SIDE

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
TILE = 127


def samples() -> list[Array]:
    """Three real volumes, or noisy phantoms where the corpus is absent."""
    shape = (TILE,) * 3
    real = [np.fromfile(path, "<u2").reshape(shape) for path in sorted(CORPUS.glob("raw/*.u2"))]
    if real:
        return real
    rng = np.random.default_rng(1)
    z, y, x = np.indices(shape, sparse=True)
    return [rng.poisson(2000 + 900 * np.sin(x / k) * np.cos(y / 17) + 600 * (z % 50 < k))
            .astype("<u2") for k in (9, 14, 23)]


def tiled(shape: Shape) -> Iterator[Array]:
    """Layers of turned and mirrored samples. No tile repeats within a frame of up to 1524^2."""
    tiles = [sample.transpose(order)[::z, ::y, ::x]
             for sample in samples() for order in itertools.permutations(range(3))
             for z, y, x in itertools.product((1, -1), repeat=3)]
    rng = np.random.default_rng(1)
    for start in range(0, shape[0], TILE):
        layer = np.empty((min(TILE, shape[0] - start), *shape[1:]), "<u2")
        corners = itertools.product(range(0, shape[1], TILE), range(0, shape[2], TILE))
        for (y, x), pick in zip(corners, itertools.cycle(rng.permutation(len(tiles)))):
            place = layer[:, y:y + TILE, x:x + TILE]
            place[...] = tiles[pick][tuple(map(slice, place.shape))]
        yield layer


def seismic(shape: Shape) -> Iterator[Array]:
    """Inlines of band-limited reflections from folded strata, with a little noise."""
    rng = np.random.default_rng(1)
    t = np.linspace(-3, 3, 25)
    trace = np.convolve(rng.laplace(size=shape[2] + 200), (1 - 2 * t**2) * np.exp(-t**2), "same")
    crossline, time = np.indices(shape[1:], sparse=True)
    for inline in range(shape[0]):
        depth = time + 100 + 40 * np.sin(inline / 70) * np.cos(crossline / 90)
        yield np.interp(depth, np.arange(len(trace)), trace) + rng.normal(0, 0.02, shape[1:])


@dataclass(frozen=True)
class Volume:
    name: str
    shape: Shape
    dtype: str = "uint16"
    layers: Callable[[Shape], Iterator[Array]] = tiled

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.raw"

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def frame_size(self) -> int:
        return self.size // self.shape[0]

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            for layer in self.layers(self.shape):
                layer.astype(self.dtype).tofile(file)

    def array(self) -> Array:
        return np.memmap(self.path, self.dtype, "r", shape=self.shape)


MAIN = Volume("main", (256, SIDE, SIDE))
DOUBLE = Volume("double", (512, SIDE, SIDE))
SMALL = Volume("small", (64, SIDE, SIDE))
TINY = Volume("tiny", (64, SIDE // 2, SIDE // 2))
FLOAT = Volume("float", (128, SIDE, SIDE), "float32")
SMALL_FLOAT = Volume("small-float", (64, SIDE // 2, SIDE), "float32")
SEISMIC = Volume("seismic", (512, SIDE // 2, SIDE // 2), "float32", seismic)
