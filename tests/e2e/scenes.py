"""What the tests of a live mount share: sample volumes, waiting, and expected failures."""

import errno
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

SRC = Path(os.environ.get("SRC", "."))
MNT = Path(os.environ.get("MNT", "."))
SHAPE = (24, 100, 130)
FRESH_WITHIN = 2


def volume(seed=1, shape=SHAPE):
    """It compresses a little, and volumes of different seeds differ almost everywhere."""
    return np.random.default_rng(seed).integers(1000, 5000, shape, dtype="<u2")


def write(path, data, **options):
    options = {"chunks": (1, *data.shape[1:]), "compression": "gzip", **options}
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, **options)


def replace(path, data, **options):
    partial = path.with_name("partial.tmp")
    write(partial, data, **options)
    partial.replace(path)


def add_virtual(file, name, source_file, source_name="data", shape=SHAPE):
    layout = h5py.VirtualLayout(shape, "<u2")
    layout[...] = h5py.VirtualSource(str(source_file), source_name, shape)
    file.create_virtual_dataset(name, layout)


def spoil_chunk(path, index):
    with h5py.File(path) as file:
        chunk = file["data"].id.get_chunk_info(index)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(bytes(range(16)))


def stat(name):
    return json.loads((MNT / ".pzfs/stats").read_bytes())[name]


def errors():
    return (MNT / ".pzfs/errors").read_text()


def soon(condition, seconds=FRESH_WITHIN):
    """Fails if a try that began after the deadline finds it false, however slow the machine."""
    deadline = time.monotonic() + seconds
    while True:
        late = time.monotonic() > deadline
        try:
            if condition():
                return
        except OSError:
            if late:
                raise
        assert not late, f"still false after {seconds} s"
        time.sleep(0.05)


def holds(path, data):
    return lambda: (MNT / path).read_bytes() == data.tobytes()


@contextmanager
def fails(*numbers):
    try:
        yield
    except OSError as error:
        assert not numbers or error.errno in numbers, errno.errorcode[error.errno]
    else:
        raise AssertionError("it did not fail")


def refusal(stem):
    """The reason why a dataset, which must fail at open, does so."""
    with fails():
        open(MNT / f"{stem}.raw", "rb")
    return json.loads((MNT / f"{stem}.json").read_bytes())["error"]


def read_mapped(mapping, start, stop):
    """The kernel does the copying, so a page that cannot be had gives EFAULT and not SIGBUS."""
    with open(os.memfd_create("copy"), "r+b", buffering=0) as copy, memoryview(mapping) as view:
        while start < stop:
            with view[start:stop] as part:
                start += os.write(copy.fileno(), part)
        copy.seek(0)
        return copy.read()
