#!/usr/bin/env bats
# The bound on decoding, through a real mount. tests/unit/planner_test.c tries far more workloads.
load helpers

@test "seeded workloads read the right bytes and keep to the bound on decoding" {
    require_fuse
    TMPDIR=$BATS_TEST_TMPDIR PYTHONPATH=$PZFS_ROOT/scripts timeout -k 5 300 "$PYTHON" -B \
        "$E2E/workloads.py" 3>&-
}

@test "a pool of workers that take sinograms from a queue shares its decoding" {
    with_scenes <<'EOF'
write(SRC / "a.h5", np.resize(volume(), (64, 512, 256)), compression="lzf")
EOF
    mount_pzfs -o cache_size=8M "$SRC"
    with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
data = np.resize(volume(), (64, 512, 256))
with ThreadPoolExecutor(4) as pool:
    assert all(pool.map(lambda y: holds(f"a.h5/data@:,{y}.raw", data[:, y])(), range(512)))
bound = 2 * 4 * 3 * data.nbytes
assert stat("bytes_decoded") <= 2 * bound, stat("bytes_decoded") / data.nbytes
EOF
}

@test "a sinogram of uncompressed data fetches little more than its rows" {
    with_scenes <<'EOF'
data = volume(shape=(32, 1024, 512))
write(SRC / "contiguous.h5", data, chunks=None, compression=None)
write(SRC / "chunked.h5", data, compression=None)
EOF
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
data = volume(shape=(32, 1024, 512))
for name in "contiguous.h5", "chunked.h5":
    before = stat("bytes_fetched")
    assert holds(f"{name}/data@:,500,:.raw", data[:, 500])()
    assert stat("bytes_fetched") - before <= data.nbytes // 16, name
EOF
}

@test "a long pass leaves the chunks that another reader keeps coming back to" {
    with_scenes <<'EOF'
write(SRC / "hot.h5", volume(shape=(8, 256, 256)))
write(SRC / "long.h5", np.resize(volume(), (256, 512, 256)), compression="lzf")
EOF
    mount_pzfs -o cache_size=24M,direct_io "$SRC"
    with_scenes <<'EOF'
hot = volume(shape=(8, 256, 256))
long = np.resize(volume(), (256, 512, 256))
for view, data in ("data", long), ("data@axes=1,0,2", long.transpose(1, 0, 2)):
    assert holds("hot.h5/data.raw", hot)()
    assert holds(f"long.h5/{view}.raw", data)()
    before = stat("bytes_decoded")
    assert holds("hot.h5/data.raw", hot)()
    assert stat("bytes_decoded") == before, view
EOF
}

@test "a loop over blocks that overlap, or leave gaps, does not decode the volume for each" {
    with_scenes <<<'write(SRC / "a.h5", volume(shape=(64, 512, 256)), compression="lzf")'
    mount_pzfs -o cache_size=12M,direct_io "$SRC"
    with_scenes <<'EOF'
data = volume(shape=(64, 512, 256))
for size, starts in (10, range(0, 502, 8)), (9, range(500, -1, -8)), (6, range(3, 506, 8)):
    before = stat("bytes_decoded")
    for y in starts:
        assert holds(f"a.h5/data@:,{y}:{y + size}.raw", data[:, y:y + size])(), (size, y)
    assert stat("bytes_decoded") - before <= 4 * data.nbytes, size
EOF
}

@test "a bad chunk in a layer that does not fit fails only the reads that need it" {
    with_scenes <<'EOF'
write(SRC / "a.h5", volume(shape=(64, 256, 512)), chunks=(64, 64, 64))
spoil_chunk(SRC / "a.h5", 31)
EOF
    mount_pzfs -o cache_size=8M,direct_io "$SRC"
    with_scenes <<'EOF'
data = volume(shape=(64, 256, 512))
with open(MNT / "a.h5/data.raw", "rb", buffering=0) as file:
    for z in range(3):
        good = data[z, :192].tobytes()
        assert os.pread(file.fileno(), len(good), z * data[0].nbytes) == good
        with fails(errno.EIO):
            os.pread(file.fileno(), 1024, z * data[0].nbytes + 255 * 1024)
EOF
}
