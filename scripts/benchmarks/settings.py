"""What one run of the benchmarks is told, through the environment so that children share it."""

import os
from pathlib import Path

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))
ROOT = Path(__file__).resolve().parents[2]
PZFS = Path(os.environ.get("PZFS", ROOT / "build/pzfs")).resolve()
BUILD = PZFS.parent
CORPUS = Path(os.environ.get("PZFS_CORPUS", ROOT / "../shared/corpus"))
SYSTEM_PYTHON = "/usr/bin/python3"

SCALE = float(os.environ.get("PZFS_BENCH_SCALE", 1))
SIDE = max(1, round(8 * SCALE)) * 128
REPEATS = int(os.environ.get("PZFS_BENCH_REPEATS", 3))
FOLDER = Path(os.environ.get("PZFS_BENCH_DIR", ROOT / "build/bench")).resolve() / f"side-{SIDE}"


def scaled(amount: int) -> int:
    """An amount that shrinks as the volumes do."""
    return max(1, amount * SIDE**2 // 1024**2)
