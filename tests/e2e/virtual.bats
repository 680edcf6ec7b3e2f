#!/usr/bin/env bats
# Virtual datasets through a mount.

load helpers

with_virtuals() {
    { echo 'from virtuals import *'; cat; } | in_python
}

@test "random hyperslabs, unions, ranks and types read as in h5py" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
seeds = range(int(os.environ.get("PZFS_TEST_SEEDS", 100)))
for seed in seeds:
    write_random(seed)
for seed in seeds:
    with h5py.File(f"{SRC}/{seed}.h5") as file:
        sound = all(m.vspace.get_select_npoints() == m.src_space.get_select_npoints()
                    for m in file["v"].virtual_sources())
    if sound:
        check(f"{seed}.h5", "v")
    else:  # HDF5 1.10 stores a few unions wrongly, and cannot read it back.
        check_refused(f"{seed}.h5", "v", "does not fit")
EOF
}

@test "h5py's layouts: gaps, index lists, dropped axes, scalars and no mappings" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
write("a.h5", data=counting((6, 5, 7)), chunks=(2, 5, 4), compression="gzip")
write("a.h5", "one", data=np.uint16(9))
source = h5py.VirtualSource("a.h5", "data", (6, 5, 7))
with h5py.File(f"{SRC}/v.h5", "w") as file:
    layout = h5py.VirtualLayout((6, 9, 7), "<u2")
    layout[:, [0, 1, 4, 6, 8]] = source
    layout[[0, 1, 5], 2] = source[3, [0, 3, 4]]
    layout[:, 3] = source[:, 2]
    file.create_virtual_dataset("lists", layout, fillvalue=77)
whole("v.h5", "scalar", (), "a.h5", "one")
virtual("v.h5", "bare", (3, 2), [], fill=5)
check("v.h5", "lists")
check("v.h5", "scalar", np.array(9, "u2"))
check("v.h5", "bare", np.full((3, 2), 5, "u2"))
EOF
}

@test "names may hold percent signs and any bytes, and lead through links" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
write("sub/100% caf\udce9.h5", "g/5%", data=counting((4,)))
with h5py.File(f"{SRC}/links.h5", "w") as file:
    file["here"] = counting((4,), 50)
    file["soft"] = h5py.SoftLink("/here")
whole("v.h5", "odd", (4,), "sub/100%% caf\udce9.h5", "g/5%%")
whole("v.h5", "linked", (4,), "links.h5", "/soft")
whole("v.h5", "moved", (4,), "/no/such/folder/links.h5", "here")
check("v.h5", "odd", counting((4,)))
check("v.h5", "linked", counting((4,), 50))
check("v.h5", "moved", counting((4,), 50))
EOF
}

@test "unlimited and numbered mappings have h5py's extent, and follow new sources" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
import time
row = span(0, 4)
for name, frames in ("a", 5), ("b", 2):
    write(f"{name}.h5", data=counting((frames, 4), frames * 100), maxshape=(None, 4))
endless = space((1, 4), [span(0, ENDLESS), row])
virtual("v.h5", "woven", (50, 4), [
    (space((50, 4), [(start, 5, ENDLESS, 2), row]), f"{name}.h5", "data", endless)
    for start, name in ((0, "a"), (2, "b"))], fill=9)
virtual("v.h5", "turned", (4, 1), [
    (space((4, 1), [row, span(0, ENDLESS)]), "a.h5", "data", endless)])
for number in 0, 1, 2, 4:
    write(f"part{number}.h5", data=counting((2, 4), number * 10))
for path, pattern in ("numbered", "part%b.h5"), ("none", "nothing%b.h5"):
    virtual("v.h5", path, (1, 4), [
        (space((1, 4), [(1, 3, ENDLESS, 2), row]), pattern, "data", space((2, 4)))], fill=9)
for path in "woven", "turned", "numbered", "none":
    check("v.h5", path)
assert described("v.h5", "numbered")["shape"] == [9, 4]
write("part3.h5", data=counting((2, 4), 30))
deadline = time.monotonic() + 10
while os.stat(f"{MNT}/v.h5/numbered.raw").st_size != 15 * 4 * 2 or \
        described("v.h5", "numbered")["shape"] != [15, 4]:
    assert time.monotonic() < deadline
    time.sleep(0.1)
check("v.h5", "numbered")
EOF
}

write_incomplete() {
    with_virtuals <<'EOF'
write("a.h5", data=counting((2, 3)))
open(f"{SRC}/junk.h5", "w").write("not HDF5")
for path, file, dataset in (("file", "gone.h5", "data"), ("dataset", "a.h5", "gone"),
                            ("junk", "junk.h5", "data"), ("outside", "../secret.h5", "data")):
    virtual("v.h5", path, (4, 3), [
        (space((4, 3), [span(0, 2), span(0, 3)]), "a.h5", "data", space((2, 3))),
        (space((4, 3), [span(2, 2), span(0, 3)]), file, dataset, space((2, 3)))], fill=9)
write("../secret.h5", data=counting((2, 3)))
whole("v.h5", "outer", (4, 3), ".", "file")
whole("v.h5", "reshaped", (6, 2), "a.h5", "data")
whole("v.h5", "short", (4, 3), "a.h5", "data", fill=9)
virtual("v.h5", "flat", (12,), [
    (space((12,)), "a.h5", "data", space((4, 3), [span(0, 4), span(0, 3)]))], fill=9)
EOF
}

