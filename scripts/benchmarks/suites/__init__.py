"""Each suite is a function that lists its cases. Its docstring states the method."""

from dataclasses import dataclass
from typing import Callable, Iterator

from ..trials import Case
from . import access, codecs, memory, metadata, operations, whole, workloads


@dataclass(frozen=True)
class Suite:
    cases: Callable[[], Iterator[Case]]
    mean_target: float | None = None


SUITES = {
    "mount": Suite(whole.mount, 2.5),
    "direct_io": Suite(whole.direct_io, 3),
    "cat": Suite(whole.cat, 3),
    "direct_io-cores": Suite(whole.direct_io_cores),
    "cat-cores": Suite(whole.cat_cores),
    "layouts": Suite(whole.layouts),
    "unpack": Suite(whole.unpack),
    "programs": Suite(access.programs),
    "random": Suite(access.random),
    "readers": Suite(access.eight_readers),
    "slow-storage": Suite(access.slow_storage),
    "views": Suite(access.views),
    "formats": Suite(operations.formats),
    "operations": Suite(operations.operations),
    "sinograms": Suite(access.sinograms),
    "workloads": Suite(workloads.workloads),
    "metadata": Suite(metadata.metadata),
    "photonzip": Suite(codecs.photonzip),
    "pzc": Suite(codecs.pzc),
    "memory": Suite(memory.memory),
    "growth": Suite(memory.growth),
}
