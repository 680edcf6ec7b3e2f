#!/usr/bin/python3
"""Checks the rows of an expected*.tsv against a mount of the folder that holds the table."""

import argparse
import csv
import hashlib
import json
import os
import random
import re
import sys

# What the reason must mention when a row with this tag cannot be opened.
TAGS = {
    "needs-plugin": r"filter \d+",
    "needs-hdf5-1.14": r"too old.*bundle",
    "needs-hdf5-2": r"too old.*bundle",
}


class Mismatch(Exception):
    pass


def expect(what, found, wanted):
    if found != wanted:
        raise Mismatch(f"{what} is {found!r}, not {wanted!r}")


def read_rows(table):
    with open(table, encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def stem_of(mount, row):
    """The dataset's path without an extension. A group that lost its name has gained a `~`."""
    *groups, name = ["data"] if row["dataset"] == "-" else row["dataset"][1:].split("/")
    path = os.path.join(mount, row["file"])
    for group in groups:
        path = os.path.join(path, group)
        while os.path.isfile(path):
            path += "~"
    return os.path.join(path, name)


def read_ranges(path, size, count, rng):
    with open(path, "rb", buffering=0) as file:
        for _ in range(count if size else 0):
            offset = rng.randrange(size)
            length = rng.randint(1, 1 << rng.randint(0, 20))
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            yield offset, length, os.pread(file.fileno(), length, offset)


def check_readable(stem, row, range_count, rng):
    with open(stem + ".json", encoding="utf-8") as file:
        facts = json.load(file)
    expect("the error", facts.get("error"), None)
    expect("the dtype", facts["dtype"], row["dtype"])
    expect("the shape", "x".join(map(str, facts["shape"])) or "scalar", row["shape"])
    size = os.stat(stem + ".raw").st_size
    expect("the size", size, int(row["bytes"]))

    # Ranges come first, while nothing is decoded. The hash then vouches for what they are held to.
    ranges = list(read_ranges(stem + ".raw", size, range_count, rng))
    with open(stem + ".raw", "rb") as file:
        whole = file.read()
    expect("the hash", hashlib.sha256(whole).hexdigest(), row["sha256"])
    for offset, length, found in ranges:
        if found != whole[offset:offset + length]:
            raise Mismatch(f"{length} bytes at {offset} differ from the whole")


def check_refused(stem, pattern):
    try:
        os.close(os.open(stem + ".raw", os.O_RDONLY))
    except OSError:
        with open(stem + ".json", encoding="utf-8") as file:
            reason = json.load(file).get("error", "")
        if not re.search(pattern, reason):
            raise Mismatch(f"the reason does not match {pattern}: {reason!r}") from None
    else:
        raise Mismatch(f"it opens, but should fail with {pattern}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mount")
    parser.add_argument("table")
    parser.add_argument("--have", action="append", default=[], choices=TAGS, metavar="TAG",
                        help="rows with this tag must read; otherwise they must fail at open")
    parser.add_argument("--lacks", action="append", default=[], metavar="FILTER",
                        help="rows with this filter must fail at open, and name it")
    parser.add_argument("--match", default="", metavar="REGEX",
                        help="only the rows whose file, dataset or note matches")
    parser.add_argument("--ranges", type=int, default=0, metavar="N",
                        help="also read N random ranges of each row; best with direct_io")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    rows = [row for row in read_rows(args.table)
            if any(re.search(args.match, row[key]) for key in ("file", "dataset", "note"))]
    rng = random.Random(args.seed)
    failures = 0
    for row in rows:
        words = re.split("[ ,+]", row["note"])
        if "blosc2" in words:  # built in, whatever the table says
            words = [word for word in words if word != "needs-plugin"]
        lacking = [TAGS[tag] for tag in TAGS if tag in words and tag not in args.have]
        lacking += [rf"filter \d+ \({name}\)" for name in args.lacks if name in words]
        try:
            stem = stem_of(args.mount, row)
            if lacking:
                check_refused(stem, lacking[0])
            else:
                check_readable(stem, row, args.ranges, rng)
        except (Mismatch, OSError, ValueError, KeyError) as error:
            failures += 1
            print(f"{row['file']} {row['dataset']}: {error}")
    print(f"{args.table}: {len(rows) - failures} of {len(rows)} rows are right")
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
