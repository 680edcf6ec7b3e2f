#!/usr/bin/env bats
# Groups of many datasets and stacks of many files. These tests count requests; scripts/bench times.

load helpers

with_many() {
    {
        cat <<'EOF'
import shutil, subprocess, threading
def fill(name, count, *groups, attribute=None):
    space = h5py.h5s.create_simple((8, 8))
    with h5py.File(SRC / name, "w") as file:
        for group in map(file.create_group, groups):
            for number in range(count):
                dataset = h5py.h5d.create(group.id, b"%06d" % number, h5py.h5t.STD_U16LE, space)
                dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.full((8, 8), number, "<u2"))
                if attribute is not None:
                    h5py.Dataset(dataset).attrs["a"] = attribute[:len(attribute) - number]
def put_part(number, frames=2):
    replace(SRC / f"p{number}.h5", np.full((frames, 4, 4), number, "<u2"))
def master(links):
    with h5py.File(SRC / "next.tmp", "w") as file:
        for number in range(links):
            file[f"data_{number:06}"] = h5py.ExternalLink(f"p{number}.h5", "data")
        layout = h5py.VirtualLayout((links, 2, 4, 4), "<u2")
        for number in range(links):
            layout[number] = h5py.VirtualSource(f"p{number}.h5", "data", (2, 4, 4))
        file.create_virtual_dataset("joined", layout) if VIRTUAL else None
    (SRC / "next.tmp").replace(SRC / "master.h5")
def firsts(name):
    return np.frombuffer((MNT / name).read_bytes(), "<u2")[::32].tolist()
def sizes(*command):
    lines = subprocess.check_output(command, text=True).splitlines()
    return {line.split()[1]: int(line.split()[0]) for line in lines}
STACK, VIRTUAL = "master.h5/data_stack.raw", False
EOF
        cat
    } | with_scenes
}

@test "opening a dataset asks for that name, and lists no group" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
fill("a.h5", 500, "images", "labels")
for number in 7, 499, 250:
    for group in "images", "labels":
        assert firsts(f"a.h5/{group}/{number:06}.raw") == [number] * 2
assert stat("record_requests") == 2 + 6, stat("record_requests")
for row in range(-8, 8):
    for end in range(1, 20):
        (MNT / f"a.h5/images/000007@{row},:{end}.raw").stat()
assert stat("groups_listed") == 0 and stat("record_requests") < 50, stat("record_requests")
assert firsts("a.h5/images/000123.raw") == [123] * 2
EOF
}

@test "a listing comes in bulk and builds no stack, and sizes come many at a time" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
for name in "a.h5", "b.h5":
    fill(name, 3000, "g")
names = os.listdir(MNT / "a.h5/g")
assert len(names) == 4 * 3001 and "stack.raw" in names
assert stat("datasets_opened") == 0 and stat("record_requests") < 10, stat("record_requests")
found = sizes("find", MNT / "a.h5/g", "-name", "*.json", "-printf", "%s %f\n")
for name in sorted(found):
    assert (MNT / "a.h5/g" / name).stat().st_size == found[name]
# Alone, it takes 3,000 requests. The margin is for those that race the background task.
assert stat("record_requests") < 1000, stat("record_requests")
for name in "000000.json", "002999.json", "stack.json":
    assert len(json.dumps(json.loads((MNT / "a.h5/g" / name).read_bytes()))) > 100
    assert len((MNT / "a.h5/g" / name).read_bytes()) == found[name]
assert firsts("b.h5/g/stack.raw")[::2] == list(range(3000))
EOF
}

@test "large attributes are read once for their size, whatever the cache" {
    mount_pzfs -o cache_size=4M "$SRC"
    with_many <<'EOF'
fill("a.h5", 100, "g", attribute="x" * 200000)
def listed():
    return {entry.name: entry.stat().st_size for entry in os.scandir(MNT / "a.h5/g")
            if entry.name.endswith(".json")}
first, requests = listed(), stat("record_requests")
assert first["000010.json"] == first["000099.json"] + 89 > 200000
time.sleep(FRESH_WITHIN)
assert listed() == first
assert stat("record_requests") <= requests + 2, (requests, stat("record_requests"))
EOF
}

@test "ls, which is made in bulk, agrees with the descriptions" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
fill("a.h5", 300, "g", attribute="x" * 300)
rows = json.loads(subprocess.check_output([os.environ["PZFS"], "ls", "--json", "a.h5"], cwd=SRC))
assert len(rows) == 301
for row in rows[::30]:
    described = json.loads((MNT / (row.pop("path") + ".json")).read_bytes())
    described.pop("attributes", None)
    assert row.items() <= described.items() and row["dtype"] == "uint16", (row, described)
EOF
}

@test "when one part changes or arrives, only that one is opened again" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
for number in range(40):
    put_part(number)
master(41)
assert firsts(STACK) == list(range(40))
opened = stat("datasets_opened")
put_part(40)
soon(lambda: firsts(STACK) == list(range(41)))
put_part(41)
master(42)
soon(lambda: firsts(STACK) == list(range(42)))
assert stat("datasets_opened") == opened + 2

