"""Listing and checking."""

import statistics
import subprocess
from functools import partial
from typing import Iterator, Sequence

from .. import mounts, peer
from ..files import FILES, File
from ..mounts import Mount
from ..results import Bound, Race, Row
from ..settings import PZFS
from ..timing import command, median, timed
from ..trials import Case, WrongBytes, on_fresh_mounts
from .whole import h5py_seconds


def listing(name: str, file: File, folder: str, *words: str) -> list[Row]:
    def check(mount: Mount) -> None:
        found = subprocess.check_output(["find", mount.path, "-name", "d*x.raw", "-size", "64c"])
        if len(found.splitlines()) != file.options["files"] * file.options["datasets"]:
            raise WrongBytes("datasets are missing from the listing")

    def ceiling() -> float:
        kind = "datasets" if folder else "files"
        with mounts.ceiling(False) as top:
            return command(words[0], top / f"{kind}-{file.options[kind]}", *words[1:])

    seconds = on_fresh_mounts(
        file.path, (), lambda mount: command(words[0], mount.path / folder, *words[1:]), check)
    return [Race(name, 0, seconds, median(partial(peer.walk, list(file.path.iterdir()))), 2,
                 median(ceiling))]


def files_opened_by_ls(file: File) -> list[Row]:
    def count(mount: Mount) -> float:
        command("ls", "-l", mount.path)
        return mount.stat("hdf5_opens")

    return [Bound("opened in HDF5 by `ls -l` of the folder", "files",
                  on_fresh_mounts(file.path, (), count), 0)]


def pzfs_ls(name: str, file: File) -> list[Row]:
    return [Race(name, 0, median(partial(command, PZFS, "ls", file.path)),
                 median(partial(command, "h5ls", "-r", *file.path.iterdir())), None)]


def pzfs_check(name: str, file: File) -> list[Row]:
    return [Race(name, file.volume.size, median(partial(command, PZFS, "check", file.source)),
                 h5py_seconds(file), None)]


def nine_values(name: str, file: File) -> list[Row]:
    """A job so small that it times only the start."""
    ours = (PZFS, "cat", file.path / file.view("@0,:3,:3.raw"))
    theirs = ("h5dump", "-d", file.dataset, "-s", "0,0,0", "-c", "1,3,3", file.source)
    if subprocess.check_output(ours) != file.volume.array()[0, :3, :3].tobytes():
        raise WrongBytes("the nine values differ")

    # Not command(), whose timeout(1) would add the same millisecond to both.
    def once(words: Sequence[object]) -> float:
        line = list(map(str, words))
        return timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))

    pairs = [(once(ours), once(theirs)) for _ in range(100)]
    pzfs, h5dump = map(statistics.median, zip(*pairs))
    return [Race(name, 0, pzfs, h5dump, 1 / 1.3)]


def metadata() -> Iterator[Case]:
    """`find` and `ls -l`, which both take every file's size, against an h5py walk that reads each
    shape. `pzfs ls` is against `h5ls -r`, and `pzfs check` against a full read in h5py.
    `pzfs cat` of nine values is against `h5dump`, by the medians of 100 turns each."""
    files, group = FILES["many-files"], FILES["many-datasets"]
    in_files = f"{files.options['files']:,} files"
    in_group = f"{group.options['datasets']:,} datasets"
    name = f"find, {in_files}"
    yield Case(name, [files], partial(listing, name, files, "", "find", "-printf", "%s\n"))
    name = f"ls -l, {in_group}"
    yield Case(name, [group], partial(listing, name, group, "scan0.h5/entry", "ls", "-l"))
    yield Case("ls of a folder", [files], partial(files_opened_by_ls, files))
    for name, file in ((f"pzfs ls, {in_files}", files), (f"pzfs ls, {in_group}", group)):
        yield Case(name, [file], partial(pzfs_ls, name, file))
    name, file = "pzfs cat, nine values", FILES["gzip.small-chunks"]
    yield Case(name, [file], partial(nine_values, name, file))
    for codec in ("gzip.frames", "zstd.cubes"):
        name = f"pzfs check, {codec}"
        yield Case(name, [FILES[codec]], partial(pzfs_check, name, FILES[codec]))
