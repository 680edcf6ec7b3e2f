"""How a peer reads a whole volume: one layer of chunks at a time, into a reused buffer."""

import numpy as np

from .volumes import Array, Shape


def share(shape: Shape, chunks: Shape, part: int, parts: int) -> list[tuple[slice, slice]]:
    """One process's boxes: whole layers, or rows of chunks if there are too few layers."""
    layers = [slice(z, z + chunks[0]) for z in range(0, shape[0], chunks[0])]
    if len(layers) >= parts:
        mine = layers[len(layers) * part // parts:len(layers) * (part + 1) // parts]
        return [(layer, slice(0, shape[1])) for layer in mine]
    rows = [slice(y, y + chunks[1]) for y in range(0, shape[1], chunks[1])]
    return [(layer, row) for layer in layers for row in rows][part::parts]


def buffer_for(boxes: list[tuple[slice, slice]], width: int, dtype: str) -> Array:
    """Its pages are touched already, so the peer does not pay for them."""
    return np.ones([s.stop - s.start for s in boxes[0]] + [width] if boxes else 0, dtype)
