"""Runs the chosen cases and writes the results."""

import inspect
import json
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Sequence

import h5py
import hdf5plugin

from . import files, timing, trials
from .results import Failure, Table
from .settings import CORES, PZFS, REPEATS
from .suites import SUITES
from .volumes import MAIN


def choose(patterns: Sequence[str]) -> dict[str, list[trials.Case]]:
    """A pattern is SUITE, or SUITE/REGEX where SUITE may be empty."""
    wanted = [pattern.partition("/")[::2] for pattern in patterns or [""]]
    chosen = {name: [case for case in suite.cases()
                     if any(suite_name in ("", name) and re.search(regex, case.name)
                            for suite_name, regex in wanted)]
              for name, suite in SUITES.items()}
    if not any(chosen.values()):
        sys.exit("bench: nothing has such a name; see --list")
    return {name: cases for name, cases in chosen.items() if cases}


def describe_machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = subprocess.check_output([PZFS, "--version"], text=True).splitlines()[0]
    return (f"{version} on {CORES} cores of {processor[1] if processor else platform.machine()}, "
            f"Linux {platform.release()}. h5py {h5py.__version__}, HDF5 "
            f"{h5py.version.hdf5_version}, hdf5plugin {hdf5plugin.version}. The main volume is "
            f"{'x'.join(map(str, MAIN.shape))} uint16. Medians of {REPEATS}, each from a fresh "
            "mount, with the sources in the page cache. The ceiling is a FUSE filesystem of "
            "constant bytes, read the same way; no target is more than 85% of it. The limit is "
            "the CPU time of `pzfs cat -o threads=1` plus the ceiling's, divided by the cores.")


def run_suite(name: str, cases: list[trials.Case]) -> Table:
    suite = SUITES[name]
    table = Table(name, " ".join((inspect.getdoc(suite.cases) or "").split()))
    for case in cases:
        start = time.monotonic()
        try:
            for file in case.files:
                trials.warm(file)
            timing.expect_volume(max((file.volume.size for file in case.files), default=MAIN.size))
            rows = case.run()
        except (OSError, ValueError, subprocess.SubprocessError, trials.WrongBytes) as error:
            rows = [Failure(case.name, f"{type(error).__name__}: {error}")]
        for row in rows:
            print(f"{time.monotonic() - start:5.1f} s  {name}:", *filter(None, row.cells()),
                  sep="  ", file=sys.stderr)
        table.rows += rows
    for mean in suite.means:
        table.add_mean(mean)
    return table


def run(chosen: dict[str, list[trials.Case]], stem: Path) -> bool:
    """False if a case could not be run or gave wrong bytes. A missed target is only reported."""
    machine = describe_machine()
    tables = []
    for name, cases in chosen.items():
        tables.append(run_suite(name, cases))
        report = "\n".join([machine + "\n", *(table.markdown() for table in tables)])
        Path(f"{stem}.md").write_text(report)
        Path(f"{stem}.json").write_text(json.dumps(
            {"machine": machine, "cores": CORES, "tables": [t.json() for t in tables]}, indent=1))
    rows = [row for table in tables for row in table.rows]
    verdicts = [row.met for row in rows]
    print(report)
    print(f"{verdicts.count(True)} targets met, {verdicts.count(False)} missed. "
          f"See {stem}.md and {stem}.json.")
    return not any(isinstance(row, Failure) for row in rows)


def generate(chosen: dict[str, list[trials.Case]]) -> None:
    files.generate(file for cases in chosen.values() for case in cases for file in case.files)
