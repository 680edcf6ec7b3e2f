# Selections by name, against NumPy.
load helpers

# make_scan CHUNKS: 64 projections of 128x128 uint16, 2 MiB in all, and its sinograms.
make_scan() {
    in_python "$SRC" "$1" <<'EOF'
import sys, h5py, numpy as np
data = np.random.default_rng(1).integers(0, 4096, (64, 128, 128), "uint16")
with h5py.File(sys.argv[1] + "/scan.h5", "w") as f:
    f.create_dataset("data", data=data, chunks=eval(sys.argv[2]), compression="gzip")
data.transpose(1, 0, 2).tofile(sys.argv[1] + "/sinograms")
EOF
}

@test "random selections over random chunk grids equal NumPy's" {
    mount_pzfs -o cache_size=4M "$SRC"
    timeout -k 5 120 "$PYTHON" "$E2E/random_selections.py" "$SRC" "$MNT" 1
}

@test "random chains of operations equal NumPy's, with and without SIMD" {
    mount_pzfs -o cache_size=4M "$SRC"
    timeout -k 5 120 "$PYTHON" "$E2E/random_operations.py" "$SRC" "$MNT" 1
    MNT=$BATS_TEST_TMPDIR/plain
    PZFS_SIMD=c mount_pzfs "$SRC"
    timeout -k 5 120 "$PYTHON" "$E2E/random_operations.py" "$SRC" "$MNT" 2
}

@test "a block may be larger than the cache, and each chunk under it is decoded once" {
    in_python "$SRC" <<'EOF'
import sys, h5py, numpy as np
data = np.random.default_rng(1).integers(0, 4096, (512, 130, 130), "uint16")
with h5py.File(sys.argv[1] + "/scan.h5", "w") as f:
    f.create_dataset("data", data=data, chunks=(1, 130, 130), fletcher32=True)
np.rint(data.mean(0)).astype("uint16").tofile(sys.argv[1] + "/mean")
EOF
    mount_pzfs -o cache_size=8M "$SRC"
    same_bytes "$MNT/scan.h5/data@bin=512,1,1.raw" "$SRC/mean"
    (($(pzfs_stat bytes_decoded) <= 514 * 130 * 130 * 2))
}

@test "sinograms of cropped and binned frames decode once if the result fits in the cache" {
    in_python "$SRC" <<'EOF'
import sys, h5py, numpy as np
data = np.random.default_rng(1).integers(0, 4096, (128, 256, 512), "uint16")
with h5py.File(sys.argv[1] + "/scan.h5", "w") as f:
    f.create_dataset("data", data=data, chunks=(1, 256, 512), fletcher32=True)
means = data[:, 28:228].reshape(128, 100, 2, 256, 2).mean((2, 4))
np.rint(means).astype("uint16").transpose(1, 0, 2).tofile(sys.argv[1] + "/sinograms")
EOF
    mount_pzfs -o cache_size=20M,threads=2 "$SRC"
    same_bytes "$MNT/scan.h5/data@:,28:228@bin=2@axes=1,0,2.raw" "$SRC/sinograms"
    (($(pzfs_stat bytes_decoded) <= 2 * (32 << 20)))
}

@test "the result of an operation is cached for all its views" {
    make_scan 1,128,128
    mount_pzfs "$SRC"
    timeout 10 cat "$MNT/scan.h5/data@bin=4.raw" >/dev/null
    decoded=$(pzfs_stat bytes_decoded)
    timeout 10 cat "$MNT/scan.h5/data@bin=1_4_4.tif" >/dev/null
    [[ $(pzfs_stat bytes_decoded) == "$decoded" ]]
}

@test "a selection decodes only the chunks that it touches" {
    make_scan 8,16,128
    mount_pzfs "$SRC"
    timeout 10 cat "$MNT/scan.h5/data@:,40,:.raw" >/dev/null
    [[ $(pzfs_stat bytes_decoded) == $((64 * 16 * 128 * 2)) ]]
    timeout 10 cat "$MNT/scan.h5/data@::-32,::112.raw" >/dev/null
    [[ $(pzfs_stat bytes_decoded) == $((64 * 16 * 128 * 2 + 4 * 8 * 16 * 128 * 2)) ]]
}

