"""What the suites find, and its Markdown and JSON forms."""

import math
import re
import statistics
from dataclasses import asdict, dataclass, field
from typing import Any, Sequence

from .timing import cpu_of

CAP = 0.85
NEAR_LIMIT = 1.1


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def verdict(met: bool | None) -> str:
    return {None: "", True: "met", False: "**missed**"}[met]


@dataclass
class Race:
    """The seconds that one job takes pzfs, its peer and the constant-bytes filesystem."""

    name: str
    size: int  # bytes delivered; 0 where a rate would mean nothing
    pzfs: float
    peer: float
    target: float | None  # times the peer's speed; infinite where the cap is the target
    ceiling: float | None = None
    limit: float | None = None  # the CPU time of decoding and of FUSE, shared by all cores

    COLUMNS = ("Workload", "Unit", "pzfs", "Peer", "Ceiling", "Limit", "Busy cores", "Ratio",
               "Target", "")

    @property
    def ratio(self) -> float:
        return self.peer / self.pzfs

    @property
    def meets_cap(self) -> bool:
        return self.ceiling is not None and self.ceiling / self.pzfs >= CAP

    @property
    def meets_limit(self) -> bool:
        return self.limit is not None and self.pzfs <= NEAR_LIMIT * self.limit

    @property
    def capped_target(self) -> float | None:
        if self.target is None or self.ceiling is None:
            return self.target
        return min(self.target, CAP * self.peer / self.ceiling)

    @property
    def met(self) -> bool | None:
        return None if self.capped_target is None else self.ratio >= self.capped_target

    def shown(self, seconds: float | None) -> float | None:
        return seconds and (self.size / seconds / 1e6 if self.size else seconds * 1e3)

    def cells(self) -> Sequence[str]:
        target = figure(self.capped_target) + " (cap)" * (self.capped_target != self.target)
        times = (self.pzfs, self.peer, self.ceiling, self.limit)
        remarks = (verdict(self.met), "at the cap" * self.meets_cap,
                   "at the limit" * self.meets_limit)
        return (self.name, "MB/s" if self.size else "ms",
                *(figure(self.shown(time)) for time in times),
                figure(cpu_of(self.pzfs) / self.pzfs or None), f"{self.ratio:.2f}", target,
                ", ".join(filter(None, remarks)))


@dataclass
class Bound:
    """A quantity that must stay at or under a limit, or at or over it."""

    name: str
    unit: str
    value: float
    limit: float | None
    at_least: bool = False

    COLUMNS = ("Quantity", "Unit", "Value", "Target", "")

    @property
    def met(self) -> bool | None:
        if self.limit is None:
            return None
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def cells(self) -> Sequence[str]:
        limit = "" if self.limit is None else "≤≥"[self.at_least] + " " + figure(self.limit)
        return (self.name, self.unit, figure(self.value), limit, verdict(self.met))


@dataclass
class Failure:
    name: str
    reason: str

    COLUMNS = ("Failed", "Reason")
    met = False

    def cells(self) -> Sequence[str]:
        return (self.name, " ".join(self.reason.replace("|", " ").split()))


Row = Race | Bound | Failure


@dataclass(frozen=True)
class Mean:
    """Over the rows whose names match a pattern."""

    name: str
    pattern: str
    target: float


@dataclass
class Table:
    suite: str
    method: str
    rows: list[Row] = field(default_factory=list)

    def add_mean(self, mean: Mean) -> None:
        ratios = [row.ratio for row in self.rows
                  if isinstance(row, Race) and re.match(mean.pattern, row.name)]
        if ratios:
            self.rows.append(Bound(f"{mean.name}: geometric mean of {len(ratios)} rows", "ratio",
                                   statistics.geometric_mean(ratios), mean.target, True))

    def markdown(self) -> str:
        parts = [f"## {self.suite}", self.method]
        for kind in (Race, Bound, Failure):
            rows = [row for row in self.rows if type(row) is kind]
            if rows:
                heads = rows[0].COLUMNS
                lines = [heads, ["---"] * len(heads), *(row.cells() for row in rows)]
                parts.append("\n".join(f"| {' | '.join(cells)} |" for cells in lines))
        return "\n\n".join(parts) + "\n"

    def json(self) -> dict[str, Any]:
        rows = [{key: "cap" if value == math.inf else value for key, value in asdict(row).items()}
                | {"met": row.met} for row in self.rows]
        return {"suite": self.suite, "method": self.method, "rows": rows}
