#!/usr/bin/python3
"""Reads, maps, lists and replaces files from many threads, and compares every byte."""

import argparse
import collections
import errno
import math
import mmap
import os
import random
import statistics
import subprocess
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import h5py
import numpy as np

import scenes
from foreground import MIB, PZFS, serving
from hdf5_files import MOODY, moody_chunk

CACHE = 4 * MIB
# A file goes through a cycle of editions: two replacements, and then a rest. So at most three are
# ever new enough to be shown, and for the last second of the rest only one is, with no errors.
EDITIONS = 8
SHAPE = (20, 96, 110)
# With this cache a delta file is cut into pieces of 256 KiB: 13 bands, and 6 bands of 2 columns.
MANY_SLICES, WIDE_SLICES = (156, 96, 110), (6, 300, 500)
VIEWS = {"": lambda a: a, "@::-1,3:90": lambda a: a[::-1, 3:90],
         "@axes=1,0,2": lambda a: a.transpose(1, 0, 2)}
# The promise, and a second for a reply that a busy machine delivers late.
STALE_FOR = scenes.FRESH_WITHIN + 1
REST = STALE_FOR + 1
PATIENCE = 120


def with_h5py(**options):
    return lambda path, data: scenes.write(path, data, **options)


def with_plugin(path, data):
    """pzfs lacks this filter, so only a worker can decode the file."""
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("data", data.shape, data.dtype, chunks=(1, *data.shape[1:]),
                                      compression=MOODY, allow_unknown_filter=True)
        for index, frame in enumerate(data):
            dataset.id.write_direct_chunk((index, 0, 0), moody_chunk("w", frame.tobytes()))


def with_pack(*options):
    def write(path, data):
        subprocess.run([PZFS, "pack", "-", path, "--force", "--dtype", "uint16", "--shape",
                        ",".join(map(str, data.shape)), *options], input=data.tobytes(), check=True)
    return write


class Slot:
    """A source file that goes through a cycle of editions, and a dataset that shows it."""

    def __init__(self, folder, name, writer, how="rename", shape=SHAPE, shown_as=None, before=None):
        self.path, self.how = folder / name, how
        self.stem = shown_as or f"{name}/data"
        self.stored, self.expected = [], []
        for edition in range(1 if how == "never" else EDITIONS):
            slices = shape[0] if shown_as else shape[0] + edition % 2
            data = scenes.volume([edition, *name.encode()], (slices, *shape[1:]))
            writer(self.path, data)
            self.stored.append(self.path.read_bytes())
            shown = data if before is None else np.concatenate([before, data])
            self.expected.append({view: pick(shown).tobytes() for view, pick in VIEWS.items()})
        self.path.write_bytes(self.stored[0])
        self.lock = threading.Lock()
        self.ended = [math.inf]  # for each generation, when it had been replaced

    def replace(self):
        """False if it is too soon."""
        with self.lock:
            done = self.ended[:-1]
            rests = done and len(done) % 2 == 0 and time.monotonic() < done[-1] + REST
            if self.how == "never" or rests:
                return False
            stored = self.stored[len(self.ended) % EDITIONS]
            self.ended.append(math.inf)
            if self.how == "rewrite":
                self.path.write_bytes(stored)
            else:
                temporary = self.path.with_name(self.path.name + ".tif")
                temporary.write_bytes(stored)
                temporary.replace(self.path)
            self.ended[-2] = time.monotonic()
            return True

    def generations_since(self, moment):
        last = first = len(self.ended) - 1
        while first and self.ended[first - 1] >= moment - STALE_FOR:
            first -= 1
        return range(first, last + 1)

    def excuses(self, error, moment):
        """A replaced file may be stale. One that is rewritten in place is also broken at times."""
        allowed = {errno.ESTALE, errno.EFAULT}
        if self.how == "rewrite":
            allowed |= {errno.ENOENT, errno.EIO}
        return error.errno in allowed and len(self.generations_since(moment)) > 1


def make_slots(folder):
    # So many parts that pzfs does not check them all at every use.
    parts = scenes.volume(0, (9, 2, *SHAPE[1:]))
    with h5py.File(folder / "master.h5", "w") as master:
        scenes.add_virtual(master, "virtual", "behind.h5", shape=SHAPE)
        for number, part in enumerate(parts):
            scenes.write(folder / f"part{number}.h5", part)
            master[f"data_{number:06}"] = h5py.ExternalLink(f"part{number}.h5", "data")
        master[f"data_{len(parts):06}"] = h5py.ExternalLink("last.h5", "data")
    return [
        Slot(folder, "steady.h5", with_h5py(chunks=(8, 32, 32), shuffle=True), "never"),
        Slot(folder, "steady.pzc", with_pack("--codec", "mans-r"), "never"),
        Slot(folder, "frames.h5", with_h5py()),
        Slot(folder, "cubes.h5", with_h5py(chunks=(7, 30, 50), dtype=">u2", compression="lzf")),
        Slot(folder, "by-worker.h5", with_plugin),
        Slot(folder, "steady-by-worker.h5", with_plugin, "never"),
        Slot(folder, "contiguous.h5", with_h5py(chunks=None, compression=None), "rewrite"),
        Slot(folder, "rewritten.pzc", with_pack("--codec", "lc"), "rewrite"),
        Slot(folder, "delta.pzc", with_pack("--codec", "mans-p", "--delta"), shape=MANY_SLICES),
        Slot(folder, "wide-delta.pzc", with_pack("--codec", "lc", "--delta"), shape=WIDE_SLICES),
        Slot(folder, "behind.h5", with_h5py(), shown_as="master.h5/virtual"),
        Slot(folder, "last.h5", with_h5py(), shown_as="master.h5/data_stack",
             before=np.concatenate(parts)),
    ]


