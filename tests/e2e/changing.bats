#!/usr/bin/env bats
# Sources that change under a mount.
load helpers

# pzfs closes a source that has been idle for a moment, and opens it again by name.
holds_nothing_under() {
    local pid pids
    pids=$(mount_pids) && [[ $pids ]] || return
    for pid in $pids; do
        [[ ! $(find "/proc/$pid/fd" -lname "$1/*") ]] || return
    done
}

@test "a file that is being read holds no lock, and a writer can open it" {
    write_sample scan.h5
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
import fcntl
with open(MNT / "scan.h5/data.raw", "rb") as raw:
    raw.read(1)
    with open(SRC / "scan.h5", "r+b") as source:
        fcntl.flock(source, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.lockf(source, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with h5py.File(SRC / "scan.h5", "r+") as file:
        file["more"] = volume(2)
    soon(holds("scan.h5/more.raw", volume(2)))
EOF
}

@test "a filesystem without locks works" {
    write_sample scan.h5
    mount_slow_storage 0
    run ! flock -s "$SLOW/scan.h5" true
    mount_pzfs "$SLOW"
    same_bytes "$MNT/scan.h5/data.raw" "$UNPACKED"
}

@test "a file that changes while it is being listed is listed anew, and not as broken" {
    write_sample scan.h5
    mount_slow_storage 0
    mount_pzfs "$SLOW"
    with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
assert (MNT / "scan.h5").is_dir()
(SRC / ".stall").touch()
with ThreadPoolExecutor() as pool:
    listing = pool.submit(os.listdir, MNT / "scan.h5")
    time.sleep(0.3)
    with h5py.File(SRC / "scan.h5", "r+") as file:
        file["more"] = volume(2)
    time.sleep(1.1)  # the slow filesystem's attributes expire
    (SRC / ".stall").unlink()
    assert {"data.raw", "more.raw"} <= set(listing.result())
EOF
}

@test "files and folders that appear and vanish show within two seconds" {
    write_sample old.h5
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
assert holds("old.h5/data.raw", volume())()
assert not (MNT / "day2").exists() and not (MNT / "new.h5").exists()
(SRC / "day2").mkdir()
write(SRC / "day2/scan.h5", volume(2))
(SRC / "old.h5").rename(SRC / "new.h5")
soon(lambda: sorted(os.listdir(MNT)) == [".pzfs", "day2", "new.h5"]
     and holds("day2/scan.h5/data.raw", volume(2))() and holds("new.h5/data.raw", volume())()
     and not (MNT / "old.h5/data.raw").exists())
EOF
}

@test "files that grow, are replaced or are rewritten show within two seconds" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
write(SRC / "grows.h5", volume()[:10], maxshape=(None, *SHAPE[1:]))
write(SRC / "replaced.h5", volume())
write(SRC / "rewritten.h5", volume(), chunks=None, compression=None)
assert holds("grows.h5/data.raw", volume()[:10])()
assert holds("replaced.h5/data.raw", volume())() and holds("rewritten.h5/data.raw", volume())()

with h5py.File(SRC / "grows.h5", "r+") as file:
    file["data"].resize(SHAPE)
    file["data"][...] = volume()
replace(SRC / "replaced.h5", volume(2))
# As `rsync --inplace -t` leaves it: the same inode, size and modification time.
before = (SRC / "rewritten.h5").stat()
with h5py.File(SRC / "rewritten.h5", "r+") as file:
    file["data"][...] = volume(3)
os.utime(SRC / "rewritten.h5", ns=(before.st_atime_ns, before.st_mtime_ns))

# An open looks afresh by itself, but a stat is answered from the kernel's cache.
soon(lambda: (MNT / "grows.h5/data.raw").stat().st_size == volume().nbytes)
soon(lambda: holds("grows.h5/data.raw", volume())() and holds("replaced.h5/data.raw", volume(2))()
     and holds("rewritten.h5/data.raw", volume(3))()
     and json.loads((MNT / "grows.h5/data.json").read_bytes())["shape"] == list(SHAPE))
EOF
}

@test "virtual datasets and stacks follow the files behind them" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
with h5py.File(SRC / "master.h5", "w") as file:
    add_virtual(file, "present", "1.h5")
    add_virtual(file, "late", "3.h5")
    for number in (1, 2, 3):
        file[f"data_{number:06}"] = h5py.ExternalLink(f"{number}.h5", "data")
write(SRC / "1.h5", volume(1))
write(SRC / "2.h5", volume(2))
assert holds("master.h5/present.raw", volume(1))()
assert holds("master.h5/data_stack.raw", np.concatenate([volume(1), volume(2)]))()
assert "3.h5" in refusal("master.h5/late")

replace(SRC / "1.h5", volume(4))
replace(SRC / "3.h5", volume(3))
soon(lambda: holds("master.h5/present.raw", volume(4))() and holds("master.h5/late.raw", volume(3))()
     and holds("master.h5/data_stack.raw", np.concatenate([volume(4), volume(2), volume(3)]))())
EOF
}

