"""Measures pzfs against h5py on the same files in the same run."""

import argparse
import json
import os
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="SUITE[/REGEX]",
                        help="suites, or the cases in them that match; /REGEX looks in all")
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    parser.add_argument("--generate", action="store_true",
                        help="write the files, into $PZFS_BENCH_DIR or build/bench, and stop")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="medians of N (3)")
    parser.add_argument("--scale", type=float, default=1,
                        help="a frame's side, as a share of 1024; at least 0.125")
    parser.add_argument("--out", type=Path, metavar="STEM",
                        help="write STEM.md and STEM.json (results, beside the files)")
    parser.add_argument("--chart", type=Path, metavar="FILE",
                        help="draw STEM.json from an earlier run as SVG or PNG, and stop")
    args = parser.parse_args()

    # The other modules read these when they are imported.
    os.environ["PZFS_BENCH_SCALE"] = str(args.scale)
    os.environ["PZFS_BENCH_REPEATS"] = str(args.repeats)
    from . import run, settings
    stem = args.out or settings.FOLDER / "results"

    if args.chart:
        from . import chart
        chart.draw(json.loads(Path(f"{stem}.json").read_text()), args.chart)
        return 0
    chosen = run.choose(args.patterns)
    if args.list:
        for name, cases in chosen.items():
            print(*(f"{name}/{case.name}" for case in cases), sep="\n")
        return 0
    run.generate(chosen)
    return 0 if args.generate or run.run(chosen, stem) else 1


sys.exit(main())
