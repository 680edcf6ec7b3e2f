"""Checks metadata, and that each convention reaches the .json and the views.

    conventions.py FUNCTION    with $SRC and $MNT set, after make_sources
"""
import csv
import json
import os
import subprocess
import sys

import h5py
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from convention_files import (BRIGHT, COMPLEX, CUBE, IMARIS, MEANINGS, MOVIE, PICTURE, WRITERS,
                              attach, letters, put, put_group)
from hdf5_files import facts, little, raw
from scenes import MNT, SRC, soon, stat

KEYS = ("dims", "spacing", "units", "true_shape", "true_dtype")


def make_sources():
    for name, write in WRITERS.items():
        with h5py.File(SRC / name, "w") as file:
            write(file)


def pzfs_ls(name):
    rows = json.loads(subprocess.check_output([os.environ["PZFS"], "ls", "--json", name], cwd=SRC))
    return {row.pop("path"): row for row in rows}


def meaning(described):
    return {key: described[key] for key in KEYS if key in described}


def attributes():
    awkward = {'a "b"\n\\': 0.1, "ü": [1, 2]}
    with h5py.File(SRC / "attributes.h5", "w") as file:
        file.attrs.update(instrument="Süd", version=letters("5.5.0"))
        put_group(file, "awkward", **awkward)
        put_group(file, "bare")
        put(put_group(file, "dataset", own=1), "attributes", [5], theirs=2)
        put_group(put_group(file, "group", own=1), "attributes.json")
    root = MNT / "attributes.h5"

    assert facts("attributes.h5/attributes") == {"instrument": "Süd", "version": "5.5.0"}
    assert facts("attributes.h5/awkward/attributes") == awkward
    assert ":0.1," in (root / "awkward/attributes.json").read_text()
    assert os.listdir(root / "awkward") == ["attributes.json"]
    assert os.listdir(root / "bare") == [] and facts("attributes.h5/bare/attributes") == {}
    assert facts("attributes.h5/dataset/attributes")["attributes"] == {"theirs": 2}
    assert (root / "group/attributes.json").is_dir()
    for group in ("dataset", "group"):
        assert {"attributes.json", "attributes.json~"} <= set(os.listdir(root / group))
        assert json.loads((root / group / "attributes.json~").read_text()) == {"own": 1}
    assert list(pzfs_ls("attributes.h5")) == ["attributes.h5/dataset/attributes"]


def values():
    text = h5py.string_dtype()
    cases = {
        "real": (293.15, 293.15), "nan": (np.float32("nan"), "NaN"), "flag": (True, True),
        "big": (np.array([[1, -2]], ">i4"), [[1, -2]]), "most": (np.arange(64), list(range(64))),
        "extremes": ([1e300, -5e-324, -np.inf, 1e16, -0.0], [1e300, -5e-324, "-Infinity", 1e16, 0]),
        "wide": (np.array([2**64 - 1, 1], "u8"), [str(2**64 - 1), 1]), "half": (np.float16(2), 2),
        "too_many": (np.arange(65), None), "nothing": (np.zeros((2, 0)), [[], []]),
        "fixed": (np.array(b"ab", "S5"), "ab"), "variable": ("Zähne", "Zähne"),
        "list": (np.array(["a", "", "=b\n"], text), ["a", "", "=b\n"]),
        "long_list": (np.array(["a"] * 65, text), None),
        "letters": (letters("x" * 100), "x" * 100),
        "rows": (letters("ab\0cde").reshape(2, 3), ["ab", "cde"]),
        "record": (np.array([(1, "a")], [("n", "u1"), ("name", text)]), [{"n": 1, "name": "a"}]),
    }
    with h5py.File(SRC / "values.h5", "w") as file:
        for name, (data, _) in cases.items():
            file[name] = data
        for name in ("packed", "spoilt"):
            file.create_dataset(name, data=np.arange(60), chunks=(25,), compression="gzip")
        chunk = file["spoilt"].id.get_chunk_info(1)
        layout = h5py.VirtualLayout((2, 2), "f4")
        layout[1] = h5py.VirtualSource(file["packed"])[3:5]
        file.create_virtual_dataset("virtual", layout, fillvalue=0.5)
    with open(SRC / "values.h5", "r+b") as file:
        file.seek(chunk.byte_offset + 8)
        file.write(b"\xff" * 8)

    expected = {f"values.h5/{name}": value for name, (_, value) in cases.items()}
    expected.update({"values.h5/packed": list(range(60)), "values.h5/spoilt": None,
                     "values.h5/virtual": [[0.5, 0.5], [3, 4]], "a.mat/text": "Süd €😀",
                     "a.mat/lines": ["ab", "cd"], "a.mat/blank": "", "a.mat/empty": []})
    for stem, value in expected.items():
        assert facts(stem).get("value") == value and "error" not in facts(stem), facts(stem)
    for stem, row in pzfs_ls("values.h5").items():
        assert row.get("value") == expected[stem], row