@test "an absent or short source fails at open, by name" {
    write_incomplete
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
check_refused("v.h5", "file", "gone.h5", "missing=fill")
check_refused("v.h5", "outer", "gone.h5")
check_refused("v.h5", "dataset", "gone", "a.h5")
check_refused("v.h5", "short", "a.h5", "length 2", "needs 4")
assert described("v.h5", "file")["shape"] == [4, 3]
EOF
}

@test "missing=fill fills what is absent, but not what is unreadable or out of bounds" {
    write_incomplete
    mount_pzfs -o missing=fill "$SRC"
    with_virtuals <<'EOF'
expected = np.concatenate([counting((2, 3)), np.full((2, 3), 9, "u2")])
for path in "file", "dataset", "short", "outer":
    check("v.h5", path, expected)
check("v.h5", "flat", expected.ravel())
for path in "file", "outer":
    assert "gone.h5" in described("v.h5", path)["missing"][0]
check_refused("v.h5", "reshaped", "a.h5", "does not fit")
check_refused("v.h5", "junk", "junk.h5")
check_refused("v.h5", "outside", "secret.h5")
EOF
}

@test "other types pass unchanged when equal, and are refused when they only look alike" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
record = [("x", "<i2"), ("y", "<f4")]
values = np.array([(1, 2), (3, 4)], record)
write("a.h5", "record", data=values.astype([("x", ">i2"), ("y", "<f4")]))
write("a.h5", "enum", data=np.array([0, 1], h5py.enum_dtype({"A": 0, "B": 1}, "i1")))
write("a.h5", "real", data=np.array([1.5, 1e6], "f4"))
write("a.h5", "big", data=np.array([1.5, 1e6], ">f4"))
write("a.h5", "signed", data=np.array([-3, 3], ">i4"))
write("a.h5", "mask", data=np.array([1, 200], "u1"))
write("a.h5", "vectors", shape=(2,), dtype="(3,)u2")
with h5py.File(f"{SRC}/a.h5", "a") as file:
    file["vectors"][...] = counting((2, 3))
for path, source, dtype in (
        ("record", "record", record), ("renamed", "record", [("y", "<i2"), ("x", "<f4")]),
        ("number", "enum", "<i4"), ("enum", "enum", h5py.enum_dtype({"A": 1, "B": 0}, "i1")),
        ("half", "real", "f2"), ("narrow", "real", "i2"), ("flags", "mask", "?"),
        ("big-half", "big", "f2"), ("real-flags", "real", "?"), ("enum-flags", "enum", "?"),
        ("clamped", "signed", ">u4")):
    whole("v.h5", path, (2,), "a.h5", source, dtype=dtype)
virtual("v.h5", "vectors", (5,), [
    (space((5,), [(1, 2, 2, 1)]), "a.h5", "vectors", space((2,)))], "(3,)u2")
whole("v.h5", "again", (2,), ".", "narrow", dtype="f8")
check("v.h5", "record", values)
for path in "number", "narrow", "vectors", "half", "flags", "clamped":
    check("v.h5", path)
for path in "renamed", "enum", "again", "big-half", "real-flags", "enum-flags":
    check_refused("v.h5", path, "convert")
EOF
}

@test "nesting reads to its limit, and circles and fans end at once" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
for side in "ab":
    write("v.h5", f"0{side}", data=counting((8,)))
for level in range(1, 18):
    for side in "ab":
        virtual("v.h5", f"{level}{side}", (8,), [
            (space((8,), [span(i, 1)]), ".", f"{level - 1}{'ab'[i % 2]}", space((8,), [span(i, 1)]))
            for i in range(8)])
for side in "ab":
    virtual("v.h5", f"circle{side}", (8,), [
        (space((8,), [span(i, 1)]), ".", f"circle{'ab'[i % 2]}", space((8,), [span(i, 1)]))
        for i in range(8)])
check_refused("v.h5", "17a", "nested")
check("v.h5", "16a", counting((8,)))
check_refused("v.h5", "17b", "nested")
check_refused("v.h5", "circlea", "circle")
EOF
}

@test "a lossy source makes the virtual dataset lossy" {
    mount_pzfs "$SRC"
    with_virtuals <<'EOF'
write("a.h5", "exact", data=counting((9,), dtype="f4"))
write("a.h5", "rounded", data=counting((9,), dtype="f4") / 7, scaleoffset=1)
for path in "exact", "rounded":
    whole("v.h5", path, (9,), "a.h5", path, dtype="f4")
for path in "exact", "rounded":
    check("v.h5", path)
    assert described("v.h5", path)["lossy"] == (path == "rounded")
EOF
}

@test "2,000 source files need no more than 256 descriptors" {
    with_virtuals <<'EOF'
write("first.h5", data=np.full(4, 0xABCD, "u2"))
image = open(f"{SRC}/first.h5", "rb").read()
for i in range(2000):
    open(f"{SRC}/{i}.h5", "wb").write(image.replace(b"\xCD\xAB" * 4, counting((4,), 4 * i).tobytes()))
virtual("v.h5", "all", (2000, 4), [
    (space((2000, 4), [span(i, 1), span(0, 4)]), f"{i}.h5", "data", space((4,)))
    for i in range(2000)])
EOF
    require_fuse
    (ulimit -n 256 && mount_pzfs "$SRC")
    with_virtuals <<<'check("v.h5", "all", counting((2000, 4), 0))'
}
