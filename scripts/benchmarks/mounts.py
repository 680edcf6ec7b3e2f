"""Fresh mounts of pzfs and of the filesystems that it is held against."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, ContextManager, Iterator

import hdf5plugin

from .settings import BUILD, PZFS
from .timing import PATIENCE, Seconds, cpu_of

DELAY_MS = 10


def options_for(*options: str) -> list[str]:
    return ["-o", ",".join([f"plugin_path={hdf5plugin.PLUGIN_PATH}", *options])]


@contextmanager
def mounted(command: Callable[[Path], list[object]]) -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(prefix="pzfs-bench."))
    try:
        subprocess.run(list(map(str, command(path))), check=True, timeout=PATIENCE)
        try:
            yield path
        finally:
            subprocess.run(["fusermount3", "-quz", path], timeout=PATIENCE)
    finally:
        path.rmdir()


def ceiling(direct_io: bool) -> ContextManager[Path]:
    program = BUILD / "scripts/benchmarks/ceiling"
    return mounted(lambda path: [program, path, *["direct_io"] * direct_io])


def slow_storage(folder: Path) -> ContextManager[Path]:
    return mounted(lambda path: [BUILD / "tests/tools/slowfs", folder, path, DELAY_MS])


@dataclass
class Mount:
    path: Path
    daemon: int

    def stat(self, name: str) -> int:
        return int(json.loads((self.path / ".pzfs/stats").read_bytes())[name])

    def processes(self) -> list[Path]:
        children = subprocess.run(["pgrep", "-P", str(self.daemon)], stdout=subprocess.PIPE).stdout
        return [Path(f"/proc/{int(pid)}") for pid in [self.daemon, *map(int, children.split())]]

    def memory(self) -> int:
        """The PSS of the daemon and its workers, in bytes."""
        total = 0
        for process in self.processes():
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):
                total += int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
        return total * 1024

    def cpu_seconds(self) -> float:
        # Linux's number for a process's CPU clock, as clock_getcpuclockid() makes it.
        return sum(time.clock_gettime(~int(process.name) << 3 | 2) for process in self.processes())

    def with_cpu(self, trial: Callable[["Mount"], float]) -> float:
        """Runs a trial, and adds the filesystem's CPU time to the reader's."""
        before = self.cpu_seconds()
        seconds = trial(self)
        return Seconds(seconds, cpu_of(seconds) + self.cpu_seconds() - before)

    def peak_memory(self, work: Callable[[], object]) -> int:
        """Sampling takes CPU time, so this is no moment to time anything."""
        samples, done = [self.memory()], threading.Event()

        def sample() -> None:
            while not done.wait(0.02):
                samples.append(self.memory())

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            work()
        finally:
            done.set()
            sampler.join()
        return max(*samples, self.memory())


def mount_at(path: Path) -> Mount:
    return Mount(path, int(subprocess.check_output(["pgrep", "-o", "-f", f" {path}( |$)"])))


@contextmanager
def pzfs(source: Path, *options: str) -> Iterator[Mount]:
    with mounted(lambda path: [PZFS, *options_for(*options), source, path]) as path:
        yield mount_at(path)
        # This waits for the daemon, which would otherwise take a core from the next trial.
        subprocess.run([PZFS, "-u", path], check=True, timeout=PATIENCE)
