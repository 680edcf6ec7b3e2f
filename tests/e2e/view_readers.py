"""Reads the views of a mount with other people's programs, and compares them with h5py.

    view_readers.py FUNCTION    with $SRC and $MNT set
"""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import tifffile
from numpy.testing import assert_array_equal

SRC, MNT = Path(os.environ["SRC"]), Path(os.environ["MNT"])

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
NUMBERS = INTEGERS + ["float32", "float64"]
IMAGEJ_TYPES = ["uint8", "uint16", "int16", "int32", "float32", "int8", "float16"]
WIDENED = {"int8": "int16", "float16": "float32"}
NAMES = ["two words", "café µCT", "100%d", "a@1", "LIST", " lead", "=x", "C:d", "~t",
         "a b c d e", "k:=v", "back\\slash"]
# With gaps, and with members that are listed in another order than they lie.
TABLE = np.dtype({"names": ["=name", "é's", "at", "inner"], "offsets": [24, 0, 10, 40],
                  "formats": ["S12", ">f8", ("i2", 2), [("n", "u8"), ("z", "c8")]], "itemsize": 60})
# Both are past 4 GiB, and written only in the frames that are looked at.
HUGE_SHAPE, HUGE_FRAMES = (2100, 1024, 1024), (0, 1025, 2099)


def make_sources():
    rng = np.random.default_rng(1)

    def noise(dtype, shape):
        if np.dtype(dtype).kind == "f":
            return (rng.integers(-2000, 2000, shape) / 8).astype(dtype)
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    with h5py.File(SRC / "v.h5", "w") as f:
        for dtype in NUMBERS + ["float16"]:
            f.create_dataset(dtype, data=noise(dtype, (5, 13, 7)), chunks=(2, 4, 7),
                             compression="gzip")
        f["big-endian"] = noise("int16", (5, 13, 7)).astype(">i2")
        f["bool"] = noise("int8", (5, 13, 7)) > 0
        f["plane"] = noise("uint16", (13, 7))
        f["movie"] = noise("uint16", (2, 3, 13, 7))
        f["five"] = noise("uint16", (2, 2, 3, 13, 7))
        f["many"] = noise("uint8", (1501, 1, 3))
        f["endless"] = noise("uint8", (70000, 1, 3))
        for name in NAMES:
            f[name] = noise("uint16", (2, 13, 7))
        f["table"] = np.array([(b'=1+"2",3', 0.1, (-1, 2), (2 ** 64 - 1, 1 - 2.5j)),
                               (b"two\nlines", -1e300, (3, 4), (0, -1 + 0j))], TABLE)
        f["colour"] = noise("uint8", (2, 13, 7, 3))
        f["channels"] = noise("uint16", (2, 4, 13, 7, 3))
        reals = rng.normal(size=(300, 70)) * 10.0 ** rng.integers(-30, 30, 70)
        f.create_dataset("reals", data=reals, chunks=(32, 32), compression="gzip")
        f["line"] = noise("int32", 9)
        f["scalar"] = 2.5
        f["empty"] = np.zeros((0, 3, 3), "uint8")
        f["complex"] = noise("float32", (3, 8)).view("complex64")
        f["text"] = np.array([[b"ab", b"cde"]])
        f["record"] = np.array([(1, 2.5), (3, 4.5)], "<u2,<f8")
        f.create_dataset("huge-colour", (*HUGE_SHAPE, 3), "uint8", chunks=(1, 64, 1024, 3),
                         compression="gzip")[-1, 1, 2] = 1, 2, 3
        for dtype in ("uint16", "uint32"):
            huge = f.create_dataset(f"huge-{dtype}", HUGE_SHAPE, dtype, chunks=(1, 256, 1024),
                                    compression="gzip")
            for frame in HUGE_FRAMES:
                huge[frame, :16, :16] = noise(dtype, (16, 16))


def stored(name, index=()):
    with h5py.File(SRC / "v.h5") as f:
        values = np.asarray(f[name][index])
    return values.astype(values.dtype.newbyteorder("<"))


def in_tiff(name):
    values = stored(name)
    return values.astype(WIDENED.get(values.dtype.name, values.dtype))


def view(name, extension):
    return MNT / "v.h5" / f"{name}.{extension}"


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (found, expected)
    assert_array_equal(found, expected)


def run(*command):
    """Returns the output of a program, which must have no complaint."""
    done = subprocess.run(command, capture_output=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, b""), (command, done.stderr, done.stdout[-999:])
    return done.stdout


def read_with_numpy():
    others = ["float16", "big-endian", "bool", "plane", "five", "line", "scalar", "empty",
              "complex", "text"]
    for name in NUMBERS + others + NAMES:
        assert_same(np.load(view(name, "npy")), stored(name))
    assert_same(np.load(view("record", "npy")), stored("record"))
    table = np.load(view("table", "npy"))
    assert sorted(table.dtype.names) == sorted(TABLE.names)
    for field in TABLE.names:
        assert_array_equal(table[field], stored("table")[field])
    mapped = np.load(view("huge-uint16", "npy"), mmap_mode="r")
    assert (mapped.offset, mapped.shape) == (4096, HUGE_SHAPE)
    assert_same(mapped[-1], stored("huge-uint16", -1))


