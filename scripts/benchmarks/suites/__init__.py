"""Each suite is a function that lists its cases. Its docstring states the method."""

from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from ..results import Mean
from ..trials import Case
from . import access, codecs, headline, memory, metadata, operations, whole, workloads, zarr


@dataclass(frozen=True)
class Suite:
    cases: Callable[[], Iterator[Case]]
    means: Sequence[Mean] = ()


SUITES = {
    "headline": Suite(headline.headline, headline.MEANS),
    "mount": Suite(whole.mount, [whole.mean_for("mount")]),
    "direct_io": Suite(whole.direct_io, [whole.mean_for("direct_io")]),
    "cat": Suite(whole.cat, [whole.mean_for("cat")]),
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
    "zarr": Suite(zarr.zarr, zarr.MEANS),
    "memory": Suite(memory.memory),
    "growth": Suite(memory.growth),
}
