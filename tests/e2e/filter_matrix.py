"""Writes datasets with unusual filter pipelines to a folder, and lists in its expected.tsv those
that h5py reads back rightly. It needs hdf5plugin, and the h5repack beside this Python."""

import hashlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from h5py import h5d, h5p, h5s, h5t, h5z

SHAPE = (30, 50)


def plugin(options):
    return lambda properties, dtype: properties.set_filter(
        options["compression"], h5z.FLAG_OPTIONAL, options["compression_opts"])


FILTERS = {
    "gzip": lambda properties, dtype: properties.set_deflate(4),
    "shuffle": lambda properties, dtype: properties.set_shuffle(),
    "fletcher32": lambda properties, dtype: properties.set_fletcher32(),
    "szip": lambda properties, dtype: properties.set_szip(h5z.SZIP_NN_OPTION_MASK, 8),
    "scaleoffset": lambda properties, dtype: properties.set_scaleoffset(
        h5z.SO_FLOAT_DSCALE if dtype.kind == "f" else h5z.SO_INT, 0),
    "nbit": lambda properties, dtype: properties.set_filter(h5z.FILTER_NBIT),
    "lzf": lambda properties, dtype: properties.set_filter(h5z.FILTER_LZF, h5z.FLAG_OPTIONAL),
    "lz4": plugin(hdf5plugin.LZ4()),
    "zstd": plugin(hdf5plugin.Zstd()),
    "bzip2": plugin(hdf5plugin.BZip2()),
    "blosc": plugin(hdf5plugin.Blosc()),
    "blosc2": plugin(hdf5plugin.Blosc2()),
    "bitshuffle": plugin(hdf5plugin.Bitshuffle(cname="none")),
    "bitshuffle-lz4": plugin(hdf5plugin.Bitshuffle()),
    "bitshuffle-zstd": plugin(hdf5plugin.Bitshuffle(nelems=64, cname="zstd")),
    "zfp": plugin(hdf5plugin.Zfp(reversible=True)),
}


def sample(dtype):
    noise = np.random.default_rng(1).integers(0, 3, SHAPE)
    return (np.arange(noise.size).reshape(SHAPE) // 7 % 200 + noise).astype(dtype)


def succeeds(function):
    """Runs it in a child, because some of these pipelines crash libhdf5 or a plugin."""
    if (child := os.fork()) == 0:
        os.close(2)
        try:
            os._exit(function() is False)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def write(path, data, properties, chunks):
    properties.set_chunk(chunks)
    with h5py.File(path, "w") as file:
        kind, space = h5t.py_create(data.dtype), h5s.create_simple(SHAPE)
        h5py.Dataset(h5d.create(file.id, b"data", kind, space, properties))[...] = data


def write_new(path, data, names):
    properties = h5p.create(h5p.DATASET_CREATE)
    for name in names:
        FILTERS[name](properties, data.dtype)
    write(path, data, properties, (13, 25))


def write_copy(path, data, original, chunks):
    with h5py.File(original) as file:
        write(path, data, file["data"].id.get_create_plist(), chunks)


def repack(path, original, chunks):
    layout = "CHUNK={}x{}".format(*chunks)
    command = [Path(sys.prefix, "bin/h5repack"), "-l", layout, original, path]
    subprocess.run(command, env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}, check=True)


def main(folder):
    rows = ["file\tdataset\tdtype\tshape\tbytes\tsha256\tnote"]

    def add(name, data, writer):
        path = folder / f"{name}-{data.dtype.name}.h5"
        if succeeds(lambda: writer(path)) and succeeds(
                lambda: np.array_equal(h5py.File(path)["data"][...], data)):
            raw = data.astype(data.dtype.newbyteorder("<")).tobytes()
            rows.append(f"{path.name}\t/data\t{data.dtype.name}\t30x50\t{len(raw)}\t"
                        f"{hashlib.sha256(raw).hexdigest()}\t")
        return path

    for name, data in itertools.product(FILTERS, map(sample, ["<u2", "<f4"])):
        original = add(name, data, lambda path: write_new(path, data, [name]))
        for chunks in (7, 11), SHAPE:
            add(f"{name}-repacked-{chunks[0]}", data, lambda path: repack(path, original, chunks))
        add(f"{name}-copied", data, lambda path: write_copy(path, data, original, (7, 11)))
    for names in itertools.product(FILTERS, ["szip", "scaleoffset"]):
        for data in map(sample, ["<u2", ">i4", "<f8"]):
            add("+".join(names), data, lambda path: write_new(path, data, names))
    (folder / "expected.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
