"""The steps of scripts/demo that need h5py.

    write FOLDER                  a sample
    choose MOUNT                  prints the path of a volume that is worth reading
    verify MOUNT SOURCE VOLUME    compares it with what another reader gives
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

PZFS = Path(__file__).resolve().parents[1] / "build/pzfs"
LOOK_AT_MOST = 500
QUICK_BYTES = 4 << 30


def write(folder: str) -> None:
    """A noisy ball inside a shell, as a tomograph might see it."""
    rng = np.random.default_rng(1)
    y, x = np.meshgrid(np.linspace(-1, 1, 512), np.linspace(-1, 1, 512), sparse=True)
    Path(folder, "day1").mkdir(parents=True)
    with h5py.File(Path(folder, "day1/scan.h5"), "w") as file:
        data = file.create_dataset("entry/data", (128, 512, 512), "uint16", chunks=(1, 512, 512),
                                   shuffle=True, compression="gzip", compression_opts=1)
        for index, z in enumerate(np.linspace(-1, 1, len(data))):
            radius = np.sqrt(x * x + y * y + z * z)
            data[index] = rng.poisson(40 + 200 * (radius < 0.5) + 400 * (abs(radius - 0.8) < 0.05))
        file["entry/angles"] = np.linspace(0, 180, len(data), dtype="float32")


def choose(mount: str) -> None:
    def appeal(path: Path) -> int:
        size = path.stat().st_size
        return size if size <= QUICK_BYTES else -size

    paths = (Path(folder, name) for folder, _, names in os.walk(mount) for name in names)
    volumes = (path for path in paths if path.suffix == ".raw" and not path.is_symlink())
    for path in sorted(itertools.islice(volumes, LOOK_AT_MOST), key=appeal, reverse=True):
        try:
            path.open("rb").close()
        except OSError:
            continue
        print(path)
        return
    sys.exit("demo: found no dataset that can be read; `pzfs ls` on the folder says why")


def same_as_h5py(volume: Path, file: Path, name: str) -> bool:
    dtype = np.dtype(json.loads(volume.with_suffix(".json").read_bytes())["dtype"])
    if dtype.kind in "SV":
        raise TypeError("only numbers have one flat form")
    with h5py.File(file, "r") as source, volume.open("rb") as raw:
        data = source[name]
        step = (data.chunks or (64,))[0]
        slabs = [slice(z, z + step) for length in data.shape[:1] for z in range(0, length, step)]
        for values in (data[slab] for slab in slabs) if data.shape else [data[()]]:
            expected = np.asarray(values).astype(dtype).tobytes()
            if raw.read(len(expected)) != expected:
                return False
        return not raw.read(1)


def verify(mount: str, source: str, volume: str) -> None:
    root = Path(source) if Path(source).is_dir() else Path(source).parent
    path = root / Path(volume).relative_to(mount)
    file = next(parent for parent in path.parents if parent.is_file())
    try:
        same = same_as_h5py(Path(volume), file, str(path.relative_to(file).with_suffix("")))
        reader = "h5py"
    except (OSError, KeyError, TypeError):
        with subprocess.Popen([PZFS, "cat", path], stdout=subprocess.PIPE) as cat:
            same = subprocess.run(["cmp", "-", volume], stdin=cat.stdout).returncode == 0
        reader = "`pzfs cat` (h5py cannot read this one)"
    if not same:
        sys.exit(f"The bytes differ from those of {reader}.")
    print(f"Verified: every byte equals that of {reader}.")


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "write":
        write(*arguments)
    elif action == "choose":
        choose(*arguments)
    else:
        verify(*arguments)
