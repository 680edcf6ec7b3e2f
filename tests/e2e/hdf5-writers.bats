#!/usr/bin/env bats
# Files that a writer has open, or left open.
load helpers

@test "a SWMR file shows what was flushed, and an open handle reads on while it grows" {
    mount_pzfs -o direct_io "$SRC"
    with_hdf5_files <<'EOF'
data = volume(shape=(700, 40, 40))
with h5py.File(SRC / "live.h5", "w", libver="latest") as file:
    datasets = [file.create_dataset(str(codec), (0, 40, 40), "<u2", chunks=(2, 40, 40),
                                    maxshape=(None, 40, 40), compression=codec)
                for codec in (None, "gzip")]
    file.swmr_mode = True

    def grow(frames):
        for dataset in datasets:
            start = len(dataset)
            dataset.resize(frames, axis=0)
            dataset[start:] = data[start:frames]
            dataset.flush()

    grow(601)
    handles = [open(MNT / f"live.h5/{codec}.raw", "rb", buffering=0) for codec in (None, "gzip")]
    firsts = [handle.read(100) for handle in handles]
    for frames in range(602, 701):
        grow(frames)
    for first, handle in zip(firsts, handles):
        assert first + handle.readall() == data[:601].tobytes()
    soon(lambda: raw("live.h5/None") == raw("live.h5/gzip") == data.tobytes())
    handle = open(MNT / "live.h5/None.raw", "rb", buffering=0)
soon(holds("live.h5/gzip.raw", data))

# Without the mark, a change is a change again.
with h5py.File(SRC / "live.h5", "r+") as file:
    file["None"][-1] = 0
try:
    assert handle.readall() == data.tobytes()
except OSError as error:
    assert error.errno == errno.ESTALE
EOF
}

@test "reading a SWMR file as it grows never gives a frame that was not written" {
    mount_pzfs -o direct_io "$SRC"
    with_hdf5_files <<'EOF'
import multiprocessing
data = volume(shape=(600, 16, 16))

def record(started):
    with h5py.File(SRC / "live.h5", "w", libver="latest") as file:
        dataset = file.create_dataset("data", data=data[:1], chunks=(3, 16, 16),
                                      maxshape=(None, 16, 16), compression="gzip")
        file.swmr_mode = True
        started.set()
        for frames in range(2, len(data) + 1):
            dataset.resize(frames, axis=0)
            dataset[-1] = data[frames - 1]
            dataset.flush()
            time.sleep(0.004)
        os._exit(0)

started = multiprocessing.Event()
writer = multiprocessing.Process(target=record, args=(started,))
writer.start()
started.wait()
sizes = set()
while writer.is_alive():
    found = raw("live.h5/data")
    whole = len(found) - data[0].nbytes  # the shape can be flushed a moment before the last frame
    assert found[:whole] == data.tobytes()[:whole]
    sizes.add(len(found))
assert len(sizes) > 1
soon(holds("live.h5/data.raw", data))
EOF
}

@test "a file whose writer died shows what was flushed, and stays as it is" {
    for version in earliest latest; do
        with_scenes <<EOF
file = h5py.File(SRC / "$version.h5", "w", libver="$version")
file.create_dataset("data", data=volume(), compression="gzip")
file.flush()
os._exit(0)
EOF
    done
    before=$(sha256_of "$SRC/latest.h5")
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
with fails():
    h5py.File(SRC / "latest.h5")
assert raw("latest.h5/data") == raw("earliest.h5/data") == volume().tobytes()
EOF
    [[ $(sha256_of "$SRC/latest.h5") == "$before" ]]
}
