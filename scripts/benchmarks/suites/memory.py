"""Memory, and how the work grows."""

import math
import time
from functools import partial
from typing import Iterator

import numpy as np

from .. import mounts, readers
from ..files import FILES, File
from ..mounts import Mount
from ..results import Bound, Row
from ..settings import MIB, scaled
from ..timing import Work, command
from ..trials import Case, on_fresh_mounts, verify_file

CACHE = max(4 * MIB, scaled(64 * MIB))
SMALL_CACHE = f"cache_size={CACHE}"
SETTLING_SECONDS = 4.5  # in which idle files are closed
IDLE_SECONDS = 2


def within_bound(name: str, file: File, mount: Mount, work: Work, cache: int = CACHE) -> Bound:
    peak = mount.peak_memory(work)
    chunk = math.prod(file.chunks) * np.dtype(file.volume.dtype).itemsize
    bound = cache + 64 * MIB + (len(mount.processes()) - 1) * (16 * MIB + 2 * chunk)
    return Bound(f"peak PSS, {name}", "MiB", peak / MIB, bound / MIB)


def footprint(name: str, file: File, views: list[str]) -> list[Row]:
    with mounts.pzfs(file.path, SMALL_CACHE) as mount:
        paths = [mount.path / view for view in views]
        work = (partial(command, "sh", "-c", 'printf "%s\\0" "$@" | xargs -0 -P8 -n1 cat', "sh",
                        *paths) if paths else partial(command, "find", mount.path, "-ls"))
        return [within_bound(name, file, mount, work)]


def large_layer(file: File) -> list[Row]:
    cache = max(4 * MIB, file.chunks[0] * file.volume.frame_size // 4)
    with mounts.pzfs(file.path, f"cache_size={cache}") as mount:
        name = "a layer of cubes four times the cache"
        work = partial(verify_file, mount.path / file.view(), file)
        return [within_bound(name, file, mount, work, cache),
                Bound(f"decoded, {name}", "volumes",
                      mount.stat("bytes_decoded") / file.volume.size, 6)]


def one_pass(file: File) -> list[Row]:
    with mounts.pzfs(file.path) as mount:
        readers.dd([mount.path / file.view()])
        held = mount.stat("cache_bytes")
        time.sleep(SETTLING_SECONDS)
        before = mount.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        return [Bound(f"cache in use after one pass over {file.volume.size // MIB} MiB, default "
                      "options", "MiB", held / MIB, file.volume.size / MIB / 2),
                Bound("CPU used by an idle mount", "% of a core",
                      100 * (mount.cpu_seconds() - before) / IDLE_SECONDS, 0)]


def hot_chunks(file: File) -> list[Row]:
    size = file.volume.frame_size
    offsets = [index * size for index in (40, 7, 23, 58)]
    with mounts.pzfs(file.path, SMALL_CACHE, "direct_io") as mount:
        read_hot = partial(readers.ranges, [mount.path / file.view()], offsets, size // 4)
        read_hot()
        read_hot()
        readers.dd([mount.path / file.source.name / "larger.raw"])
        before = mount.stat("bytes_decoded")
        read_hot()
        return [Bound("four hot chunks decoded again after another reader's long pass", "chunks",
                      (mount.stat("bytes_decoded") - before) / size, 0)]


def memory() -> Iterator[Case]:
    """PSS of the daemon and its workers together, with `cache_size=64M` unless stated. The bound is
    the cache plus 64 MiB, plus 16 MiB and two chunks for each worker."""
    workloads = {name: (FILES[name], [FILES[name].view()]) for name in (
        "gzip.frames", "zstd.cubes", "blosc2.frames", "4KiB-chunks", "mans-p.pzc", "lc+delta.pzc")}
    workloads |= {
        "sinograms": (FILES["small.frames"], [FILES["small.frames"].view("@axes=1,0,2.raw")]),
        "eight readers": (FILES["virtual"], [f"part{part}.h5/data.raw" for part in range(8)]),
        "find over many files": (FILES["many-files"], []),
        "find over many datasets": (FILES["many-datasets"], []),
    }
    for name, (file, views) in workloads.items():
        yield Case(name, [file], partial(footprint, name, file, views))
    for name, run, file in (("large layer", large_layer, FILES["zstd.cubes"]),
                            ("one pass", one_pass, FILES["zstd.frames"]),
                            ("hot chunks", hot_chunks, FILES["ten-times"])):
        yield Case(name, [file], partial(run, file))


def ten_times(file: File) -> list[Row]:
    def cost(name: str, copies: int) -> tuple[float, int]:
        view, memory = f"{file.source.name}/{name}.raw", []

        def check(mount: Mount) -> None:
            memory.append(mount.memory())
            verify_file(mount.path / view, file, [*file.volume.array()] * copies)

        return on_fresh_mounts(file.path, [SMALL_CACHE],
                               lambda mount: readers.dd([mount.path / view]), check), memory[0]

    (seconds, memory), (more_seconds, more_memory) = cost("data", 1), cost("larger", 10)
    return [Bound("time for a volume ten times larger", "times", more_seconds / seconds, 11),
            Bound("PSS for a volume ten times larger", "times", more_memory / memory, 1.1)]


def sparse(file: File) -> list[Row]:
    volume = file.volume
    with mounts.pzfs(file.path, SMALL_CACHE) as mount:
        path = mount.path / file.view()
        start = time.monotonic()
        size = path.stat().st_size
        verify_file(path, file, volume.array()[-1:], size - volume.frame_size)
        seconds = time.monotonic() - start

        def read() -> None:
            verify_file(path, file, [np.zeros_like(volume.array()[0])] * 256, size // 4 * 2)
            verify_file(path, file, offset=size - volume.size)

        return [Bound("the last frame of a sparse 10 TB volume, on a fresh mount", "s", seconds, 1),
                within_bound("its middle and its end", file, mount, read)]


def growth() -> Iterator[Case]:
    """zstd frames with `cache_size=64M`. The first two limits allow a tenth for noise."""
    yield Case("ten times", [FILES["ten-times"]], partial(ten_times, FILES["ten-times"]))
    yield Case("sparse", [FILES["sparse"]], partial(sparse, FILES["sparse"]))
