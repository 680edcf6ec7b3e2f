"""Writes a dataset for each convention in the ways that writers vary, and says what each means."""
import json

import h5py
import numpy as np

from scenes import SRC, volume

CUBE = volume(1, (5, 6, 7))
MOVIE = volume(2, (2, 5, 6, 7, 3))
PICTURE = volume(3, (6, 7, 3)).astype("u1")
BRIGHT = CUBE + np.uint16(40000)
COMPLEX = CUBE[0] + 1j * CUBE[1]
IMARIS = "DataSet/ResolutionLevel {}/TimePoint 0/Channel 0/Data"

ZYX = ["z", "y", "x"]
UM = ["um"] * 3

# For each dataset: the keys of its .json that tell its meaning. "notes" is a word from each note.
MEANINGS = {
    "size.h5/single": dict(dims=ZYX, spacing=[2, 0.325, 0.325], units=UM),
    "size.h5/integers": dict(dims=ZYX, spacing=[3, 2, 1], units=UM),
    "size.h5/row": dict(dims=ZYX, spacing=[3, 2, 1], units=UM),
    "size.h5/plane": dict(dims=["y", "x"], spacing=[2, 1], units=["um", "um"]),
    "size.h5/four": dict(dims=[None] + ZYX, spacing=[None, 3, 2, 1], units=[None] + UM),
    "size.h5/frame_stack": dict(dims=[None, "y", "x"], spacing=[None, 2, 1],
                                units=[None, "um", "um"]),
    "size.h5/colour": dict(dims=ZYX + ["s"], spacing=[3, 2, 1, None], units=UM + [None]),
    "size.h5/two": dict(dims=[None, "y", "x"], spacing=[None, 2, 1], units=[None, "um", "um"],
                        notes=["two sizes"]),
    "size.h5/text": dict(notes=["element_size_um"]),
    "size.h5/negative": dict(notes=["element_size_um"]),
    "size.h5/nan": dict(notes=["element_size_um"]),
    "size.h5/long": dict(notes=["element_size_um"]),
    "size.h5/silent": {},
    "size.h5/four@dims=zyxc": dict(dims=ZYX + ["c"], spacing=[3, 2, 1, None], units=UM + [None]),
    "size.h5/four@::2,::3@dims=zcyx": dict(dims=list("zcyx"), spacing=[6, None, 2, 1],
                                           units=["um", None, "um", "um"]),
    "size.h5/integers@dims=tyx": dict(dims=list("tyx"), spacing=[None, 2, 1],
                                      units=[None, "um", "um"]),
    "size.h5/integers@axes=1,0,2@dims=zyx": dict(dims=ZYX, spacing=[2, 3, 1], units=UM),

    "ilastik.h5/tzyxc": dict(dims=list("tzyxc"), spacing=[None, 2, 0.5, 0.25, None],
                             units=[None] + UM + [None]),
    "ilastik.h5/xyz": dict(dims=list("xyz"), spacing=[0.25, 0.5, 2], units=UM),
    "ilastik.h5/resolution": dict(dims=list("tyx"), spacing=[1.5, 40, None],
                                  units=["s", "nm", None]),
    "ilastik.h5/short": dict(notes=["axistags"]),
    "ilastik.h5/twice": dict(notes=["axistags"]),
    "ilastik.h5/broken": dict(notes=["axistags"]),

    "image.h5/pixel": dict(dims=list("yxs")),
    "image.h5/plane": dict(dims=list("syx")),
    "image.h5/default": dict(dims=list("yxs")),
    "image.h5/grey": dict(dims=list("yx")),
    "image.h5/flat": dict(notes=["IMAGE"]),
    "image.h5/silent": {},

    "scales.h5/deep/data": dict(dims=ZYX, spacing=[0.004, 0.1, 0.325], units=["mm", "mm", "um"]),
    "scales.h5/labelled": dict(dims=["Time", "channel", "width"], spacing=[None, None, 0.325],
                               units=[None, None, "um"]),
    "scales.h5/uneven": dict(dims=["steps", "gap", "short"], notes=["/short"]),
    "scales.h5/second": dict(dims=["steps", None, None], spacing=[0.004, None, None],
                             units=["mm", None, None]),
    "scales.h5/counted": dict(dims=["index", "y", "x"], spacing=[3, 2, 1], units=UM),
    "scales.h5/far": dict(dims=["offset"], spacing=[0.125]),
    "scales.h5/broken": dict(notes=["DIMENSION_LABELS", "DIMENSION_LIST"]),

    "nexus.nxs/tomo/data/data": dict(dims=["angle", "y", "x"], spacing=[45, 6.5, 3.25],
                                     units=["degree", "um", "um"]),
    "nexus.nxs/tomo/instrument/camera/data": dict(dims=[None, "y", "x"], spacing=[None, 6.5, 3.25],
                                                  units=[None, "um", "um"]),
    "nexus.nxs/tomo/instrument/camera/mask": {},
    "nexus.nxs/tomo/reconstruction/data": {},
    "nexus.nxs/mx/data/data_stack": dict(dims=[None, "y", "x"], spacing=[None, 75e-6, 75e-6],
                                         units=[None, "m", "m"]),
    "nexus.nxs/mx/data/data_000002": dict(dims=[None, "y", "x"], spacing=[None, 75e-6, 75e-6],
                                          units=[None, "m", "m"]),
    "nexus.nxs/spaced/counts": dict(dims=["two theta", None], spacing=[3, None]),
    "nexus.nxs/letters/counts": dict(dims=["y", "x"], spacing=[2, 0.5], units=["mm", "mm"]),
    "nexus.nxs/letters/other": {},
    "nexus.nxs/indices/counts": dict(dims=[None, "x"], spacing=[None, 0.5], units=[None, "mm"]),
    "nexus.nxs/old/counts": dict(dims=["theta", "y", "x"], spacing=[None, 2, 0.5],
                                 units=[None, "mm", "mm"]),
    "nexus.nxs/wrong/counts": dict(dims=[None, "absent"], notes=["length", "absent"]),
    "nexus.nxs/many/counts": dict(notes=["axes"]),
    "nexus.nxs/unsized/data": dict(notes=["y_pixel_size", "x_pixel_size"]),

    f"a.ims/{IMARIS.format(0)}": dict(true_shape=[5, 6, 7], dims=ZYX, spacing=[2, 0.5, 0.3],
                                      units=UM),
    f"a.ims/{IMARIS.format(1)}": dict(true_shape=[5, 3, 3], dims=ZYX, spacing=[2, 1, 0.7],
                                      units=UM),
    f"a.ims/{IMARIS.format(2)}": dict(dims=ZYX, notes=["ImageSizeX"]),

    "bdv.h5/t00000/s00/0/cells": dict(true_dtype="uint16", dims=ZYX),
    "bdv.h5/t00000/s01/0/cells": dict(dims=ZYX),
    "bdv.h5/t00000/s02/0/cells": {},

    "a.mat/complex": dict(true_dtype="complex128"),
    "a.mat/single": dict(true_dtype="complex64"),
    "a.mat/integers": {},
    "a.mat/empty": dict(true_dtype="float32", true_shape=[3, 0]),
    "a.mat/full": dict(notes=["MATLAB_empty"]),
}