def read_with_tifffile():
    for name in NUMBERS + ["float16", "big-endian", "plane", "movie"] + NAMES:
        for extension in ("tif", "tiff", "btf"):
            with tifffile.TiffFile(view(name, extension)) as tiff:
                assert tiff.is_bigtiff == (extension == "btf")
                assert_same(tiff.asarray(), in_tiff(name))
        frames = in_tiff(name).reshape(-1, 13, 7)
        with tifffile.TiffFile(view(name, "tif")) as tiff:
            assert tiff.pages[0].dataoffsets == (4096,)
            assert_same(np.stack([page.asarray() for page in tiff.pages]), frames)
        files = sorted(view(name, "frames").iterdir())
        assert_same(np.stack([tifffile.imread(file) for file in files]), frames)
    assert_same(tifffile.imread(view("bool", "tif")), stored("bool").astype("uint8"))
    assert_same(tifffile.imread(view("five", "tif")), stored("five").reshape(4, 3, 13, 7))
    assert_same(tifffile.imread(view("endless", "tif")), stored("endless"))
    for name in ("huge-uint16", "huge-uint32"):
        mapped = tifffile.memmap(view(name, "tif"), mode="r")
        assert mapped.shape == HUGE_SHAPE
        for frame in HUGE_FRAMES:
            assert_same(mapped[frame], stored(name, frame))


def copied_by_libtiff(source):
    with tempfile.NamedTemporaryFile(suffix=".tif") as copy:
        run("tiffcp", "-c", "zip", source, copy.name)
        with tifffile.TiffFile(copy.name) as tiff:
            return np.stack([page.asarray() for page in tiff.pages])


def read_with_libtiff():
    for name in NUMBERS + ["float16", "plane", "five", "many"]:
        frames = in_tiff(name).reshape(-1, *stored(name).shape[-2:])
        assert_same(copied_by_libtiff(view(name, "tif")), frames)
    assert_same(copied_by_libtiff(view("huge-uint16", "frames") / "002099.tif")[0],
                stored("huge-uint16", 2099))
    # The most frames that fit in 4 GiB, and a BigTIFF.
    assert_same(copied_by_libtiff(f"{view('huge-uint16@53:', 'tif')},2046")[0],
                stored("huge-uint16", 2099))
    assert_same(copied_by_libtiff(f"{view('huge-uint32', 'tif')},2099")[0],
                stored("huge-uint32", 2099))
    assert_same(copied_by_libtiff(f"{view('huge-uint16', 'btf')},2099")[0],
                stored("huge-uint16", 2099))
    assert subprocess.run(["tiffinfo", view("huge-uint16", "tif")], timeout=100).returncode == 1


TEEM_TYPES = dict(zip(
    ["unsigned char", "unsigned short", "unsigned int", "unsigned long long int", "signed char",
     "short", "int", "long long int", "float", "double"], NUMBERS))


def read_with_teem():
    for name in NUMBERS + ["plane", "five"] + NAMES:
        output = run("teem-unu", "save", "-f", "nrrd", "-e", "raw", "-en", "little",
                     "-i", view(name, "nhdr"))
        header, values = output.split(b"\n\n", 1)
        fields = dict(line.split(": ", 1) for line in header.decode().split("\n") if ": " in line)
        shape = [int(size) for size in reversed(fields["sizes"].split())]
        assert_same(np.frombuffer(values, TEEM_TYPES[fields["type"]]).reshape(shape), stored(name))


IDENTITY = """
(Transform "TranslationTransform") (NumberOfParameters 3) (TransformParameters 0 0 0)
(FixedImageDimension 3) (MovingImageDimension 3) (Size 7 13 {}) (Index 0 0 0)
(Spacing 1 1 1) (Origin 0 0 0) (Direction 1 0 0 0 1 0 0 0 1) (UseDirectionCosines "true")
(ResampleInterpolator "FinalBSplineInterpolator") (FinalBSplineInterpolationOrder 0)
(ResultImageFormat "mhd") (ResultImagePixelType "float")
""".replace(") (", ")\n(")


def itk_frames(path, count):
    """transformix, from elastix, reads an image with ITK and copies it as float32."""
    with tempfile.TemporaryDirectory() as folder:
        identity = Path(folder, "identity.txt")
        identity.write_text(IDENTITY.format(count))
        command = "transformix", "-in", path, "-tp", identity, "-out", folder
        if subprocess.run(command, capture_output=True, timeout=100).returncode != 0:
            return None
        return np.fromfile(Path(folder, "result.raw"), "<f4").reshape(count, 13, 7)