def strings_in_csv():
    text = h5py.string_dtype()
    words = [f"={number} \"é\",\n" for number in range(5000)]
    columns = [("=name", text), ("size", ">f4"), ("at", [("n", "u8"), ("pair", "i1", 2)])]
    with h5py.File(SRC / "strings.h5", "w") as file:
        file.create_dataset("words", data=words, dtype=text, compression="gzip")
        file["grid"] = np.array([["a", "007"], ["", "d"]], text)
        file["one"], file["link"] = "only", h5py.SoftLink("/one")
        file["cube"] = np.full((1, 1, 1), "a", text)
        file["table"] = np.array([("NaN", 0.1, (2**64 - 1, (1, -2))), ("-b", -np.inf, (0, 0))],
                                 columns)

    def rows(name):
        with open(MNT / f"strings.h5/{name}.csv", newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    assert rows("words") == [[f"'{word}"] for word in words]
    assert rows("grid") == [["a", "007"], ["", "d"]] and rows("link") == [["only"]]
    assert rows("table") == [["'=name", "size", "at.n", "at.pair[0]", "at.pair[1]"],
                             ["NaN", "0.1", str(2**64 - 1), "1", "-2"],
                             ["'-b", "-Infinity", "0", "0", "0"]]
    assert {name[:-4] for name in os.listdir(MNT / "strings.h5") if name.endswith(".csv")} == {
        "words", "grid", "one", "link", "table"}


def odd_fields():
    table = np.array([(1, 2, [[3, 4], [5, 6]])],
                     [("counts/s", "i2"), ("counts", "i2"), ("a b", "i1", (2, 2))])
    with h5py.File(SRC / "fields.h5", "w") as file:
        file["table"] = table
    stem = MNT / "fields.h5/table"
    for step, name in (("counts%2Fs", "counts/s"), ("counts", "counts"), (" a b @:", "a b")):
        assert_array_equal(np.load(f"{stem}@field={step}.npy"), table[name])
    assert stem.with_suffix(".csv").read_text() == (
        "counts/s,counts,a b[0][0],a b[0][1],a b[1][0],a b[1][1]\n1,2,3,4,5,6\n")


def descriptions():
    def check(stem, described):
        expected = dict(MEANINGS[stem])
        words, notes = expected.pop("notes", []), described.get("notes", [])
        assert meaning(described) == expected, (stem, meaning(described))
        assert len(notes) == len(words) and all(map(str.__contains__, notes, words)), (stem, notes)

    for stem in MEANINGS:
        check(stem, facts(stem))
    # In bulk, as the sizes of a listing and `pzfs ls` are found.
    for folder, _, names in os.walk(MNT):
        for path in (os.path.join(folder, name) for name in names if name.endswith(".json")):
            with open(path, "rb") as file:
                assert os.stat(path).st_size == len(file.read()), path
    rows = pzfs_ls(".")
    links = {"nexus.nxs/tomo/data/data", "nexus.nxs/mx/data/data_000002"}
    datasets = {stem for stem in MEANINGS if "@" not in stem}
    assert datasets - set(rows) == links
    for stem in datasets - links:
        check(stem, rows[stem])


def units():
    spellings = {
        (2, "um"): ["um", "µm", "μm", "UM", "micron", "Microns", "micrometre", " micrometers "],
        (2, "nm"): ["nm", "nanometres"], (0.2, "nm"): ["Å", "angstrom", "Angstroms"],
        (2, "mm"): ["mm", "Millimeter"], (20, "mm"): ["cm"], (2, "m"): ["m", "metres", "meter"],
        (2000, "m"): ["km"], (2, "s"): ["s", "sec", "seconds since 1970-01-01"],
        (2, "ms"): ["ms", "msec"], (2, "us"): ["µs", "microseconds"], (2, "Mm"): ["Mm"],
        (2, "keV"): ["keV"], (2, "a\\x0ab"): ["a\nb"], (2, "ä" * 15): ["ä" * 40],
        (2, None): ["", "pixels", 7],
    }
    cases = [(unit, meant) for meant, written in spellings.items() for unit in written]
    with h5py.File(SRC / "units.h5", "w") as file:
        for number, (unit, _) in enumerate(cases):
            put(file, f"{number}x", [0, 2, 4], units=unit).make_scale()
            attach(put(file, f"{number}y", [1, 1, 1]), file[f"{number}x"])
    for number, (unit, meant) in enumerate(cases):
        described = facts(f"units.h5/{number}y")
        found = described["spacing"][0], described.get("units", [None])[0]
        assert found == meant, (unit, found)


def netcdf():
    import netCDF4

    with netCDF4.Dataset(SRC / "a.nc", "w") as file:
        for name, size in dict(when=None, lat=3, member=2, letter=4).items():
            file.createDimension(name, size)
        file.createVariable("when", "f8", "when")[:] = [1e9, 1e9 + 6, 1e9 + 12]
        file["when"].units = "hours since 1800-01-01"
        lat = file.createVariable("lat", "i2", "lat", zlib=True)
        lat.setncatts(dict(units="degrees_north", axis="Y", scale_factor=0.01))
        lat[:] = [50, 47.5, 45]
        file.createGroup("model").createVariable("air", "f4", ("member", "when", "lat"))[:, :2] = 1
        names = file.createVariable("names", "S1", ("member", "letter"))
        names[:] = letters("ab\0\0cdef").reshape(2, 4)

    assert meaning(facts("a.nc/model/air")) == dict(
        dims=["member", "when", "lat"], spacing=[None, 6, 2.5],
        units=[None, "hours", "degrees_north"])
    assert facts("a.nc/names")["value"] == ["ab", "cdef"]
    assert {name.split(".")[0] for name in os.listdir(MNT / "a.nc")} == {
        "attributes", "when", "lat", "names", "model"}
    assert sorted(pzfs_ls("a.nc")) == ["a.nc/lat", "a.nc/model/air", "a.nc/names", "a.nc/when"]
    assert facts("a.nc/member")["shape"] == [2]


# For each dataset: the axes and values of its TIFF, its unit, and the spacing of x, y and z.
IMAGES = {
    "size.h5/single": ("ZYX", CUBE, "um", 0.325, 0.325, 2),
    "ilastik.h5/tzyxc": ("TZCYX", MOVIE.transpose(0, 1, 4, 2, 3), "um", 0.25, 0.5, 2),
    "ilastik.h5/xyz": ("ZYX", CUBE.T, "um", 0.25, 0.5, 2),
    "image.h5/pixel": ("YXS", PICTURE, None, 1, 1, 1),
    "image.h5/plane": ("YXS", PICTURE, None, 1, 1, 1),
    "scales.h5/deep/data": ("ZYX", CUBE, "um", 0.325, 100, 4),
    "nexus.nxs/letters/counts": ("YX", CUBE[0], "mm", 0.5, 2, 1),
    "nexus.nxs/mx/data/data_000001": ("ZYX", CUBE, "m", 75e-6, 75e-6, 1),
    "nexus.nxs/mx/data/data_stack": ("ZYX", np.tile(CUBE, (2, 1, 1)), "m", 75e-6, 75e-6, 1),
    f"a.ims/{IMARIS.format(0)}": ("ZYX", CUBE, "um", 0.3, 0.5, 2),
    "bdv.h5/t00000/s00/0/cells": ("ZYX", BRIGHT, None, 1, 1, 1),
}


def in_tifffile():
    import tifffile

    for stem, (axes, expected, unit, dx, dy, dz) in IMAGES.items():
        with tifffile.TiffFile(MNT / f"{stem}.tif") as tiff:
            assert (tiff.series[0].axes, tiff.series[0].dtype) == (axes, expected.dtype), stem
            assert_array_equal(tiff.asarray(), expected, stem)
            if unit:
                sizes = [np.divide(*tiff.pages[0].tags[f"{axis}Resolution"].value[::-1])
                         for axis in "XY"]
                assert tiff.imagej_metadata["unit"] == unit, stem
                assert_allclose([*sizes, tiff.imagej_metadata.get("spacing", 1)], [dx, dy, dz],
                                1e-6, err_msg=stem)

    with h5py.File(SRC / "lapse.h5", "w") as file:
        attach(put(file, "data", CUBE), put(file, "time", 5 * np.arange(5), units="min"))
    with tifffile.TiffFile(MNT / "lapse.h5/data.tif") as tiff:
        assert (tiff.imagej_metadata["finterval"], tiff.imagej_metadata["tunit"]) == (5, "min")

    for stem in (f"a.ims/{IMARIS.format(0)}", "bdv.h5/t00000/s00/0/cells", "a.mat/complex",
                 "a.mat/empty"):
        name, path = stem.split("/", 1)
        with h5py.File(SRC / name) as file:
            stored, shown = file[path][()], np.load(MNT / f"{stem}.npy")
        assert raw(stem) == little(stored) == shown.tobytes()
        assert (shown.shape, shown.dtype) == (stored.shape, stored.dtype)
    assert_array_equal(np.load(MNT / "a.mat/single@dtype=complex128.npy"), COMPLEX)
    assert_array_equal(np.loadtxt(MNT / "a.mat/complex.csv", complex, delimiter=","), COMPLEX)
    assert np.load(MNT / "a.mat/empty@dtype=float64.npy").shape == (3, 0)


def in_imagej():
    from view_meaning import MACRO
    from view_readers import run_imagej

    results = run_imagej(MACRO, [str(MNT / f"{stem}.tif") for stem in IMAGES])
    for (stem, (axes, expected, unit, *sizes)), found in zip(IMAGES.items(), results):
        extents = dict(zip(axes, expected.shape))
        assert found[0] == (unit or "pixels"), (stem, found)
        assert list(map(int, found[1:6])) == [extents.get(axis, 1) for axis in "XYCZT"], stem
        assert int(found[6]) == (24 if "S" in axes else 16), (stem, found)
        # ImageJ's macros print four decimals.
        assert_allclose(np.array(found[7:10], float), sizes, atol=1e-4, err_msg=stem)


def changes():
    def write_axis(step):
        with h5py.File(SRC / "draft", "w") as file:
            put(file, "x", step * np.arange(7), units="mm")
        (SRC / "draft").replace(SRC / "axis.h5")

    write_axis(2)
    with h5py.File(SRC / "plot.h5", "w") as file:
        file.attrs.update(NX_class="NXdata", signal="data", axes=[".", "x"])
        file["data"], file["x"] = CUBE[0], h5py.ExternalLink("axis.h5", "x")
    assert "data.json" in os.listdir(MNT / "plot.h5")
    assert facts("plot.h5/data")["spacing"] == [None, 2]
    for step in (3, 0.0625):  # the first leaves the text as long as it was
        write_axis(step)
        soon(lambda: facts("plot.h5/data")["spacing"] == [None, step])
        soon(lambda: f"spacings: {step} " in (MNT / "plot.h5/data.nhdr").read_text())


def requests():
    count = 600
    with h5py.File(SRC / "many.h5", "w") as file:
        for name, own in dict(bare={}, labelled={"label": 3}, sized={"element_size_um": [1, 2]},
                              scaled={}).items():
            group = put_group(file, name, description="a training set")
            for number in range(count):
                put(group, f"{number}a", CUBE[0], **own)
        put(file, "y", 5 * np.arange(6)).make_scale()
        for dataset in group.values():
            attach(dataset, file["y"])
        file["sized/599a"].attrs["element_size_um"] = [1, 4]
    for name in ("bare", "labelled", "sized", "scaled"):
        extensions = ("nhdr", "json") if name == "labelled" else ("json", "nhdr")
        before = stat("record_requests")
        names = os.listdir(MNT / "many.h5" / name)
        for extension in extensions:
            assert all((MNT / "many.h5" / name / file).stat().st_size
                       for file in names if file.endswith(extension))
        assert stat("record_requests") - before < count / 10, name
    for stem, spacings in (("sized/598a", "2 1"), ("sized/599a", "4 1"), ("scaled/9a", "nan 5")):
        assert f"spacings: {spacings}\n" in (MNT / f"many.h5/{stem}.nhdr").read_text().lower(), stem


if __name__ == "__main__":
    globals()[sys.argv[1]]()
