#!/usr/bin/python3
"""Truncates and corrupts real files of every format, and reads them through one mount."""

import argparse
import collections
import hashlib
import itertools
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import scenes
from check_table import read_rows, stem_of
from foreground import MIB, ROOT, serving

CACHE = 32 * MIB
BATCH = 40
SOURCE_BYTES_MAX = 3 * MIB
NAMES_MAX = 60  # of one file; damage can make a tree endless, or a dataset vast
PATIENCE = 300
# HDF5's superblock, object headers, heaps and chunk indexes.
SIGNATURES = (b"\x89HDF", b"OHDR", b"TREE", b"SNOD", b"HEAP", b"GCOL", b"FRHP", b"BTHD", b"BTLF",
              b"FAHD", b"FADB", b"EAHD", b"EAIB")


def originals():
    """Each table's files with their rows, so that every format is drawn equally often."""
    corpus = Path(os.environ.get("PZFS_CORPUS", ROOT / "../shared/corpus"))
    tables = []
    paths = [*ROOT.glob("tests/data/*/expected*.tsv"), *corpus.glob("*/expected*.tsv")]
    for table in sorted(paths):
        files = collections.defaultdict(list)
        for row in read_rows(table):
            if (table.parent / row["file"]).stat().st_size <= SOURCE_BYTES_MAX:
                files[table.parent / row["file"]].append(row)
        # The large tables of HDF5 files hold many formats each.
        tables += [list(files.items())] * -(-len(files) // 25)
    return tables


def place(data, rng):
    """In the file's header, in one of its structures, or anywhere, which is mostly chunks."""
    structures = [at for signature in SIGNATURES
                  if (at := data.find(signature, rng.randrange(len(data)))) >= 0]
    start, span = rng.choice([(0, 400), (0, 4096), (rng.choice(structures or [0]), 200),
                              (0, len(data)), (0, len(data))])
    return rng.randrange(start, min(start + span, len(data)))


def damage(data, rng):
    kind = rng.choice(["truncated", "bits flipped", "extreme number", "overwritten"])
    if kind == "truncated":
        return kind, data[:place(data, rng)]
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = place(data, rng)
        if kind == "bits flipped":
            patch = bytes([data[at] ^ 1 << rng.randrange(8)])
        elif kind == "extreme number":
            patch = rng.choice([b"\0", b"\xff", b"\x7f", b"\x80"]) * rng.choice([1, 2, 4, 8])
        else:
            patch = rng.randbytes(rng.randint(1, 64))
        data[at:at + len(patch)] = patch[:len(data) - at]
    return kind, data


def rummage(folder):
    paths = (Path(parent, name) for parent, folders, names in os.walk(folder)
             for name in names + folders)
    for path in itertools.islice(paths, NAMES_MAX):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            file.read(MIB // 4)
            file.seek(max(0, path.stat().st_size - 4096))
            file.read(4096)


def outcome(folder, rows):
    rummage(folder)
    results = set()
    for row in rows[:12]:
        try:
            with open(stem_of(folder, {**row, "file": ""}) + ".raw", "rb") as file:
                digest = hashlib.sha256(file.read(int(row["bytes"]) + 1)).hexdigest()
            results.add("unharmed" if digest == row["sha256"] else "changed")
        except OSError:
            results.add("refused")
    return next(result for result in ("changed", "refused", "unharmed") if result in results)


def run_batch(daemon, pool, numbers, seed, tables, counts):
    folder = daemon.source / f"batch{numbers[0]}"
    folder.mkdir()
    jobs = []
    for number in numbers:
        rng = random.Random(f"{seed}/{number}")
        original, rows = rng.choice(rng.choice(tables))
        name = f"{number}{original.suffix}"
        source, copy = original, folder / name
        if original.is_dir():  # a store, of which one file is damaged
            shutil.copytree(original, copy)
            source = copy = rng.choice(sorted(filter(Path.is_file, copy.rglob("*"))))
        kind, data = damage(source.read_bytes(), rng)
        copy.write_bytes(data)
        jobs.append((number, original, kind, daemon.mount / folder.name / name, rows))
    scenes.soon(lambda: (daemon.mount / folder.name).is_dir())

    healthy = scenes.volume(numbers[0])
    scenes.write(folder / "healthy.h5", healthy)
    futures = [pool.submit(outcome, *job[3:]) for job in jobs]
    found = (daemon.mount / folder.name / "healthy.h5/data.raw").read_bytes()
    assert found == healthy.tobytes(), "a healthy file reads wrongly"
    for (number, original, kind, *_), future in zip(jobs, futures):
        what = f"file {number} ({original.name}, {kind}); repeat with --first {number} --files 1"
        try:
            result = future.result(PATIENCE)
        except TimeoutError:
            raise AssertionError(f"hung on {what}") from None
        assert daemon.is_alive(), f"the daemon died at or near {what}"
        assert (kind, result) != ("truncated", "changed"), f"wrong bytes from {what}"
        counts[kind][result] += 1
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the number of the first file")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    tables, counts = originals(), collections.defaultdict(collections.Counter)
    numbers = range(args.first, args.first + args.files)
    start, total_memory = time.monotonic(), 0
    with ThreadPoolExecutor(4) as pool, serving(f"cache_size={CACHE}") as daemon:
        for at in range(0, len(numbers), BATCH):
            run_batch(daemon, pool, numbers[at:at + BATCH], args.seed, tables, counts)
            peak = daemon.peak_memory()
            total_memory = max(total_memory, daemon.memory())
            assert peak <= CACHE + 64 * MIB or daemon.is_sanitized(), \
                f"the daemon took {peak // MIB} MiB by file {numbers[at]} or the next {BATCH}"
        scenes.MNT = daemon.mount
        starts = scenes.stat("worker_starts")

    print(f"{'damage':16}{'refused':>10}{'unharmed':>10}{'changed':>10}")
    for kind, count in sorted(counts.items()):
        print(f"{kind:16}{count['refused']:10}{count['unharmed']:10}{count['changed']:10}")
    print(f"{args.files} files in {time.monotonic() - start:.0f} s: no crash, no hang. The daemon "
          f"peaked at {peak // MIB} MiB, and with its workers was seen at {total_memory // MIB} "
          f"MiB. {starts} workers were started.")


if __name__ == "__main__":
    main()
