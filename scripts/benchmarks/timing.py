"""Stopwatches. A trial is a function that does its work once and returns the seconds it took."""

import mmap
import multiprocessing
import resource
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.synchronize import Barrier
from typing import Callable, Sequence

import numpy as np

from .settings import MIB, REPEATS, scaled

Trial = Callable[[], float]
Work = Callable[[], object]
PATIENCE = 300
SPARE_BYTES_MAX = 1536 * MIB

# Children inherit these by fork, so that closures need no pickling.
_jobs: Sequence[Callable[[], Work]] = ()
_barrier: Barrier
_spare_bytes = scaled(SPARE_BYTES_MAX)


class Seconds(float):
    """A time by the clock, which also knows the CPU time that was used meanwhile."""

    cpu: float

    def __new__(cls, wall: float, cpu: float = 0) -> "Seconds":
        seconds = super().__new__(cls, wall)
        seconds.cpu = cpu
        return seconds


def cpu_of(seconds: float) -> float:
    """0 where it was not measured."""
    return seconds.cpu if isinstance(seconds, Seconds) else 0


def own_cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def expect_volume(size: int) -> None:
    """Sets how much is backed: a copy for the kernel, one for pzfs, and as much again."""
    global _spare_bytes
    _spare_bytes = min(4 * size, scaled(SPARE_BYTES_MAX))


def back_free_memory() -> None:
    """A virtual machine may return its free pages to the host, and then pays several times the
    usual price for a first touch. Pages that were freed a moment ago are the next to be used."""
    with mmap.mmap(-1, _spare_bytes, mmap.MAP_PRIVATE) as area:
        with suppress(OSError):
            area.madvise(mmap.MADV_HUGEPAGE)
        np.frombuffer(area, "u1")[::mmap.PAGESIZE] = 1


def median(trial: Trial, repeats: int = REPEATS) -> float:
    def once() -> float:
        back_free_memory()
        return trial()

    return statistics.median_low(once() for _ in range(repeats))


def timed(work: Work) -> float:
    cpu, start = own_cpu(), time.monotonic()
    work()
    return Seconds(time.monotonic() - start, own_cpu() - cpu)


def command(*words: object) -> float:
    """Times a program, whose output is dropped."""
    # timeout(1), because Python's own timeout polls and would round the time up.
    line = ["timeout", str(PATIENCE), *map(str, words)]
    return timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def _run_job(index: int) -> tuple[float, float, float]:
    work = _jobs[index]()
    _barrier.wait(PATIENCE)
    start, seconds = time.monotonic(), timed(work)
    return start, start + seconds, cpu_of(seconds)


def in_processes(jobs: Sequence[Callable[[], Work]]) -> float:
    """Each job prepares, untimed, in a new process. The work that they return starts together."""
    global _jobs, _barrier
    context = multiprocessing.get_context("fork")
    _jobs, _barrier = jobs, context.Barrier(len(jobs))
    with ProcessPoolExecutor(len(jobs), context) as pool:
        starts, ends, cpus = zip(*pool.map(_run_job, range(len(jobs))))
    return Seconds(max(ends) - min(starts), sum(cpus))
