"""The one chart: whole volumes with one chunk a frame, from the results' JSON."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BAR = 0.27


def draw(results: dict[str, Any], path: Path) -> None:
    races = {table["suite"]: {row["name"].partition(".")[0]: row for row in table["rows"]
                              if ".frames" in row["name"] and "pzfs" in row}
             for table in results["tables"]}

    def rate(suite: str, codec: str, who: str) -> float:
        row = races.get(suite, {}).get(codec)
        return float(row["size"] / row[who] / 1e9) if row else 0

    codecs = sorted(races["mount"], key=lambda codec: rate("mount", codec, "peer"))
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pzfs", "font.size": 9})
    figure = Figure(figsize=(7.5, 1.2 + 0.36 * len(codecs)), layout="constrained")
    axes = figure.subplots()
    series = (("h5py", "mount", "peer", "#a6a6a6"), ("pzfs mount", "mount", "pzfs", "#1f5fa8"),
              ("pzfs mount, direct_io", "direct_io", "pzfs", "#7fb2e5"))
    for index, (label, suite, who, colour) in enumerate(series):
        bars = axes.barh([place + (index - 1) * BAR for place in range(len(codecs))],
                         [rate(suite, codec, who) for codec in codecs], BAR, label=label,
                         color=colour)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=6.5)
    axes.set_yticks(range(len(codecs)), codecs)
    axes.set_ylim(len(codecs) - 0.5, -0.5)
    axes.set_xlabel("GB/s, more is better")
    axes.set_title(f"Reading a whole volume, one chunk a frame, on {results['cores']} cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else None)
