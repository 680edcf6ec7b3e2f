"""Reads seeded workloads through a mount: workloads.py [FIRST_SEED [COUNT]]."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.workloads import MIB, draw

PZFS = os.environ.get("PZFS", "build/pzfs")


def read_part(workload, stem, expected, reader):
    for read, start in workload.reads(reader):
        with open(f"{stem}{read.suffix}", "rb", buffering=0) as file:
            found = os.pread(file.fileno(), read.length, read.offset)
        assert found == expected[start:start + read.length], f"{workload}: {read}"


def check(workload, scratch):
    source, mount = scratch / "volume.h5", scratch / "mnt"
    options = f"cache_size={workload.cache}" + ",direct_io" * (workload.seed % 2)
    expected = workload.view_of(workload.values()).tobytes()
    workload.write(source, compression="lzf")
    mount.mkdir()
    subprocess.run([PZFS, "-o", options, source, mount], check=True, timeout=30)
    try:
        with ThreadPoolExecutor(workload.readers) as pool:
            list(pool.map(lambda reader: read_part(
                workload, mount / source.name / workload.dataset, expected, reader),
                range(workload.readers)))
        decoded = json.loads((mount / ".pzfs/stats").read_bytes())["bytes_decoded"]
    finally:
        subprocess.run([PZFS, "-u", mount], check=True, timeout=30)
    volume = workload.touched_bytes
    print(f"{decoded / volume:.1f} of {workload.bound // volume} V: {workload}")
    return decoded <= workload.bound


def main(first=1, count=12):
    kept = []
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            kept.append(check(draw(seed, 32 * MIB), Path(scratch)))
    assert all(kept), "the bound was passed"


main(*map(int, sys.argv[1:]))
