"""What plugin.bats asks of h5py: plugin_checks.py CHECK DATA_FOLDER, in a scratch folder."""

import csv
import hashlib
import pathlib
import sys

import h5py
import numpy

LC, PFPL, MANS = 32771, 32772, 32032
BOUND = 1e-3
PFPL_VALUES = (0, int(numpy.float32(BOUND).view("u4")))
DATA = pathlib.Path(sys.argv[2])


def vectors():
    """Each HDF5 dataset of the vectors, with its expected hash."""
    for codec in ("lc", "pfpl", "mans"):
        with open(DATA / codec / "expected.tsv") as table:
            rows = [row for row in csv.reader(table, delimiter="\t") if row[0].endswith(".h5")]
        assert rows
        for row in rows:
            with h5py.File(DATA / codec / row[0], "r") as file:
                yield file[row[1]], row[5]


def filters_of(dataset):
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(i) for i in range(settings.get_nfilters())]


def new_file():
    # Without a chunk cache, every read and write passes through the filters.
    return h5py.File("new.h5", "w", rdcc_nbytes=0)


def sample(dtype, shape=(20, 33, 50)):
    noise = numpy.random.default_rng(1).integers(0, 9, shape)
    return (noise + numpy.arange(1, shape[-1] + 1)).astype(dtype)


def create(file, data, filter_id, values=(), **options):
    options.setdefault("chunks", tuple(min(size, 24) for size in data.shape))
    return file.create_dataset(
        None, data=data, compression=filter_id, compression_opts=values, **options)


def expect_error(text, action):
    try:
        action()
    except (OSError, ValueError, RuntimeError) as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no error with: {text}")


def reads_vectors():
    for dataset, expected in vectors():
        values = dataset[...].astype(dataset.dtype.newbyteorder("<"))
        assert hashlib.sha256(values.tobytes()).hexdigest() == expected, dataset


def writes_as_upstream():
    seen = set()
    with new_file() as file:
        for theirs, _ in vectors():
            (filter_id, _, values, name), *others = filters_of(theirs)
            if others or filter_id not in (LC, PFPL, MANS) or not name:
                continue
            if filter_id == PFPL and theirs.dtype != "<f4":
                continue  # refused here
            if filter_id == MANS and len(values) != 10:
                continue  # from an older writer
            given = values[4:5] if filter_id == MANS else values
            ours = create(file, theirs[...], filter_id, given, chunks=theirs.chunks,
                          maxshape=(None,) * theirs.ndim)
            assert filters_of(ours)[0][2:] == (values, name), (theirs, filters_of(ours), values)
            seen.add(filter_id)
            # PFPL's input is lost, and MANS leaves some bytes undefined.
            if filter_id == LC and theirs.chunks == theirs.shape:
                origin = (0,) * theirs.ndim
                assert ours.id.read_direct_chunk(origin) == theirs.id.read_direct_chunk(origin)
                seen.add("bytes")
    assert seen == {LC, PFPL, MANS, "bytes"}


def round_trips():
    cases = [(LC, (), dtype) for dtype in ("<u2", ">u2", "u1", "<f8")]
    cases += [(MANS, values, dtype) for values in ((), (1,), (0, 0, 32, 32, 1, 1, 5, 0, 0))
              for dtype in ("<u2", ">u2", "<u4", "<i2", "<f4")]
    with new_file() as file:
        for filter_id, values, dtype in cases:
            for shape in ((999,), (3, 5, 21, 33)):
                for options in ({}, {"shuffle": True, "fletcher32": True}):
                    data = sample(dtype, shape)
                    dataset = create(file, data, filter_id, values, **options)
                    assert numpy.array_equal(dataset[...], data), (filter_id, dtype)
                    assert dataset.id.read_direct_chunk((0,) * len(shape))[0] == 0, "skipped"

        data = sample("<f4") / numpy.float32(7)
        dataset = create(file, data, PFPL, PFPL_VALUES, fletcher32=True)
        assert 0 < numpy.abs(dataset[...] / data.astype("f8") - 1).max() <= BOUND + 2.0**-22
        assert dataset.id.get_storage_size() < data.nbytes


def refuses():
    cases = [("little-endian float32", dtype, PFPL, PFPL_VALUES, {})
             for dtype in ("<f8", ">f4", "<i4", "<c8")]
    cases += [
        ("not even shuffle", "<f4", PFPL, PFPL_VALUES, {"shuffle": True}),
        ("error bound", "<f4", PFPL, (0,), {}),
        ("mode 1", "<f4", PFPL, (1, PFPL_VALUES[1]), {}),
        ("2 or 4 bytes", "u1", MANS, (0,), {}),
        ("give the mode", "<u2", MANS, (2,), {}),
        ("2047 MiB", "<u2", LC, (), {"chunks": (1024,) * 3, "maxshape": (None,) * 3}),
    ]
    with new_file() as file:
        for text, dtype, filter_id, values, options in cases:
            expect_error(text, lambda: create(file, sample(dtype), filter_id, values, **options))

        mandatory = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        mandatory.set_chunk((10,))
        mandatory.set_filter(LC, h5py.h5z.FLAG_MANDATORY)
        space = h5py.h5s.create_simple((10,))
        h5py.h5d.create(file.id, None, h5py.h5t.STD_U16BE, space, mandatory)
        expect_error("must be uint16",
                     lambda: h5py.h5d.create(file.id, None, h5py.h5t.STD_I16LE, space, mandatory))


def reports_damage():
    with new_file() as file:
        for name, filter_id, values, dtype in (
                ("lc", LC, (), "<u2"), ("mans", MANS, (), "<u2"),
                ("pfpl", PFPL, PFPL_VALUES, "<f4")):
            dataset = create(file, sample(dtype), filter_id, values)
            chunk = dataset.id.read_direct_chunk((0, 0, 0))[1]
            dataset.id.write_direct_chunk((0, 0, 0), chunk[:len(chunk) // 2])
            expect_error(f"({name}: ", lambda: dataset[0])


globals()[sys.argv[1]]()
