"""Checks that views carry spacing and axes, and reads the formats of single fields.

    view_meaning.py FUNCTION    with $SRC and $MNT set, after view_readers.py has made the sources
"""
import csv
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from view_readers import (HUGE_SHAPE, IDENTITY, NUMBERS, assert_same, copied_by_libtiff, run,
                          run_imagej, stored, view)

CALIBRATED = "uint16@spacing=2,0.325,0.325um"
CHANNELS = "channels@dims=tzyxc@spacing=1.5s,2um,325_325nm"

# For each file: its calibration, its dimensions, and one pixel of its last channel and slice.
MACRO = r"""
setBatchMode(true);
files = split(File.openAsString(getArgument()), "\n");
for (j = 0; j < files.length; j++) {
    run("TIFF Virtual Stack...", "open=[" + files[j] + "]");
    getDimensions(width, height, c, z, t);
    getVoxelSize(dx, dy, dz, unit);
    unit = replace(unit, getInfo("micrometer.abbreviation"), "um");
    Stack.setPosition(c, z, 1);
    print("RESULT", unit, width, height, c, z, t, bitDepth(), dx, dy, dz, Stack.getFrameInterval(),
          d2s(getPixel(2, 1) & 0xFFFFFF, 0));
    close();
}
"""


def in_imagej():
    def rgb(pixel):
        return int.from_bytes(pixel.tobytes(), "big")

    jobs = {
        CALIBRATED: ("um", 7, 13, 1, 5, 1, 16, 0.325, 0.325, 2, 0, stored("uint16")[4, 1, 2]),
        CHANNELS: ("nm", 7, 13, 3, 4, 2, 16, 325, 325, 2000, 1.5,
                   stored("channels")[0, 3, 1, 2, 2]),
        "colour@dims=zyxs": ("pixels", 7, 13, 1, 2, 1, 24, 1, 1, 1, 0,
                             rgb(stored("colour")[1, 1, 2])),
        "movie@dims=czyx": ("pixels", 7, 13, 2, 3, 1, 16, 1, 1, 1, 0, stored("movie")[1, 2, 1, 2]),
        "huge-colour@dims=zyxs": ("pixels", 1024, 1024, 1, HUGE_SHAPE[0], 1, 24, 1, 1, 1, 0,
                                  0x10203),
        "huge-uint16@spacing=3,1,2mm": ("mm", 1024, 1024, 1, HUGE_SHAPE[0], 1, 16, 2, 1, 3, 0,
                                        stored("huge-uint16", np.s_[-1, 1, 2])),
    }
    results = run_imagej(MACRO, [str(view(name, "tif")) for name in jobs])
    for (name, expected), found in zip(jobs.items(), results):
        assert found[0] == expected[0], (name, found)
        assert_allclose(np.array(found[1:], float), expected[1:], err_msg=name)


def in_tifffile():
    def check(name, axes, expected):
        for extension in ("tif", "btf"):
            with tifffile.TiffFile(view(name, extension)) as tiff:
                assert tiff.series[0].axes == axes, (name, tiff.series[0].axes)
                assert_same(tiff.asarray(), expected)

    check(CHANNELS, "TZCYX", stored("channels").transpose(0, 1, 4, 2, 3))
    check("colour@dims=tyxs", "TYXS", stored("colour"))
    check("colour@0@axes=2,0,1@dims=syx", "YXS", stored("colour")[0])
    check("channels@0,0@dims=yxs", "CYX", stored("channels")[0, 0].transpose(2, 0, 1))
    check("uint16@dims=xyz", "ZYX", stored("uint16").T)
    check("uint16@dims=zyx@axes=1,0,2", "ZYX", stored("uint16").transpose(1, 0, 2))
    assert_same(copied_by_libtiff(view("colour@dims=zyxs", "tif")), stored("colour"))
    assert_same(tifffile.imread(view("colour@dims=zyxs", "frames") / "000001.tif"),
                stored("colour")[1])
    huge = tifffile.memmap(view("huge-colour@dims=zyxs", "tif"), mode="r")
    assert (huge.shape, list(huge[-1, 1, 2])) == ((*HUGE_SHAPE, 3), [1, 2, 3])
    for path in (view(CALIBRATED, "btf"), view(CALIBRATED, "frames") / "000004.tif"):
        with tifffile.TiffFile(path) as tiff:
            assert tiff.pages[-1].tags["XResolution"].value == (40, 13)
            assert (tiff.imagej_metadata["unit"], tiff.imagej_metadata["spacing"]) == ("um", 2)


def in_headers():
    # ITK resamples on this grid, so the copy equals the image only if it has read the spacing.
    grid = IDENTITY.format(5).replace("Spacing 1 1 1", "Spacing 0.325 0.325 2")
    for name in (CALIBRATED, "uint16@dims=zyx@spacing=0.002mm,0.325,0.325um"):
        for extension in ("nhdr", "mhd"):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "grid.txt").write_text(grid)
                run("transformix", "-in", view(name, extension), "-tp", f"{folder}/grid.txt",
                    "-out", folder)
                assert_array_equal(np.fromfile(f"{folder}/result.raw", "<f4"),
                                   stored("uint16").ravel())

    output = run("teem-unu", "save", "-f", "nrrd", "-i", view(CHANNELS, "nhdr"))
    header, values = output.split(b"\n\n", 1)
    assert values == stored("channels").tobytes()
    for line in (b"spacings: nan 325 325 2000 1.5", b"kinds: list space space space time",
                 b'units: "" "nm" "nm" "nm" "s"'):
        assert line in header.lower(), header
    assert b"RGB-color" in run("teem-unu", "save", "-f", "nrrd", "-i",
                               view("colour@dims=zyxs", "nhdr"))
    assert "DimSize = 7 13 2\nElementNumberOfChannels = 3\n" in view(
        "colour@dims=zyxs", "mhd").read_text()


