# Zarr arrays whose chunks are replaced one by one.
load helpers
load zarr

@test "a new open sees replaced, removed and added chunks, through every kind of name" {
    mount_pzfs "$SRC"
    with_stores <<'END'
data = volume(shape=(4, 32, 32))
root = zarr.open_group(str(SRC / "x"))
flat = array2(SRC / "flat", data, chunks=(1, 32, 32))
parts = [root.array(f"p{i}", data[2 * i:2 * i + 2], chunks=(1, 32, 32)) for i in range(2)]
tiny = root.array("tiny", data[:, 0, 0], chunks=1)

def store(z, frame):
    data[z] = frame
    flat[z], parts[z // 2][z % 2], tiny[z] = frame, frame, data[z, 0, 0]
    if not data[z].any():
        (SRC / f"flat/{z}.0.0").unlink()
        (SRC / f"x/p{z // 2}/{z % 2}.0.0").unlink()
    array3(SRC / "new", data, data.shape, [sharding([1, 32, 32], [LITTLE])])
    put(SRC / "shards/c/0/0/0", (SRC / "new/c/0/0/0").read_bytes())

def all_is_right():
    for stem in ("flat/data", "x/p_stack", "shards/data"):
        assert holds(f"{stem}.raw", data)(), stem
        assert holds(f"{stem}@::-1,3.raw", data[::-1, 3])(), stem
        assert holds(f"{stem}@dtype=float32.raw", data.astype("f4"))(), stem
        for z, frame in enumerate(data):
            assert frame.tobytes() in (MNT / f"{stem}.frames/00000{z}.tif").read_bytes(), stem
    assert json.loads((MNT / "x/tiny.json").read_bytes())["value"] == data[:, 0, 0].tolist()

empty3(SRC / "shards", data.shape, "uint16", data.shape, [sharding([1, 32, 32], [LITTLE])])
store(0, 0)
all_is_right()
with open(MNT / "flat/data.raw", "rb") as held:  # which keeps the kernel's pages alive
    for z, frame in enumerate((5000, 0, volume(2, (32, 32)))):
        store(z, frame)
    time.sleep(FRESH_WITHIN)
    all_is_right()
END
}

@test "a handle keeps the version of a chunk that it has begun, or gets ESTALE" {
    mount_pzfs -o cache_size=1M,direct_io "$SRC"
    with_stores <<'END'
old, new = volume(1, (64, 128, 128)), volume(2, (64, 128, 128))
chains = {"plain": [LITTLE], "shards": [sharding([1, 64, 128], [LITTLE])]}
for name, chain in chains.items():
    array3(SRC / name, old, [1, 128, 128], chain)
handles = {name: os.open(MNT / name / "data.raw", os.O_RDONLY) for name in chains}
for name, fd in handles.items():
    assert os.pread(fd, 100, 0) == old.tobytes()[:100]
    put(SRC / name / "c/0/0/0", encode(new[:1], chains[name]))
    for z in np.random.default_rng(1).permutation(np.arange(1, 64)).tolist() * 2:
        assert os.pread(fd, 256, z * 32768) == old[z, 0].tobytes()  # which fills the cache
    with fails(errno.ESTALE):
        os.pread(fd, 100, 100)
    with open(MNT / name / "data.raw", "rb") as again:
        assert again.read(200) == new.tobytes()[:200]
    with fails(errno.ESTALE):
        os.pread(fd, 100, 100)
END
}

@test "a viewer that reopens the file decodes each chunk once, and a replaced one once more" {
    with_stores <<'END'
for name in ("fits", "slabs"):
    array3(SRC / name, volume(shape=(32, 512, 512 if name == "slabs" else 128)), [32, 64, 64], [LITTLE, codec("zstd")])
END
    mount_pzfs -o cache_size=12M,direct_io "$SRC"
    with_stores <<'END'
def view(name, data, indices, pause_before):
    before = stat("chunks_decoded")
    for z in indices:
        if z == pause_before:
            time.sleep(1.1)  # after which the chunks are checked
        with open(MNT / name / "data.raw", "rb") as file:
            assert os.pread(file.fileno(), data[z].nbytes, z * data[z].nbytes) == data[z].tobytes()
    return stat("chunks_decoded") - before

data = volume(shape=(32, 512, 128))
assert view("fits", data, range(16), 8) == 16
data[:, :64, :64] = 1
put(SRC / "fits/c/0/0/0", encode(data[:, :64, :64], [LITTLE, codec("zstd")]))
assert view("fits", data, range(16, 32), 16) == 1

data = volume(shape=(32, 512, 512))
view("slabs", data, range(4), None)
assert view("slabs", data, range(4, 8), 5) == 0
assert view("slabs", data, range(8, 32), None) <= 3 * 64
END
}

@test "an array that goes or gives way is an error, but new attributes and growth are not" {
    mount_pzfs -o direct_io "$SRC"
    with_stores <<'END'
import shutil
data = volume(shape=(40, 8, 8))
handles = {}
for name in ("gone", "emptied", "retyped", "shrunk", "grown"):
    array3(SRC / name, data, [1, 8, 8])
    handles[name] = os.open(MNT / name / "data.raw", os.O_RDONLY)
shutil.rmtree(SRC / "gone")
shutil.rmtree(SRC / "emptied")
(SRC / "emptied").mkdir()
array3(SRC / "retyped", data.view("f2"), [1, 8, 8])
edit(SRC / "shrunk/zarr.json", shape=[30, 8, 8])
edit(SRC / "grown/zarr.json", shape=[50, 8, 8], attributes={"a": 1})
for name, fd in handles.items():
    if name == "grown":
        assert os.pread(fd, 10000, 0) == data.tobytes()
    else:
        with fails(errno.EIO if name in ("gone", "emptied") else errno.ESTALE):
            os.pread(fd, 128, 0)
soon(lambda: (MNT / "grown/data.raw").read_bytes() == data.tobytes() + bytes(1280))

(SRC / "late").mkdir()
assert os.listdir(MNT / "late") == []
group3(SRC / "late")
soon(lambda: (MNT / "late/attributes.json").exists())
(SRC / "late/a").mkdir()
assert os.listdir(MNT / "late") == ["a"]
array3(SRC / "late/a", data, data.shape)
soon(lambda: "a.raw" in os.listdir(MNT / "late"))
END
}

@test "under a writer that never pauses, opens succeed and no chunk is torn" {
    mount_pzfs "$SRC"
    with_stores <<'END'
import threading
array2(SRC / "x", np.zeros((8, 20000), "<u4"), chunks=(1, 20000), compressor=None)
until, seen = time.monotonic() + 2.5, set()

def keep_writing():
    for turn in itertools.takewhile(lambda _: time.monotonic() < until, itertools.count()):
        put(SRC / f"x/{turn % 8}.0", np.full(20000, turn, "<u4").tobytes())
        time.sleep(0.001)

writer = threading.Thread(target=keep_writing)
writer.start()
while writer.is_alive():
    with open(MNT / "x/data.raw", "rb") as file:
        try:
            rows = np.frombuffer(file.read(), "<u4").reshape(8, -1)
        except OSError as error:
            assert error.errno == errno.ESTALE, errors()
            continue
    assert (rows == rows[:, :1]).all()
    seen.add(rows[0, 0])
assert len(seen) > 1
END
}

@test "an I/O error of the storage is EIO and not fill, and a retry succeeds" {
    with_stores <<<'array3(SRC / "x", volume(), [1, 100, 130])'
    mount_slow_storage 0
    mount_pzfs -o direct_io "$SLOW"
    with_stores <<'END'
data = volume()
with open(MNT / "x/data.raw", "rb") as file:
    assert os.pread(file.fileno(), 260, 0) == data[0, 0].tobytes()
    (SRC / ".fail").touch()
    with fails(errno.EIO):
        os.pread(file.fileno(), 260, data[:20].nbytes)
    (SRC / ".fail").unlink()
    assert os.pread(file.fileno(), 260, data[:20].nbytes) == data[20, 0].tobytes()
END
}