def use_handle(mount, slot, rng, counts):
    """All that one handle returns must fit a single recent edition."""
    view, opened = rng.choice(["", "", *VIEWS]), time.monotonic()
    with open(mount / f"{slot.stem}{view}.raw", "rb", buffering=0) as file:
        counts["opens"] += 1
        size = os.fstat(file.fileno()).st_size
        editions = {slot.expected[g % EDITIONS][view] for g in slot.generations_since(opened)}
        editions = [edition for edition in editions if len(edition) == size]
        assert editions, f"{file.name}: no recent edition has {size} bytes"
        stop = 0
        for _ in range(rng.randint(1, 12)):
            start = stop if stop < size and rng.random() < 0.5 else rng.randrange(size)
            stop = min(size, start + rng.randint(1, 1 << rng.randint(0, 19)))
            action = rng.choices(["reads", "maps", "evictions"], [7, 2, 1])[0]
            if action == "evictions":
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                continue
            if action == "maps":
                with mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ) as mapping:
                    found = scenes.read_mapped(mapping, start, stop)
            else:
                found = b""
                while len(found) < stop - start:  # a read stops short of an error
                    more = os.pread(file.fileno(), stop - start - len(found), start + len(found))
                    assert more, f"{file.name}: a false end of file at {start + len(found)}"
                    found += more
            editions = [edition for edition in editions if edition[start:stop] == found]
            assert editions, f"{file.name}: wrong, mixed or old bytes in {start}..{stop} ({action})"
            counts[action] += 1
            counts["bytes compared"] += len(found)


def list_names(mount, slot, rng, counts):
    file, name = slot.stem.split("/")
    assert file in os.listdir(mount), f"{file} is not listed"
    if f"{name}.raw" not in os.listdir(mount / file):
        raise FileNotFoundError(errno.ENOENT, "not listed", slot.stem)
    counts["listings"] += 1


def act(mount, slots, rng, done, counts):
    replace_at = time.monotonic() + rng.uniform(0, 1)
    while not done.is_set():
        slot, began = rng.choice(slots), time.monotonic()
        if began > replace_at:
            counts["replacements"] += slot.replace()
            replace_at = began + rng.uniform(0, 1)
            continue
        try:
            (list_names if rng.random() < 0.1 else use_handle)(mount, slot, rng, counts)
        except OSError as error:
            assert slot.excuses(error, began), f"{slot.stem}: {error}"
            counts["refused as changed"] += 1


def check_settled(mount, slots):
    """Once the changes stop, no error is excused and only the last edition will do."""
    for slot in slots:
        last = slot.expected[(len(slot.ended) - 1) % EDITIONS][""]
        scenes.soon(lambda: (mount / f"{slot.stem}.raw").read_bytes() == last)


def check_flat(samples):
    """The first third is for warming up."""
    third = len(samples) // 3
    for index, (name, slack) in enumerate([("MiB", 8), ("descriptors", 16)]):
        middle, last = (statistics.median(sample[index] for sample in part)
                        for part in (samples[third:2 * third], samples[2 * third:]))
        assert last <= 1.1 * middle + slack, f"{name} rose from {middle} to {last}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    done, samples = threading.Event(), []
    counts = [collections.Counter() for _ in range(args.threads)]
    options = f"cache_size={CACHE},plugin_path={Path(PZFS).resolve().parent}/tests/plugins"
    with ThreadPoolExecutor(args.threads) as pool, serving(options) as daemon:
        slots = make_slots(daemon.source)
        futures = [pool.submit(act, daemon.mount, slots, random.Random(f"{args.seed}/{index}"),
                               done, counts[index]) for index in range(args.threads)]
        try:
            for step in range(1, 13):
                if wait(futures, args.seconds / 12, FIRST_EXCEPTION).done:
                    break
                memory = daemon.memory() // MIB
                samples.append((memory, daemon.descriptors()))
                print(f"{step * args.seconds / 12:7.1f} s {memory:5} MiB {samples[-1][1]:5} "
                      "descriptors", flush=True)
        finally:
            done.set()
        assert not wait(futures, PATIENCE).not_done, "a reader hangs"
        for future in futures:
            future.result()
        check_settled(daemon.mount, slots)
        if not daemon.is_sanitized():
            check_flat(samples)

    total = sum(counts, collections.Counter())
    print(", ".join(f"{count:,} {name}" for name, count in sorted(total.items())))
    assert all(total[name] for name in ("reads", "maps", "listings", "replacements"))


if __name__ == "__main__":
    main()
