"""The one chart: whole volumes with one chunk a frame, from the suite `headline`."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BAR = 0.27


def draw(results: dict[str, Any], path: Path) -> None:
    # Rows are named as in "mount, gzip.frames (256 MiB)".
    races = {row["name"].partition(".frames")[0]: row for table in results["tables"]
             if table["suite"] == "headline" for row in table["rows"] if ".frames" in row["name"]}

    def rate(interface: str, codec: str, who: str) -> float:
        row = races.get(f"{interface}, {codec}", {})
        return float(row["size"] / row[who] / 1e9) if who in row else 0

    codecs = sorted((name.removeprefix("mount, ") for name in races if name.startswith("mount, ")),
                    key=lambda codec: rate("mount", codec, "peer"))
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pzfs", "font.size": 9})
    figure = Figure(figsize=(7.5, 1.2 + 0.36 * len(codecs)), layout="constrained")
    axes = figure.subplots()
    series = (("h5py", "mount", "peer", "#a6a6a6"), ("pzfs mount", "mount", "pzfs", "#1f5fa8"),
              ("pzfs mount, direct_io", "direct_io", "pzfs", "#7fb2e5"))
    for index, (label, interface, who, colour) in enumerate(series):
        bars = axes.barh([place + (index - 1) * BAR for place in range(len(codecs))],
                         [rate(interface, codec, who) for codec in codecs], BAR, label=label,
                         color=colour)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=6.5)
    axes.set_yticks(range(len(codecs)), codecs)
    axes.set_ylim(len(codecs) - 0.5, -0.5)
    axes.set_xlabel("GB/s, more is better")
    axes.set_title(f"Reading a whole volume, one chunk a frame, on {results['cores']} cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else None)