def put(group, name, data, **attributes):
    group[name] = data
    group[name].attrs.update(attributes)
    return group[name]


def put_group(group, name, **attributes):
    group.require_group(name).attrs.update(attributes)
    return group[name]


def letters(text):
    return np.frombuffer(text.encode("latin-1"), "S1")


def write_element_sizes(file):
    sizes = dict(single=np.float32([2, 0.325, 0.325]), integers=np.array([3, 2, 1], ">i2"),
                 row=[[3., 2., 1.]], text="3 um", negative=[1, -1, 1], nan=[1, np.nan, 1],
                 long=[1.] * 5, two=[2, 1])
    for name, size in sizes.items():
        put(file, name, CUBE, element_size_um=size)
    for name, data in dict(plane=CUBE[0], frame_1=CUBE[0], frame_2=CUBE[1], four=MOVIE[0]).items():
        put(file, name, data, element_size_um=[3., 2., 1.])
    put(file, "colour", np.stack([PICTURE] * 2), element_size_um=[3, 2, 1])
    put(file, "silent", CUBE, label=3)


def write_axistags(file):
    def tags(keys, resolutions=(0,) * 5):
        return json.dumps({"axes": [{"key": key, "typeFlags": 2, "resolution": resolution}
                                    for key, resolution in zip(keys, resolutions)]}, indent=2)

    put(file, "tzyxc", MOVIE, axistags=tags("tzyxc"), element_size_um=[2, 0.5, 0.25])
    put(file, "xyz", CUBE, axistags=np.bytes_(tags("xyz")), element_size_um=[2, 0.5, 0.25])
    put(file, "resolution", CUBE, axistags=[tags("tyx", (1.5, 40, 0))],
        axis_units=json.dumps({"t": "sec", "y": "nanometer", "x": ""}))
    put(file, "short", CUBE, axistags=tags("yx"))
    put(file, "twice", CUBE, axistags=tags("xyx"))
    put(file, "broken", CUBE, axistags=tags("zyx")[:-5])


