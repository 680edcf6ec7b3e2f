#!/usr/bin/env bats
# The ways in which programs read a file.
load helpers

RAW=scan.h5/data.raw

@test "dd at odd offsets and block sizes" {
    write_sample scan.h5 "chunks=(5, 33, 47), shuffle=True"
    for options in ro direct_io; do
        mount_pzfs -o "$options" "$SRC"
        while read -r block skip count; do
            dd=(timeout 60 dd status=none "bs=$block" "skip=$skip" "count=$count")
            "${dd[@]}" if="$MNT/$RAW" of="$SRC/part.tif"
            "${dd[@]}" if="$UNPACKED" | cmp - "$SRC/part.tif"
        done <<<$'1 25999 3\n7 9001 500\n511 3 900\n4097 150 9\n131073 1 9\n1M 0 1\n1 623999 5\n1M 1 1'
        unmount_pzfs
    done
}

@test "numpy.memmap and numpy.fromfile" {
    write_sample scan.h5 "chunks=(8, 32, 32)"
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
mapped = np.memmap(MNT / "scan.h5/data.raw", "<u2", "r", shape=SHAPE)
assert np.array_equal(mapped[::-3, 50, 1::7], volume()[::-3, 50, 1::7])
assert np.array_equal(mapped, volume())
assert np.array_equal(np.fromfile(MNT / "scan.h5/data.raw", "<u2"), volume().ravel())
EOF
}

@test "the page cache survives reopening, and direct_io bypasses it" {
    write_sample scan.h5
    size=$(stat -c %s "$UNPACKED")
    for options in ro direct_io; do
        mount_pzfs -o "$options" "$SRC"
        same_bytes "$MNT/$RAW" "$UNPACKED"
        before=$(pzfs_stat bytes_served)
        [[ $options == direct_io ]] || sleep 2.1 # past the kernel's trust in names and attributes
        same_bytes "$MNT/$RAW" "$UNPACKED"
        served=$(($(pzfs_stat bytes_served) - before))
        if [[ $options == direct_io ]]; then ((served >= size)); else ((served < size / 10)); fi
        unmount_pzfs
    done
}

@test "eight readers at once get the right bytes from one decode" {
    write_sample scan.h5
    mount_pzfs -o direct_io "$SRC"
    pids=()
    for _ in {1..8}; do
        same_bytes "$MNT/$RAW" "$UNPACKED" 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    (($(pzfs_stat bytes_decoded) == $(stat -c %s "$UNPACKED")))
}

@test "a cache of a few chunks serves eight readers, with one thread or many" {
    with_scenes <<<'write(SRC / "scan.h5", volume(shape=(32, 512, 256)), chunks=(8, 128, 128))'
    for threads in 1 5; do
        mount_pzfs -o "direct_io,cache_size=2M,threads=$threads" "$SRC"
        with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
expected = volume(shape=(32, 512, 256)).tobytes()

def read(seed):
    with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as file:
        for offset in np.random.default_rng(seed).integers(len(expected), size=6):
            assert os.pread(file.fileno(), 700001, offset) == expected[offset:offset + 700001]

with ThreadPoolExecutor(8) as pool:
    list(pool.map(read, range(8)))
assert (MNT / "scan.h5/data.raw").read_bytes() == expected
assert stat("cache_evictions") > 0 and stat("cache_bytes") <= 2 << 20
EOF
        unmount_pzfs
    done
}

@test "one small read decodes one chunk, and a run of reads starts prefetching" {
    with_scenes <<<'write(SRC / "scan.h5", volume(shape=(40, 512, 256)), compression="lzf")'
    mount_pzfs -o direct_io "$SRC"
    timeout 60 dd if="$MNT/$RAW" of=/dev/null bs=100 count=1
    sleep 0.2
    (($(pzfs_stat chunks_decoded) == 1))
    timeout 60 dd if="$MNT/$RAW" of=/dev/null bs=128k
    (($(pzfs_stat prefetches) > 0))
}

@test "a bad chunk gives EIO and one line in the log, and the chunks beside it read" {
    with_scenes <<'EOF'
write(SRC / "scan.h5", volume(shape=(40, 64, 128)))
spoil_chunk(SRC / "scan.h5", 17)
EOF
    for options in ro direct_io; do
        mount_pzfs -o "$options" "$SRC"
        with_scenes <<'EOF'
with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as file:
    for _ in range(2):
        for index, frame in enumerate(volume(shape=(40, 64, 128))):
            if index == 17:
                with fails(errno.EIO):
                    os.pread(file.fileno(), frame.nbytes, index * frame.nbytes)
            else:
                assert os.pread(file.fileno(), frame.nbytes, index * frame.nbytes) == frame.tobytes()
[line] = errors().splitlines()
assert all(word in line for word in ("scan.h5", "data", "17", "gzip")), line
EOF
        run -1 timeout 60 dd if="$MNT/$RAW" of=/dev/null bs=1M
        [[ $output == *"Input/output error"* ]]
        unmount_pzfs
    done
}

@test "pzfs cat gives what the mount gives" {
    write_sample scan.h5
    mount_pzfs "$SRC"
    for name in data.raw data.json data.nhdr; do
        timeout 60 "$PZFS" cat "$SRC/scan.h5/$name" | same_bytes - "$MNT/scan.h5/$name"
    done
}

@test "a reader that waits for stalled storage can be interrupted" {
    # Each file is larger than the block of 1 MiB that opening it may fetch.
    with_scenes <<'EOF'
data = volume(shape=(24, 300, 300))
write(SRC / "scan.h5", data)
write(SRC / "contiguous.h5", data, chunks=None, compression=None)
data.tofile(SRC / "expected")
EOF
    "$PZFS" pack "$SRC/expected" "$SRC/stream.pzc" --shape 24,300,300 --dtype uint16 --codec lc
    mount_slow_storage 0
    for options in ro direct_io; do
        mount_pzfs -o "$options" "$SLOW"
        with_scenes <<'EOF'
import signal, subprocess
names = ("scan.h5", "contiguous.h5", "stream.pzc")
files = [open(MNT / name / "data.raw", "rb") for name in names]
(SRC / ".stall").touch()
try:
    readers = [subprocess.Popen("cat", stdin=file, stdout=subprocess.DEVNULL) for file in files]
    time.sleep(0.3)
    for name, reader in zip(names, readers):
        assert reader.poll() is None, name
        reader.terminate()
        soon(lambda: reader.poll() == -signal.SIGTERM, 5)
finally:
    (SRC / ".stall").unlink()
for name in names:
    assert holds(f"{name}/data.raw", np.fromfile(SRC / "expected"))(), name
EOF
        unmount_pzfs
    done
}

@test "readahead past a random frame leaves no second chunk in the cache" {
    with_scenes <<'EOF'
np.random.default_rng(1).poisson(50, (40, 1024, 1024)).astype("<u2").tofile(SRC / "plain")
EOF
    "$PZFS" pack "$SRC/plain" "$SRC/scan.h5" --shape 40,1024,1024 --dtype uint16 --codec lc --chunks 1,1024,1024
    mount_pzfs "$SRC"
    for frame in 30 3 21 9 36 15; do
        dd=(timeout 60 dd status=none bs=2M "skip=$frame" count=1)
        cmp <("${dd[@]}" if="$MNT/$RAW") <("${dd[@]}" if="$SRC/plain")
    done
    # Six frames, and one more before the reader is seen to jump. Whole chunks would make twelve.
    (($(pzfs_stat cache_bytes) < 9 * 2 ** 21))
}
