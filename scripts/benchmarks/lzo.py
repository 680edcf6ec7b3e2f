"""Only Debian's PyTables has the lzo filter, so this runs under the system's Python.

    write FILE RAW SHAPE CHUNKS
    read FILE PROCESSES           prints the seconds taken
"""

import sys
from functools import partial

import numpy as np
import tables

from . import slabs
from .timing import Work, in_processes


def write(path: str, raw: str, *shapes: str) -> None:
    shape, chunks = (tuple(map(int, text.split(","))) for text in shapes)
    with tables.open_file(path, "w") as out:
        out.create_carray("/", "data", obj=np.fromfile(raw, "<u2").reshape(shape),
                          chunkshape=chunks, filters=tables.Filters(1, "lzo"))


def prepare(path: str, part: int, parts: int) -> Work:
    data = tables.open_file(path).root.data
    boxes = slabs.share(data.shape, data.chunkshape, part, parts)
    buffer = slabs.buffer_for(boxes, data.shape[2], "<u2")

    def read() -> None:
        for layer, rows in boxes:
            if buffer.shape[1] == data.shape[1]:
                data.read(layer.start, layer.stop, out=buffer)
            else:
                data[layer, rows]
    return read


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(*sys.argv[2:])
    else:
        count = int(sys.argv[3])
        print(in_processes([partial(prepare, sys.argv[2], part, count) for part in range(count)]))