@test "a link in SOURCE may follow its folder to a new place" {
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
old, new = SRC.parent / "incoming", SRC.parent / "archive"
old.mkdir()
write(old / "scan.h5", volume())
(SRC / "run").symlink_to(old)
with h5py.File(SRC / "master.h5", "w") as file:
    add_virtual(file, "data", "run/scan.h5")
for path in ("run/scan.h5/data.raw", "master.h5/data.raw"):
    open(MNT / path, "rb").close()
old.rename(new)
(SRC / "run").unlink()
(SRC / "run").symlink_to(new)
EOF
    eventually 10 holds_nothing_under "$BATS_TEST_TMPDIR/archive"
    with_scenes <<'EOF'
assert holds("run/scan.h5/data.raw", volume())() and holds("master.h5/data.raw", volume())()
EOF
}

@test "a chmod, a hard link or a renamed folder disturbs no handle, whatever files are behind it" {
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
shape = (8, 512, 512)
folder = SRC / "run"
folder.mkdir()
for number in range(1, 5):
    write(folder / f"{number}.h5", volume(number, shape), compression=None)
volume(5, shape).tofile(folder / "5.bin")
with h5py.File(folder / "master.h5", "w") as file:
    file["data_1"], file["data_2"] = (h5py.ExternalLink(f"{n}.h5", "data") for n in (1, 2))
    add_virtual(file, "virtual", "3.h5", shape=shape)
    file.create_dataset("outside", shape, "<u2", external=[("5.bin", 0, volume(5, shape).nbytes)])
seeds = {"master.h5/data_stack": (1, 2), "master.h5/virtual": (3,), "4.h5/data": (4,),
         "master.h5/outside": (5,)}
handles = {name: open(MNT / f"run/{name}.raw", "rb") for name in seeds}
for path in list(folder.iterdir()):
    path.chmod(0o640)
    os.link(path, SRC / f"{path.name}.link")
folder.rename(SRC / "archived")
time.sleep(2.5)  # an idle descriptor would be closed by now
for name, handle in handles.items():
    assert handle.read() == b"".join(volume(seed, shape).tobytes() for seed in seeds[name]), name
EOF
    eventually 10 holds_nothing_under "$SRC"
}

