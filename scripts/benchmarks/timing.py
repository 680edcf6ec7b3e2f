"""Stopwatches. A trial is a function that does its work once and returns the seconds it took."""

import multiprocessing
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier
from typing import Callable, Sequence

from .settings import REPEATS

Trial = Callable[[], float]
Work = Callable[[], object]
PATIENCE = 300

# Children inherit these by fork, so that closures need no pickling.
_jobs: Sequence[Callable[[], Work]] = ()
_barrier: Barrier


def median(trial: Trial, repeats: int = REPEATS) -> float:
    return statistics.median(trial() for _ in range(repeats))


def timed(work: Work) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def command(*words: object) -> float:
    """Times a program, whose output is dropped."""
    # timeout(1), because Python's own timeout polls and would round the time up.
    line = ["timeout", str(PATIENCE), *map(str, words)]
    return timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def _run_job(index: int) -> tuple[float, float]:
    work = _jobs[index]()
    _barrier.wait(PATIENCE)
    start = time.monotonic()
    work()
    return start, time.monotonic()


def in_processes(jobs: Sequence[Callable[[], Work]]) -> float:
    """Each job prepares, untimed, in a new process. The work that they return starts together."""
    global _jobs, _barrier
    context = multiprocessing.get_context("fork")
    _jobs, _barrier = jobs, context.Barrier(len(jobs))
    with ProcessPoolExecutor(len(jobs), context) as pool:
        starts, ends = zip(*pool.map(_run_job, range(len(jobs))))
    return float(max(ends) - min(starts))
