"""The compressed files. Each is written once, into a folder of its own, and kept."""

import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterable, Union

import h5py
import hdf5plugin
import numpy as np

from .settings import CORES, FOLDER, PZFS, SIDE, SYSTEM_PYTHON, scaled
from .volumes import (DOUBLE, FLOAT, MAIN, SEISMIC, SMALL, SMALL_FLOAT, TINY, Shape, Volume,
                      seismic)

PARTS = 8
SPARSE_BYTES = 10**13


@dataclass(frozen=True, eq=False)
class File:
    name: str
    volume: Volume
    chunks: Shape
    writer: Callable[["File", Path], None]
    options: dict[str, Any] = field(default_factory=dict)
    tolerance: dict[str, float] = field(default_factory=dict)  # for numpy.allclose, if lossy
    dataset: str = "data"
    extension: str = "h5"

    @property
    def path(self) -> Path:
        return FOLDER / self.name

    @property
    def source(self) -> Path:
        return self.path / f"volume.{self.extension}"

    def view(self, suffix: str = ".raw") -> str:
        """Its path below a mount of its folder."""
        return f"{self.source.name}/{self.dataset}{suffix}"

    def write(self, folder: Path) -> None:
        folder.mkdir()
        self.writer(self, folder / self.source.name)


def store(group: h5py.Group, name: str, file: File, start: int, stop: int) -> None:
    data = file.volume.array()[start:stop]
    options = {"dtype": data.dtype, "chunks": file.chunks, **file.options}
    dataset = group.create_dataset(name, data.shape, **options)
    for z in range(0, len(data), file.chunks[0]):
        dataset[z:z + file.chunks[0]] = data[z:z + file.chunks[0]]


def with_h5py(file: File, path: Path) -> None:
    with h5py.File(path, "w") as out:
        store(out, "data", file, 0, file.volume.shape[0])


def with_nbit(file: File, path: Path) -> None:
    data = file.volume.array()
    stored = h5py.h5t.STD_U32LE.copy()
    stored.set_precision(17)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(file.chunks)
    creation.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(path, "w") as out:
        space = h5py.h5s.create_simple(data.shape)
        h5py.Dataset(h5py.h5d.create(out.id, b"data", stored, space, creation))[...] = data


def commas(shape: Shape) -> str:
    return ",".join(map(str, shape))


def with_pytables(file: File, path: Path) -> None:
    subprocess.run([SYSTEM_PYTHON, "-m", "benchmarks.lzo", "write", str(path),
                    str(file.volume.path), commas(file.volume.shape), commas(file.chunks)],
                   check=True)


def with_pack(file: File, path: Path) -> None:
    chunks = ["--chunks", commas(file.chunks)] if file.extension == "h5" else []
    subprocess.run([PZFS, "pack", file.volume.path, path, "--shape", commas(file.volume.shape),
                    "--dtype", file.volume.dtype, *chunks, *file.options["pack"]], check=True)


def as_series(file: File, path: Path) -> None:
    """A detector's master file: links to the parts, and a virtual dataset over them."""
    shape = file.volume.shape
    step = shape[0] // PARTS
    layout = h5py.VirtualLayout(shape, file.volume.dtype)
    with h5py.File(path, "w") as master:
        for part in range(PARTS):
            name, start = f"part{part}.h5", part * step
            with h5py.File(path.with_name(name), "w") as out:
                store(out, "data", file, start, start + step)
            master[f"data_{part + 1:06}"] = h5py.ExternalLink(name, "data")
            layout[start:start + step] = h5py.VirtualSource(name, "data", (step, *shape[1:]))
        master.create_virtual_dataset("data", layout)


def ten_times(file: File, path: Path) -> None:
    depth = file.volume.shape[0]
    with h5py.File(path, "w") as out:
        store(out, "data", file, 0, depth)
        larger = out.create_dataset_like("larger", out["data"],
                                         shape=(10 * depth, *file.chunks[1:]), **file.options)
        for z in range(10 * depth):
            _, chunk = out["data"].id.read_direct_chunk((z % depth, 0, 0))
            larger.id.write_direct_chunk((z, 0, 0), chunk)