def in_json():
    def axes(name):
        facts = json.loads(view(name, "json").read_text())
        return [facts.get(key) for key in ("shape", "dims", "spacing", "units")]

    assert axes(f"{CHANNELS}@1,::-2@dtype=float32@bin=2@axes=3,0,1,2") == [
        [3, 2, 6, 3], ["c", "z", "y", "x"], [None, 4, 650, 650], [None, "um", "nm", "nm"]]
    assert axes("uint16@spacing=0.5@None") == [[1, 5, 13, 7], None, [None] * 3 + [0.5], None]


def in_mrcfile():
    import mrcfile

    def check(name, expected, space_group):
        report = io.StringIO()
        assert mrcfile.validate(str(view(name, "mrc")), report), report.getvalue()
        with mrcfile.open(view(name, "mrc")) as mrc:
            assert_same(mrc.data, expected)
            assert mrc.header.ispg == space_group
            return mrc.voxel_size.tolist()

    for name in ("int8", "int16", "uint16", "float16", "float32"):
        check(name, stored(name), 1)
    check("uint8", stored("uint8").astype("uint16"), 1)
    check("float64@dtype=float32@dims=tyx", stored("float64").astype("float32"), 0)
    check("plane", stored("plane"), 0)
    check("complex", stored("complex"), 0)
    check("movie", stored("movie"), 401)
    assert_allclose(check(CALIBRATED, stored("uint16"), 1), (3250, 3250, 20000))
    with mrcfile.mmap(view("huge-uint16", "mrc")) as mrc:
        assert_same(np.array(mrc.data[-1]), stored("huge-uint16", -1))


def in_segyio():
    import segyio

    path = str(view("float32@spacing=12.5,25m,4ms", "sgy"))
    assert_same(segyio.tools.cube(path), stored("float32"))
    with segyio.open(path) as f:
        assert (list(f.ilines), list(f.xlines)) == (list(range(1, 6)), list(range(1, 14)))
        assert_array_equal(f.samples, 4 * np.arange(7))
        assert_same(f.xline[3], stored("float32")[:, 2])
        last = f.header[-1]
        assert [last[place] for place in (71, 181, 185)] == [-100, 12 * 2500, 4 * 1250]
        assert bytes(f.text[0])[3040:3054] == b"C39 SEG Y REV1"
    with segyio.open(str(view("plane@dtype=float32", "sgy"))) as f:
        assert_array_equal(f.trace.raw[:], stored("plane"))
    # Its chunks are large enough to be used in place, and the reads start inside samples.
    path = view("huge-uint16@1025@dtype=float32", "sgy")
    pieces = run("dd", f"if={path}", "iflag=direct", "bs=700001", "status=none")
    assert_array_equal(np.frombuffer(pieces, ">f4", offset=3600).reshape(1024, -1)[:, 60:],
                       stored("huge-uint16", 1025))
    with segyio.open(str(view("huge-uint16@dtype=float32", "sgy")), ignore_geometry=True) as f:
        assert_array_equal(f.trace[2099 * 1024 + 5], stored("huge-uint16", np.s_[2099, 5]))
        assert f.header[-1][189] == 2100


def in_rsf():
    """Debian has no Madagascar, so this parses the header itself."""
    for name, kind in (("uint8", "uchar"), ("int16", "short"), ("line", "int"),
                       ("float32", "float"), ("float64", "double"), ("complex", "complex")):
        header, values = view(f"{name}@spacing=0.004s", "rsf").read_bytes().split(b"\f\f\4", 1)
        words = dict(word.replace('"', "").split("=") for word in header.decode().split())
        expected = stored(name)
        assert values == expected.tobytes()
        assert [int(words[f"n{n}"]) for n in range(expected.ndim, 0, -1)] == list(expected.shape)
        assert [words[key] for key in ("in", "data_format", "esize", "d1", "unit1")] == [
            "stdin", f"native_{kind}", str(expected.itemsize), "0.004", "s"]


def in_csv():
    def rows(name):
        with view(name, "csv").open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    for name in NUMBERS + ["float16"]:
        assert_same(np.loadtxt(view(f"{name}@0", "csv"), name, delimiter=","), stored(name, 0))
    assert_same(np.loadtxt(view("reals", "csv"), delimiter=","), stored("reals"))
    assert_same(np.loadtxt(view("complex", "csv"), "c8", delimiter=","), stored("complex"))
    assert rows("line") == [[str(value)] for value in stored("line")]
    assert (rows("scalar"), rows("text"), rows("line@0:0")) == ([["2.5"]], [["ab", "cde"]], [])
    assert rows("table") == [
        ["'=name", "é's", "at[0]", "at[1]", "inner.n", "inner.z"],
        ["'=1+\"2\",3", "0.1", "-1", "2", "18446744073709551615", "(1.0-2.5j)"],
        ["two\nlines", "-1e+300", "3", "4", "0", "(-1.0+0.0j)"]]
    assert rows("record@0:0") == [["f0", "f1"]]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
