"""A mount in the foreground, for the stress tests, which watch its process."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from scenes import soon

ROOT = Path(__file__).resolve().parents[2]
PZFS = os.environ.get("PZFS", ROOT / "build/pzfs")
MIB = 1 << 20


def kilobytes(pid, file, field):
    return int(Path(f"/proc/{pid}/{file}").read_text().split(f"\n{field}:")[1].split()[0])


class Daemon:
    def __init__(self, source, mount, process):
        self.source, self.mount, self.process = source, mount, process

    def is_alive(self):
        return self.process.poll() is None

    def workers(self):
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], stdout=subprocess.PIPE)
        return list(map(int, found.stdout.split()))

    def memory(self):
        """Of the daemon, and of those workers that do not end meanwhile."""
        total = kilobytes(self.process.pid, "smaps_rollup", "Pss")
        for pid in self.workers():
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):
                total += kilobytes(pid, "smaps_rollup", "Pss")
        return total * 1024

    def peak_memory(self):
        """The peak resident size, less other processes' share of the libraries."""
        pid = self.process.pid
        shared = kilobytes(pid, "smaps_rollup", "Rss") - kilobytes(pid, "smaps_rollup", "Pss")
        return (kilobytes(pid, "status", "VmHWM") - shared) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def is_sanitized(self):
        program = Path(f"/proc/{self.process.pid}/exe").read_bytes()
        return b"__asan_init" in program or b"__tsan_init" in program


@contextmanager
def serving(options):
    """Mounts an empty folder. The daemon must end cleanly, with no report from a sanitizer."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        source, mount = Path(folder, "source"), Path(folder, "mount")
        source.mkdir()
        mount.mkdir()
        process = subprocess.Popen([PZFS, "-f", "-o", options, source, mount], stderr=log)
        try:
            soon(lambda: (mount / ".pzfs").is_dir(), 30)
            yield Daemon(source, mount, process)
            subprocess.run([PZFS, "-u", mount], check=True, timeout=60)
            assert process.wait(60) == 0, f"the daemon's status is {process.returncode}"
            log.seek(0)
            assert not re.search(rb"Sanitizer|without waiting", log.read()), "it ended badly"
        except BaseException:
            process.kill()
            process.wait()
            subprocess.run(["fusermount3", "-quz", mount])
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
            report = next((i for i, line in enumerate(lines) if "Sanitizer" in line), None)
            print(*(lines[-15:] if report is None else lines[report:report + 70]), sep="\n")
            raise