def as_sparse(file: File, path: Path) -> None:
    """Ten terabytes, of which only the end is written."""
    shape = (SPARSE_BYTES // file.volume.frame_size, *file.volume.shape[1:])
    with h5py.File(path, "w") as out:
        dataset = out.create_dataset("data", shape, "<u2", chunks=file.chunks, **file.options)
        dataset[-file.volume.shape[0]:] = file.volume.array()


def as_many(file: File, path: Path) -> None:
    for number in range(file.options["files"]):
        with h5py.File(path.with_name(f"scan{number}.h5"), "w") as out:
            for index in range(file.options["datasets"]):
                out[f"entry/d{index}x"] = np.full((4, 8), index, "<u2")


def as_numbered(file: File, path: Path) -> None:
    """Groups of numbered 8x8 images, each holding its own number."""
    space = h5py.h5s.create_simple((8, 8))
    with h5py.File(path, "w") as out:
        for group in map(out.create_group, file.options["groups"]):
            for index in range(file.options["datasets"]):
                dataset = h5py.h5d.create(group.id, b"%06d" % index, h5py.h5t.STD_U16LE, space)
                dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.full((8, 8), index % 65536, "<u2"))


def as_long_run(file: File, path: Path) -> None:
    """A detector's master file, with a link to each of many small files."""
    first = path.with_name("part0.h5")
    with h5py.File(first, "w") as out:
        out.create_dataset("data", data=np.ones((4, 64, 64), "<u2"), chunks=(1, 64, 64),
                           compression="gzip")
    with h5py.File(path, "w") as master:
        for index in range(file.options["parts"]):
            if index:
                shutil.copy(first, path.with_name(f"part{index}.h5"))
            master[f"data_{index + 1:06}"] = h5py.ExternalLink(f"part{index}.h5", "data")


def frames(volume: Volume) -> Shape:
    return (1, *volume.shape[1:])


def cubes(volume: Volume) -> Shape:
    return (64, 64, 64)


LZ4 = dict(hdf5plugin.LZ4())
ZSTD = dict(hdf5plugin.Zstd())
ZFP = dict(hdf5plugin.Zfp(accuracy=1e-3))
BITSHUFFLE_LZ4 = dict(hdf5plugin.Bitshuffle(cname="lz4"))
PHOTONZIP = ("lc", "mans-p", "mans-r")
WIDE = Volume("small-uint32", TINY.shape, "uint32")

FILTERS: dict[str, tuple[Volume, Callable[[File, Path], None], dict[str, Any]]] = {
    "gzip": (MAIN, with_h5py, {"compression": "gzip"}),
    "shuffle+gzip": (MAIN, with_h5py, {"compression": "gzip", "shuffle": True}),
    "zstd": (MAIN, with_h5py, ZSTD),
    "shuffle+zstd": (MAIN, with_h5py, {**ZSTD, "shuffle": True}),
    "lz4": (MAIN, with_h5py, LZ4),
    "bitshuffle+lz4": (MAIN, with_h5py, BITSHUFFLE_LZ4),
    "bitshuffle+zstd": (MAIN, with_h5py, dict(hdf5plugin.Bitshuffle(cname="zstd"))),
    "blosc-lz4": (MAIN, with_h5py, dict(hdf5plugin.Blosc("lz4"))),
    "blosc-zstd": (MAIN, with_h5py, dict(hdf5plugin.Blosc("zstd", 2))),
    "blosc2": (MAIN, with_h5py, dict(hdf5plugin.Blosc2("lz4"))),
    "lzf": (MAIN, with_h5py, {"compression": "lzf", "shuffle": True}),
    "lzo": (MAIN, with_pytables, {}),
    "fletcher32": (MAIN, with_h5py, {"fletcher32": True}),
    "bzip2": (TINY, with_h5py, dict(hdf5plugin.BZip2())),
    "zfp": (SMALL_FLOAT, with_h5py, ZFP),
    "szip": (SMALL, with_h5py, {"compression": "szip"}),
    "nbit": (WIDE, with_nbit, {}),
    "scaleoffset": (SMALL, with_h5py, {"scaleoffset": 0}),
    **{codec: (MAIN, with_pack, {"pack": ["--codec", codec]}) for codec in PHOTONZIP},
    "pfpl": (FLOAT, with_pack, {"pack": ["--codec", "pfpl", "--error-bound", "1e-3"]}),
}
TOLERANCES = {"zfp": {"rtol": 0.0, "atol": 1e-3}, "pfpl": {"rtol": 1.001e-3, "atol": 0.0}}
FILTER_FILES = [File(f"{name}.{grid.__name__}", volume, grid(volume), writer, options,
                     TOLERANCES.get(name, {}))
                for name, (volume, writer, options) in FILTERS.items() for grid in (frames, cubes)]