@test "a stack of sinograms decodes the volume once if it fits in the cache" {
    make_scan 1,128,128
    mount_pzfs "$SRC"
    same_bytes "$MNT/scan.h5/data@axes=1,0,2.raw" "$SRC/sinograms"
    [[ $(pzfs_stat bytes_decoded) == $((2 << 20)) ]]
}

@test "a stack of sinograms four times the cache is not decoded once for each" {
    in_python "$SRC" <<'EOF'
import sys, h5py, numpy as np
data = np.random.default_rng(1).integers(0, 4096, (128, 256, 512), "uint16")
with h5py.File(sys.argv[1] + "/scan.h5", "w") as f:
    f.create_dataset("data", data=data, chunks=(1, 256, 512), fletcher32=True)
data.transpose(1, 0, 2).tofile(sys.argv[1] + "/sinograms")
EOF
    mount_pzfs -o cache_size=8M,threads=2 "$SRC"
    same_bytes "$MNT/scan.h5/data@axes=1,0,2.raw" "$SRC/sinograms"
    (($(pzfs_stat bytes_decoded) <= 16 * (32 << 20)))
}

@test "slices of chunks whose blocks decode alone are right, for sinograms and for cubes" {
    with_scenes <<'EOF'
data = volume(shape=(70, 200, 300))
data.tofile(SRC / "volume")
data.transpose(1, 0, 2).tofile(SRC / "sinograms")
EOF
    for chunks in 1,200,300 64,64,48; do
        "$PZFS" pack "$SRC/volume" "$SRC/$chunks.h5" --shape 70,200,300 --dtype uint16 --codec lc \
            --chunks "$chunks"
    done
    mount_pzfs -o cache_size=4M,threads=2 "$SRC"
    for chunks in 1,200,300 64,64,48; do
        same_bytes "$MNT/$chunks.h5/data.raw" "$SRC/volume"
        same_bytes "$MNT/$chunks.h5/data@axes=1,0,2.raw" "$SRC/sinograms"
    done
}

@test "a bad selection does not exist, and the log says why" {
    make_scan 1,128,128
    mount_pzfs "$SRC"
    for name in data@64.raw data@::0.npy data@axes=0,0,1.tif data@x.json; do
        LC_ALL=C run -1 timeout 10 stat "$MNT/scan.h5/$name"
        [[ $output == *'No such file'* ]]
    done
    run pzfs_errors
    [[ $output == *'index 64 is outside axis 0'*'step cannot be zero'*'axis 0 twice'*'not "x"'* ]]
}

@test "a dataset's own name wins over a selection, and can be selected from" {
    in_python "$SRC" <<'EOF'
import sys, h5py, numpy as np
with h5py.File(sys.argv[1] + "/n.h5", "w") as f:
    for name, text in [("a", "abc"), ("a@1", "def"), ("50% é@x", "ghi")]:
        f[name] = np.frombuffer(text.encode(), "uint8")
EOF
    mount_pzfs "$SRC"
    [[ $(cd "$MNT/n.h5" && timeout 10 cat a@1.raw a@2.raw a@1@::-1.raw '50% é@x@1...raw') == defcfedhi ]]
}

# Keeping the second 50,000 names would take 10 MiB.
@test "looking up ever more names does not grow memory" {
    make_scan 1,128,128
    MALLOC_ARENA_MAX=1 mount_pzfs "$SRC"
    in_python "$MNT/scan.h5" "$(daemon_pid)" <<'EOF'
import os, sys, time
os.chdir(sys.argv[1])
def resident_after(names):
    for i in names:
        assert os.stat(f"data@:{64 + i}.raw").st_size == 2 << 20
        if i % 2500 == 0:
            time.sleep(0.05)  # Old names are dropped in the background.
    return int(open(f"/proc/{sys.argv[2]}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before = resident_after(range(30000))
growth = resident_after(range(30000, 80000)) - before
assert growth < 6 << 20, growth
EOF
}