VIRTUAL = True
master(42)
soon((MNT / "master.h5/joined.raw").exists)
assert firsts("master.h5/joined.raw") == list(range(42))
opened, before = stat("datasets_opened"), (MNT / "master.h5/joined.raw").stat().st_mtime_ns
replace(SRC / "p5.h5", np.full((2, 4, 4), 99, "<u2"))
soon(lambda: (MNT / "master.h5/joined.raw").stat().st_mtime_ns != before)
assert firsts("master.h5/joined.raw")[4:7] == [4, 99, 6]
assert stat("datasets_opened") == opened + 2  # the source, and the mappings
requests = stat("record_requests")
time.sleep(0.5)
assert stat("record_requests") == requests
EOF
}

@test "a stack opens, as one snapshot, however fast its last part comes and goes" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
for number in range(3):
    put_part(number)
master(3)
flicker = "import os\nwhile True: os.rename('p2.h5', 'away'); os.rename('away', 'p2.h5')"
with subprocess.Popen(["/usr/bin/python3", "-c", flicker], cwd=SRC) as writer:
    try:
        seen = set()
        for _ in range(1000):
            with open(MNT / STACK, "rb", buffering=0) as file:
                seen.add(os.fstat(file.fileno()).st_size)
    finally:
        writer.kill()
assert seen <= {128, 192}, seen
EOF
}

@test "names that collide mean the same whether or not their group has been listed" {
    mount_pzfs "$SRC"
    with_many <<'EOF'
fill("a.h5", 100, "g")
datasets = ["stack", "stack~", "d", "d.raw", "d@0", "..", "d\n", "d%0A", "x" * 300]
with h5py.File(SRC / "a.h5", "a") as file:
    for number, name in enumerate(datasets, 1000):
        file["g"][name] = np.full((8, 8), number, "<u2")
    for name in "d.json", "000001.raw", "stack~~.raw":
        file["g"].create_group(name)
shutil.copy(SRC / "a.h5", SRC / "b.h5")
def held(path):
    return None if path.is_dir() else path.read_bytes()
listed = {path.name: held(path) for path in (MNT / "a.h5/g").iterdir()}
numbers = {data[:2] for name, data in listed.items() if name.endswith(".raw") and data}
assert numbers == {n.to_bytes(2, "little") for n in [*range(100), *range(1000, 1009)]}
for name in sorted(listed, key=lambda name: any(part in name for part in ("~", "%", "stack"))):
    assert held(MNT / "b.h5/g" / name) == listed[name], name
EOF
}

@test "long stacks take little memory until they are read, and still fail at open" {
    mount_pzfs -o cache_size=64M "$SRC"
    with_many <<EOF
import re
from foreground import kilobytes
fill("0.h5", 10000, "g")
for number in 1, 2, 3:
    shutil.copy(SRC / "0.h5", SRC / f"{number}.h5")
def resident():
    return kilobytes($(daemon_pid), "status", "RssAnon")
before = resident()
files = [open(MNT / f"{number}.h5/g/stack.raw", "rb") for number in range(4)]
# Opened members would take 108 MB. A sanitizer holds on to what has been freed.
if not re.search(b"__[at]san_init", open(os.environ["PZFS"], "rb").read()):
    assert resident() - before < 40000, resident() - before
assert np.array_equal(np.frombuffer(files[0].read(), "<u2"), np.arange(10000).repeat(64))

parts = [np.full((number % 4, 4, 4), number, "<u2") for number in range(1, 601)]
with h5py.File(SRC / "uneven.h5", "w") as file:
    for number, part in enumerate(parts):
        file[f"g/{number:03}"] = part
        if number != 500:
            file[f"bad/{number:03}"] = part
    file.create_dataset("bad/500", (1 << 22, 4, 4), "<u2", chunks=(1 << 22, 4, 4), compression=1)
assert (MNT / "uneven.h5/g/stack.raw").read_bytes() == np.concatenate(parts).tobytes()
try:
    open(MNT / "uneven.h5/bad/stack.raw", "rb")
    assert False
except OSError:
    assert "bad/500" in (MNT / "uneven.h5/bad/stack.json").read_text()
EOF
}

@test "a long stack has its holes in the right places" {
    mount_pzfs -o missing=fill "$SRC"
    with_many <<'EOF'
fill("a.h5", 700, "g")
holes = 255, 257, 258, 515
with h5py.File(SRC / "a.h5", "a") as file:
    for number in holes:
        del file[f"g/{number:06}"]
assert firsts("a.h5/g/stack.raw")[::2] == [n * (n not in holes) for n in range(700)]
EOF
}

@test "the memory of a walk through a huge directory is given back" {
    mount_pzfs -o cache_size=64M "$SRC"
    with_many <<EOF
from foreground import kilobytes
with h5py.File(SRC / "a.h5", "w") as file:
    file.create_dataset("data", (150000, 1, 1), "u1")
assert len(sizes("find", MNT / "a.h5/data.frames", "-printf", "%s %f\n")) == 150001
def resident():
    (MNT / "a.h5/data.raw").stat()  # only a lookup starts the pruning
    return kilobytes($(daemon_pid), "status", "VmRSS")
soon(lambda: resident() < 0.7 * kilobytes($(daemon_pid), "status", "VmHWM"), 20)
EOF
}