FILES = {file.name: file for file in [
    *FILTER_FILES,
    File("uncompressed.frames", MAIN, frames(MAIN), with_h5py),
    File("uncompressed.cubes", MAIN, cubes(MAIN), with_h5py),
    File("contiguous", MAIN, frames(MAIN), with_h5py, {"chunks": None}),
    File("big-endian", MAIN, frames(MAIN), with_h5py, {**ZSTD, "dtype": ">u2"}),
    File("virtual", MAIN, frames(MAIN), as_series, ZSTD),
    File("stack", MAIN, frames(MAIN), as_series, BITSHUFFLE_LZ4, dataset="data_stack"),
    File("4KiB-chunks", DOUBLE, (1, 16, 128), with_h5py, ZSTD),
    File("gzip.small-chunks", TINY, (1, 64, 64), with_h5py, {"compression": "gzip"}),
    File("small.frames", SMALL, frames(SMALL), with_h5py, ZSTD),
    File("small.cubes", SMALL, cubes(SMALL), with_h5py, ZSTD),
    *(File(f"{volume.name}.frames", volume, frames(volume), with_h5py, ZSTD)
      for volume in (FLOAT, Volume("half", FLOAT.shape),
                     Volume("complex", SMALL.shape, "complex64"),
                     Volume("table", (1, 2 * SIDE, SIDE), "float32", seismic))),
    File("ten-times", SMALL, frames(SMALL), ten_times, ZSTD),
    File("sparse", SMALL, frames(SMALL), as_sparse, ZSTD),
    File("many-files", TINY, (), as_many, {"files": scaled(2000), "datasets": 1}),
    File("many-datasets", TINY, (), as_many, {"files": 1, "datasets": scaled(36000)}),
    *(File(f"numbered-{count}", TINY, (), as_numbered,
           {"groups": ["images"], "datasets": scaled(count)}) for count in (2000, 20000, 200000)),
    File("three-groups", TINY, (), as_numbered,
         {"groups": ["images", "labels", "masks"], "datasets": scaled(30000)}),
    File("long-run", TINY, (), as_long_run, {"parts": scaled(7000)}),
    *(File(f"seismic.{name}", SEISMIC, cubes(SEISMIC), with_h5py, options, TOLERANCES.get(name, {}))
      for name, options in (("lz4", LZ4), ("zstd", ZSTD), ("zfp", ZFP))),
    *(File(f"{codec}{delta}.pzc", DOUBLE if not delta else MAIN, (), with_pack,
           {"pack": ["--codec", codec, *(["--delta"] if delta else [])]}, extension="pzc")
      for codec in PHOTONZIP for delta in ("", "+delta")),
]}


def build(item: Union[File, Volume]) -> None:
    print(f"writing {item.path}", file=sys.stderr, flush=True)
    unfinished = item.path.with_name(item.path.name + ".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    item.write(unfinished)
    unfinished.rename(item.path)


def generate(files: Iterable[File]) -> None:
    """Writes those that are missing, in other processes: this one must stay safe to fork."""
    wanted = {file.name: file for file in files}.values()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        list(pool.map(build, {file.volume for file in wanted if not file.volume.path.exists()}))
        list(pool.map(build, [file for file in wanted if not file.path.exists()]))