@test "a rewrite that puts mtime back ends a handle, and the next open has the new bytes" {
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
shape = (32, 512, 512)
write(SRC / "scan.h5", volume(1, shape), compression=None)
before = (SRC / "scan.h5").stat()
with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as raw:
    os.pread(raw.fileno(), 100, 4 << 20)
    with h5py.File(SRC / "scan.h5", "r+") as file:
        file["data"][4:] = volume(2, shape)[4:]  # the start of the file stays as it was
    os.utime(SRC / "scan.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    with fails(errno.ESTALE):
        os.pread(raw.fileno(), 100, 15 << 20)
assert holds("scan.h5/data.raw", np.concatenate([volume(1, shape)[:4], volume(2, shape)[4:]]))()
EOF
}

@test "so does one of the metadata alone" {
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    file["padding"] = volume(2)
    data = file.create_dataset("data", data=volume(), chunks=(1, *SHAPE[1:]))
    first, second = (np.uint64(data.id.get_chunk_info(i).byte_offset).tobytes() for i in (15, 16))
with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as raw:
    raw.read(100)
    before, stored = (SRC / "scan.h5").stat(), (SRC / "scan.h5").read_bytes()
    assert stored.index(first) > volume().nbytes
    with open(SRC / "scan.h5", "r+b") as file:  # two entries of the chunk index change places
        os.pwrite(file.fileno(), second, stored.index(first))
        os.pwrite(file.fileno(), first, stored.index(second))
    os.utime(SRC / "scan.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    with fails(errno.ESTALE):
        os.pread(raw.fileno(), 100, volume().nbytes - 100)
EOF
}

@test "new inode numbers disturb no handle, but cached attributes hide no rewrite" {
    mount_slow_storage 0
    mount_pzfs -o direct_io "$SLOW"
    with_scenes <<'EOF'
shape = (32, 512, 512)
old = volume(1, shape)
write(SRC / "scan.h5", old, compression=None)
with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as raw:
    (SRC / ".renumber").touch()
    assert os.pread(raw.fileno(), 100, 0) == old.tobytes()[:100]
    with open(SRC / "scan.h5", "r+b") as file:
        file.seek(14 << 20)
        file.write(bytes(2 << 20))
    with fails(errno.ESTALE):
        os.pread(raw.fileno(), 100, 15 << 20)
EOF
}

@test "with whole-second times, a file that was read while it was being filled shows its last frames" {
    touch "$SRC/.whole_seconds"
    mount_slow_storage 0
    mount_pzfs "$SLOW"
    with_scenes <<'EOF'
time.sleep(1.02 - time.time() % 1)
with h5py.File(SRC / "scan.h5", "w") as file:
    data = file.create_dataset("data", SHAPE, "<u2")
    data[:10] = volume()[:10]
    file.flush()
    assert (MNT / "scan.h5/data.raw").read_bytes().startswith(volume()[:10].tobytes())
    data[10:] = volume()[10:]
soon(holds("scan.h5/data.raw", volume()), seconds=3)  # the storage caches attributes for one
EOF
}

@test "with whole-second times, a file whose size was set before its bytes becomes a source" {
    touch "$SRC/.whole_seconds"
    write_sample scan.h5
    mount_slow_storage 0
    mount_pzfs "$SLOW"
    with_scenes <<'EOF'
from threading import Timer
content = (SRC / "scan.h5").read_bytes()
time.sleep(1.02 - time.time() % 1)
with open(SRC / "copy.h5", "wb", buffering=0) as file:
    file.truncate(len(content))
    filling = Timer(0.4, file.write, [content])
    filling.start()
    os.listdir(MNT / "copy.h5")
    filling.join()
soon(holds("copy.h5/data.raw", volume()), seconds=3)
EOF
}

@test "an open handle or mapping keeps the old bytes or goes stale, while others read the new" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
import mmap
shape = (16, 512, 512)
old, new = volume(1, shape), volume(2, shape)
for name, change in (("replaced.h5", replace), ("rewritten.h5", write)):
    write(SRC / name, old, compression=None)
    with open(MNT / name / "data.raw", "rb", buffering=0) as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        assert file.read(4096) == old.tobytes()[:4096]
        change(SRC / name, new, compression=None)
        soon(holds(f"{name}/data.raw", new))
        assert os.fstat(file.fileno()).st_size == old.nbytes
        for index, frame in enumerate(old):
            start = index * frame.nbytes
            try:
                found = (read_mapped(mapping, start, start + 4096) if index % 2
                         else os.pread(file.fileno(), 4096, start))
                assert found == frame.tobytes()[:4096], (name, index)
            except OSError as error:
                assert error.errno == (errno.EFAULT if index % 2 else errno.ESTALE), error
EOF
}

@test "a source that is cut short during a read gives an error, and the daemon lives" {
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
import subprocess
data = volume(shape=(16, 512, 512))
write(SRC / "chunked.h5", data, compression="lzf")
write(SRC / "contiguous.h5", data, chunks=None, compression=None)
subprocess.run([os.environ["PZFS"], "pack", "-", SRC / "stream.pzc", "--shape", "16,512,512",
                "--dtype", "uint16", "--codec", "lc"], input=data.tobytes(), check=True)
for name in ("chunked.h5", "contiguous.h5", "stream.pzc"):
    with open(MNT / name / "data.raw", "rb", buffering=0) as file:
        assert file.read(100) == data.tobytes()[:100]
        os.truncate(SRC / name, 10000)
        with fails(errno.ESTALE, errno.EIO):
            os.pread(file.fileno(), 4096, data.nbytes - 4096)
assert stat("errors") > 0
EOF
}

@test "a half-copied file recovers once it is whole" {
    write_sample whole.h5
    cp "$DATA/lc/mixed.pzc" "$SRC/whole.pzc"
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
for kind in ("h5", "pzc"):
    whole = (SRC / f"whole.{kind}").read_bytes()
    (SRC / f"copy.{kind}").write_bytes(whole[:len(whole) // 2])
    with fails():
        (MNT / f"copy.{kind}/data.raw").read_bytes()
    with open(SRC / f"copy.{kind}", "ab") as copy:
        copy.write(whole[len(whole) // 2:])
soon(lambda: all((MNT / f"copy.{kind}/data.raw").read_bytes()
                 == (MNT / f"whole.{kind}/data.raw").read_bytes()
                 and not (MNT / f"copy.{kind}/ERROR.txt").exists() for kind in ("h5", "pzc")))
EOF
}

@test "a passing I/O error is not remembered" {
    write_sample open.h5
    cp "$SRC/open.h5" "$SRC/unopened.h5"
    cp "$SRC/open.h5" "$SRC/unknown"
    cp "$DATA/lc/mixed.pzc" "$SRC"
    mount_slow_storage 0
    mount_pzfs "$SLOW"
    with_scenes <<'EOF'
with open(MNT / "open.h5/data.raw", "rb", buffering=0) as file:
    (SRC / ".fail").touch()
    with fails(errno.EIO):
        file.read()
    for name in ("unopened.h5", "unknown", "mixed.pzc"):
        with fails():
            (MNT / name / "data.raw").read_bytes()
    assert "unknown" in os.listdir(MNT)
    (SRC / ".fail").unlink()
    assert os.pread(file.fileno(), volume().nbytes, 0) == volume().tobytes()
soon(lambda: holds("unopened.h5/data.raw", volume())() and holds("unknown/data.raw", volume())()
     and (MNT / "mixed.pzc/data.raw").read_bytes())
EOF
}
