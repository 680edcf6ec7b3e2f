"""Listing and checking."""

import os
import random
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from .. import mounts, peer
from ..files import FILES, File
from ..mounts import Mount
from ..results import Bound, Race, Row
from ..settings import MIB, PZFS, scaled
from ..timing import command, median, timed
from ..trials import Case, WrongBytes, on_fresh_mounts
from .whole import h5py_seconds


def listing(name: str, file: File, folder: str, target: float, *words: str) -> list[Row]:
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
    return [Race(name, 0, seconds, median(partial(peer.walk, list(file.path.iterdir()))),
                 target, median(ceiling))]


def files_opened_by_ls(file: File) -> list[Row]:
    def count(mount: Mount) -> float:
        command("ls", "-l", mount.path)
        return mount.stat("hdf5_opens")

    return [Bound("opened in HDF5 by `ls -l` of the folder", "files",
                  on_fresh_mounts(file.path, (), count), 0)]


def read(path: str | Path, offset: int = 0, length: int = 128) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)


def opening(name: str, file: File, source: Path, datasets: Sequence[tuple[str, int]],
            target: float | None) -> list[Row]:
    """Each of `datasets` is a name, and the number that it holds."""
    def trial(mount: Mount) -> float:
        paths = [f"{mount.path}/{source.name}/{dataset}.raw" for dataset, _ in datasets]
        found: list[bytes] = []
        seconds = timed(lambda: found.extend(map(read, paths)))
        if any(data[:2] != (number % 65536).to_bytes(2, "little")
               for data, (_, number) in zip(found, datasets)):
            raise WrongBytes("a dataset does not hold its own number")
        return seconds

    def ceiling() -> float:
        with mounts.ceiling(False) as top:
            return timed(lambda: [read(f"{top}/64.{index}") for index in range(len(datasets))])

    peer_trial = partial(peer.by_name, source, [dataset for dataset, _ in datasets])
    return [Race(name, 0, on_fresh_mounts(file.path, (), trial), median(peer_trial), target,
                 median(ceiling))]


def numbered(name: str, file: File) -> list[Row]:
    """Names only, with the memory that stays behind."""
    held = []

    def trial(mount: Mount) -> float:
        return timed(lambda: os.listdir(mount.path / file.source.name / "images"))

    def check(mount: Mount) -> None:
        held.append(mount.memory() / MIB)
        names = os.listdir(mount.path / file.source.name / "images")
        if sum(name.endswith(".json") for name in names) != file.options["datasets"] + 1:
            raise WrongBytes("the listing lacks datasets, or their stack")

    seconds = on_fresh_mounts(file.path, ["cache_size=64M"], trial, check)
    return [Race(name, 0, seconds, median(partial(peer.shapes, file.source, "images")), 1),
            Bound(f"{name}: memory with cache_size=64M", "MiB", held[0], 128)]


def numbered_sizes(name: str, file: File) -> list[Row]:
    seconds = on_fresh_mounts(file.path, (), lambda mount: command(
        "find", mount.path / file.source.name / "images", "-printf", "%s\n"))
    return [Race(name, 0, seconds, median(partial(peer.shapes, file.source, "images")), None)]


def long_run(name: str, file: File) -> list[Row]:
    """ImageJ opens the file again for each slice. Then the last part goes and comes back."""
    last = file.path / f"part{file.options['parts'] - 1}.h5"
    aside = last.with_suffix(".aside")
    with mounts.pzfs(file.path) as mount:
        stack = mount.path / file.source.name / "data_stack.raw"
        first = timed(lambda: read(stack))
        again = []
        for frame in range(100):
            again.append(timed(partial(read, stack, frame * 8192, 8192)))
            time.sleep(0.02)
        opened, failures = mount.stat("datasets_opened"), 0
        for source, target in (last, aside), (aside, last):
            source.rename(target)
            for _ in range(50):
                time.sleep(0.02)
                try:
                    read(stack)
                except OSError:
                    failures += 1
        opened = mount.stat("datasets_opened") - opened
    return [Bound(f"{name}: first open", "ms", first * 1e3, None),
            Bound(f"{name}: median reopen", "ms", statistics.median(again) * 1e3, 10),
            Bound(f"{name}: slowest of 100 reopens", "ms", max(again) * 1e3, None),
            Bound(f"{name}: opens that fail while a part arrives", "opens", failures, 0),
            Bound(f"{name}: parts opened when one arrives", "parts", opened, 1)]


def pzfs_ls(name: str, file: File, target: float | None) -> list[Row]:
    return [Race(name, 0, median(partial(command, PZFS, "ls", file.path)),
                 median(partial(command, "h5ls", "-r", *file.path.iterdir())), target)]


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
    pzfs, h5dump = (statistics.median(pair[side] for pair in pairs) for side in (0, 1))
    return [Race(name, 0, pzfs, h5dump, 1 / 1.3)]


def metadata() -> Iterator[Case]:
    """`find` and `ls -l`, which both take every file's size, and a listing of names, against an
    h5py walk that reads each shape. Small datasets are read on a fresh mount, against h5py with the
    file open. `pzfs ls` is against `h5ls -r`, and `pzfs check` against a full read in h5py."""
    files, group = FILES["many-files"], FILES["many-datasets"]
    in_files = f"{files.options['files']:,} files"
    in_group = f"{group.options['datasets']:,} datasets"
    for name, file, folder, target, words in (
            (f"find, {in_files}", files, "", 0.7, ("find", "-printf", "%s\n")),
            (f"find, {in_group}", group, "scan0.h5/entry", 1, ("find", "-printf", "%s\n")),
            (f"ls -l, {in_group}", group, "scan0.h5/entry", 1, ("ls", "-l"))):
        yield Case(name, [file], partial(listing, name, file, folder, target, *words))
    yield Case("ls of a folder", [files], partial(files_opened_by_ls, files))
    for file, among, goal in (files, in_files, None), (group, in_group, 1):
        name = f"pzfs ls, {among}"
        yield Case(name, [file], partial(pzfs_ls, name, file, goal))

    chosen = random.Random(1).sample(range(group.options["datasets"]), scaled(2000))
    name = f"{len(chosen):,} at random of {in_group}"
    yield Case(name, [group], partial(opening, name, group, group.path / "scan0.h5",
                                      [(f"entry/d{index}x", index) for index in chosen], 0.5))
    for key in "numbered-2000", "numbered-20000", "numbered-200000", "three-groups":
        file = FILES[key]
        count, groups = file.options["datasets"], file.options["groups"]
        chosen = random.Random(2).sample(range(count), scaled(2000) // len(groups))
        name = f"{len(chosen) * len(groups):,} at random of {len(groups)} x {count:,} numbered"
        in_turn = [(f"{each}/{index:06}", index) for index in chosen for each in groups]
        yield Case(name, [file], partial(opening, name, file, file.source, in_turn, None))
        if len(groups) == 1:
            name = f"names of {count:,} numbered"
            yield Case(name, [file], partial(numbered, name, file))
            name = f"find, {count:,} numbered"
            yield Case(name, [file], partial(numbered_sizes, name, file))
            name = f"pzfs ls, {count:,} numbered"
            yield Case(name, [file], partial(pzfs_ls, name, file, None))
    name = f"stack of {FILES['long-run'].options['parts']:,} files"
    yield Case(name, [FILES["long-run"]], partial(long_run, name, FILES["long-run"]))
    for codec in ("gzip.frames", "zstd.cubes"):
        name = f"pzfs check, {codec}"
        yield Case(name, [FILES[codec]], partial(pzfs_check, name, FILES[codec]))