def read_with_itk():
    # ITK splits the header's own path at a backslash, and fails.
    for name in NUMBERS + [name for name in NAMES if "\\" not in name]:
        expected = stored(name).astype("float32")
        assert_array_equal(itk_frames(view(name, "mhd"), len(expected)), expected)


def pillow_frames(path, count):
    from PIL import Image, ImageSequence, UnidentifiedImageError
    try:
        return np.stack([np.array(frame) for frame in ImageSequence.Iterator(Image.open(path))])
    except UnidentifiedImageError:
        return None


def fabio_frames(path, count):
    import fabio
    try:
        image = fabio.open(str(path))
    except OSError:
        return None
    if image.data is None:  # it has logged an error
        return None
    return np.stack([image.getframe(index).data for index in range(image.nframes)])


def read_tiff_or_refuse():
    """Each reader gives the right values of the types that it has, and refuses the rest."""
    wide_integers = {"int32", "uint32", "int64", "uint64"}
    for reader, refused in ((itk_frames, wide_integers | {"float64"}),
                            (pillow_frames, wide_integers | {"float64"}), (fabio_frames, ())):
        for name in NUMBERS + ["float16"]:
            found = reader(view(name, "tif"), 5)
            assert (found is None) == (name in refused), (reader, name)
            if found is not None:
                assert_array_equal(found, stored(name))
        for name in ("huge-uint16", "endless"):
            assert reader(view(name, "tif"), 5) is None, (reader, name)
    assert_array_equal(pillow_frames(view("int32", "btf"), 5), stored("int32"))


# Each line of the argument's file is "command|options|slices". Prints a corner of each slice.
MACRO = r"""
setBatchMode(true);
jobs = split(File.openAsString(getArgument()), "\n");
for (j = 0; j < jobs.length; j++) {
    job = split(jobs[j], "|");
    run(job[0], job[1]);
    line = "RESULT " + getWidth() + " " + getHeight() + " " + nSlices;
    slices = split(job[2], ",");
    for (s = 0; s < slices.length; s++) {
        setSlice(parseInt(slices[s]) + 1);
        for (y = 0; y < 13; y++)
            for (x = 0; x < 7; x++)
                line += " " + d2s(getValue(x, y), 3);
    }
    print(line);
    close();
}
"""


def imagej_jobs():
    def raw(link, image, shape, extra=""):
        return ("Raw...", f"open=[{MNT / 'v.h5' / link}] image=[{image}] width={shape[2]} "
                f"height={shape[1]} number={shape[0]} little-endian{extra}")

    def tiff(command, name):
        return command, f"open=[{view(name, 'tif')}]"

    def sequence(name, extra):
        return "Image Sequence...", f"open=[{view(name, 'frames')}/] sort{extra}"

    for extra in ("", " use"):
        yield "uint16", raw("uint16_7x13x5.u16le.raw", "16-bit Unsigned", (5, 13, 7), extra)
        yield "float32", raw("float32_7x13x5.f32le.raw", "32-bit Real", (5, 13, 7), extra)
        yield "uint16", sequence("uint16", extra)
    for name in IMAGEJ_TYPES + ["plane", "movie", "five"]:
        yield name, tiff("Open...", name)
    yield "movie", tiff("TIFF Virtual Stack...", "movie")
    yield "huge-uint16", tiff("TIFF Virtual Stack...", "huge-uint16")
    yield "huge-uint16", raw("huge-uint16.raw", "16-bit Unsigned", HUGE_SHAPE, " use")


def run_imagej(macro, lines):
    """Returns the words of each line that the macro prints after RESULT."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "show.ijm").write_text(macro)
        Path(folder, "jobs").write_text("\n".join(lines))
        output = subprocess.run(
            ["xvfb-run", "-a", "timeout", "90", "java", f"-Duser.home={folder}", "-jar",
             "/usr/share/java/ij.jar", "-batch", f"{folder}/show.ijm", f"{folder}/jobs"],
            stdout=subprocess.PIPE, text=True).stdout
    results = [line.split()[1:] for line in output.splitlines() if line.startswith("RESULT")]
    assert len(results) == len(lines), output[-999:]
    return results


def read_with_imagej():
    lines, expected = [], []
    for name, (command, options) in imagej_jobs():
        if name.startswith("huge"):
            shape, slices = HUGE_SHAPE, HUGE_FRAMES
            corners = stored(name, np.s_[list(slices), :13, :7])
        else:
            corners = stored(name).reshape(-1, 13, 7)
            shape, slices = corners.shape, range(len(corners))
        lines.append(f"{command}|{options}|{','.join(map(str, slices))}")
        expected.append(np.concatenate([shape[::-1], corners.astype("float32").ravel()]))
    for line, result, values in zip(lines, run_imagej(MACRO, lines), expected):
        assert_array_equal(np.array(result, float), values, line)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