def write_images(file):
    colour = dict(CLASS=np.bytes_("IMAGE"), IMAGE_SUBCLASS="IMAGE_TRUECOLOR")
    put(file, "pixel", PICTURE, **colour, INTERLACE_MODE=np.array(["INTERLACE_PIXEL"], "S20"))
    put(file, "plane", PICTURE.transpose(2, 0, 1), **colour, INTERLACE_MODE="INTERLACE_PLANE")
    put(file, "default", PICTURE, **colour)
    put(file, "grey", PICTURE[..., 0], CLASS="IMAGE", IMAGE_SUBCLASS="IMAGE_GRAYSCALE")
    put(file, "flat", PICTURE[..., 0], **colour)
    put(file, "silent", PICTURE)


def attach(dataset, *scales):
    for axis, scale in enumerate(scales):
        if scale is not None:
            dataset.dims[axis].attach_scale(scale)
    return dataset


def write_scales(file):
    def scale(path, values, name="", **attributes):
        file.create_dataset(path, data=values, compression="gzip").make_scale(name)
        file[path].attrs.update(attributes)
        return file[path]

    z = scale("z", 0.004 * np.arange(5), "z", units="mm")
    y = scale("elsewhere/y", np.float32(100 - 0.1 * np.arange(6)), units=np.bytes_("millimetres"))
    x = scale("deep/columns", (0.325 * np.arange(7)).astype(">f4"), "x", units=["µm"])
    steps = scale("steps", [0, 1, 2, 3, 5], units="mm")
    attach(put(file, "deep/data", CUBE), z, y, x)
    labelled = attach(put(file, "labelled", CUBE), None, None, x)
    for dimension, label in zip(labelled.dims, ("Time", "channel", "width")):
        dimension.label = label
    attach(put(file, "uneven", CUBE), steps, scale("gap", [0, 1, np.nan, 3, 4, 5]),
           scale("short", np.arange(3)))
    attach(attach(put(file, "second", CUBE), steps), z)
    attach(put(file, "counted", CUBE, element_size_um=[3, 2, 1]), scale("index", np.arange(5)))
    attach(put(file, "far", np.zeros(4)), scale("offset", 1e6 + np.arange(4) / 8))
    put(file, "broken", CUBE, DIMENSION_LABELS=["a", "b"], DIMENSION_LIST=[1, 2, 3])


def write_nexus(file):
    def detector(entry, name, y, x, units):
        put_group(file, entry, NX_class="NXentry")
        put_group(file, f"{entry}/instrument", NX_class=np.bytes_("NXinstrument"))
        group = put_group(file, f"{entry}/instrument/{name}", NX_class=["NXdetector"])
        put(group, "y_pixel_size", y, units=units)
        put(group, "x_pixel_size", x, units=units)
        return group

    camera = detector("tomo", "camera", [6.5], np.full((6, 7), 3.25), "micron")
    camera["data"], camera["mask"] = CUBE, CUBE[0]
    data = put_group(file, "tomo/data", NX_class="NXdata", signal="data", axes=["angle", ".", "."])
    data["data"] = h5py.SoftLink(camera["data"].name)
    put(data, "angle", np.linspace(0, 180, 5), units="degree")
    put_group(file, "tomo/reconstruction", NX_class="NXdata", signal="data")["data"] = CUBE

    detector("mx", "detector", np.float32(75e-6), np.float32(75e-6), np.bytes_("m"))
    data = put_group(file, "mx/data", NX_class="NXdata")
    for number in (1, 2):
        with h5py.File(SRC / f"part{number}.h5", "w") as part:
            part["entry/data/data"] = CUBE
        data[f"data_{number:06}"] = h5py.ExternalLink(f"part{number}.h5", "/entry/data/data")

    plots = dict(letters=dict(axes=np.array(["y", "x"], "S")), many=dict(axes="y:x:y"),
                 indices=dict(axes="x", x_indices=[1]), wrong=dict(axes=["x", "absent"]), old={})
    for name, attributes in plots.items():
        group = put_group(file, name, NX_class="NXdata", signal="counts", **attributes)
        put(group, "y", 2 * np.arange(6), units="mm")
        put(group, "x", 0.5 * np.arange(8), units="mm")  # the edges of bins
        group["other"] = CUBE[0]
        if name == "old":
            put(group, "counts", CUBE, signal=1, axes="theta:y:x")
        else:
            group["counts"] = CUBE[0]
    group = put_group(file, "spaced", NX_class="NXdata", signal="counts", axes="two theta")
    group["counts"], group["two theta"] = CUBE[0], 3 * np.arange(6)
    group = put_group(file, "unsized", NX_class="NXdetector")
    group["data"], group["x_pixel_size"], group["y_pixel_size"] = CUBE, [1., 2.], "small"


def write_imaris(file):
    for level, size in enumerate([(7, 6, 5), (3, 3, 5), (99, 3, 5)]):
        channel = put(file, IMARIS.format(level), np.pad(CUBE, [(0, 3), (0, 2), (0, 9)])).parent
        for key, extent in zip("XYZ", size):
            channel.attrs[f"ImageSize{key}"] = letters(str(extent))
    put_group(file, "DataSetInfo/Image", Unit=letters("µm"), ExtMin0=letters("100.1"),
              ExtMax0=letters("102.2"), ExtMin1=letters("-1.5"), ExtMax1=letters("1.5"),
              ExtMin2=letters("0"), ExtMax2=np.bytes_("1e1"))


def write_bigdataviewer(file):
    for setup in range(3):
        file[f"t00000/s{setup:02}/0/cells"] = BRIGHT.view("i2")
    file["s00/resolutions"] = [[1., 1., 1.]]
    put_group(file, "s01", dataType=np.bytes_("int16"))


def write_matlab(file):
    def variable(name, data, matlab_class, **attributes):
        put(file, name, data, MATLAB_class=np.bytes_(matlab_class), **attributes)

    for name, part, kind in (("complex", "<f8", "double"), ("single", ">f4", "single"),
                             ("integers", "<i2", "int16")):
        variable(name, np.rec.fromarrays([COMPLEX.real, COMPLEX.imag],
                                         [("real", part), ("imag", part)]), kind)
    variable("empty", np.uint64([0, 3]), "single", MATLAB_empty=np.uint8(1))
    variable("full", np.uint64([2, 3]), "double", MATLAB_empty=np.uint8(1))
    variable("blank", np.uint64([0, 0]), "char", MATLAB_empty=np.uint8(1))
    variable("text", np.frombuffer("Süd €😀".encode("utf-16-le"), "<u2")[:, None], "char")
    variable("lines", np.uint16([[97, 99], [98, 100]]), "char")


WRITERS = {"size.h5": write_element_sizes, "ilastik.h5": write_axistags, "image.h5": write_images,
           "scales.h5": write_scales, "nexus.nxs": write_nexus, "a.ims": write_imaris,
           "bdv.h5": write_bigdataviewer, "a.mat": write_matlab}
