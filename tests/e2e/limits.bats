#!/usr/bin/env bats
# Past a limit pzfs refuses at once, and when the machine runs short it recovers.
load helpers

# capped PATH [OPTION...]: `pzfs cat` of a path under $SRC, with little memory and little time.
capped() {
    timeout 60 prlimit --data=$((1 << 30)) --cpu=5 "$PZFS" cat -o cache_size=64M,threads=2 \
        "$SRC/$1" "${@:2}"
}

# write_pzc NAME PYTHON: the example vector, with its metadata `m` changed by PYTHON.
write_pzc() {
    with_scenes <<EOF
old = Path("$DATA/lc/example.pzc").read_bytes()
end = 12 + int.from_bytes(old[4:12], "little")
m = json.loads(old[12:end])
$2
text = json.dumps(m).encode()
(SRC / "$1").write_bytes(b"PZC1" + len(text).to_bytes(8, "little") + text + old[end:])
EOF
}

@test "each kind of refusal has its errno" {
    head -c -10 "$DATA/lc/mixed.pzc" >"$SRC/short.pzc"
    echo nonsense >"$SRC/broken.h5"
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
write(SRC.parent / "outside.h5", volume())
with h5py.File(SRC / "scan.h5", "w") as file:
    add_virtual(file, "missing", "absent.h5")
    add_virtual(file, "outside", "../outside.h5")
    file["dangling"] = h5py.SoftLink("/nowhere")
    file["line"] = np.arange(5)
    file.create_dataset("unknown", (4,), "u1", compression=40000, allow_unknown_filter=True)
    file["unknown"].id.write_direct_chunk((0,), b"abcd")
for number, paths in {
    errno.EIO: ("short.pzc/data.raw", "scan.h5/missing.raw", "scan.h5/unknown.raw"),
    errno.EACCES: ("scan.h5/outside.raw",),
    errno.ENOENT: ("broken.h5/data.raw", "scan.h5/dangling", "scan.h5/line.tif", "scan.h5/line@5.raw"),
}.items():
    for path in paths:
        with fails(number):
            open(MNT / path, "rb")
EOF
}

@test "rank: 32 axes read, and 33 are refused" {
    write_pzc 32.pzc 'm["shape"] = [1] * 31 + [17]'
    write_pzc 33.pzc 'm["shape"] = [1] * 32 + [17]'
    (($(capped 32.pzc/data.raw | wc -c) == 34))
    run -1 capped 33.pzc/data.raw
    [[ $output == *33.pzc*32* ]]
}

@test "chunk size: a chunk larger than the cache fails at open, and names a cache that does" {
    with_scenes <<'EOF'
write(SRC / "scan.h5", np.full((1, 2048, 2048), 7, "<u2"))
with h5py.File(SRC / "vast.h5", "w") as file:
    data = file.create_dataset("data", (3 << 30,), "u1", chunks=(3 << 30,), compression="gzip")
    data.id.write_direct_chunk((0,), b"tiny")
EOF
    run -1 capped vast.h5/data.raw
    [[ $output == *cache_size=* ]]
    mount_pzfs -o cache_size=4M "$SRC"
    run -1 timeout 20 head -c 1 "$MNT/scan.h5/data.raw"
    [[ $output == *"cannot open"* ]]
    enough=$(pzfs_errors | grep -oE 'cache_size=[0-9.]+[A-Za-z]*')
    (($(capped scan.h5/data.raw -o "$enough" | wc -c) == 8 << 20))
}

@test "metadata: a vast header is refused, and a vast attribute is left out" {
    write_pzc large.pzc 'm["note"] = "x" * 2_000_000'
    printf 'PZC1\377\377\377\377\377\377\377\177{}' >"$SRC/claims.pzc"
    for name in large.pzc claims.pzc; do
        run -1 capped "$name/data.raw"
        [[ $output == *$name*metadata* ]]
    done
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w", libver=("v108", "v108")) as file:
    file["data"] = np.arange(10, dtype="u1")
    file["data"].attrs["vast"] = np.zeros(20_000_000, "u1")
EOF
    (($(capped scan.h5/data.raw | wc -c) == 10))
    capped scan.h5/data.json >"$SRC/out.txt"
    jq -e '.shape == [10]' "$SRC/out.txt"
    (($(stat -c %s "$SRC/out.txt") < 2 << 20))
}

@test "link depth: a chain of 30 reads, and a longer chain or a loop is refused" {
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    file["n0x"] = volume()
    for number in range(1, 201):
        file[f"n{number}x"] = h5py.SoftLink(f"/n{number - 1}x")
    file["loop"] = h5py.ExternalLink("scan.h5", "/loop")
    # Each link names the one before it twice, so following them all takes 2^40 steps.
    file["twice0x"] = h5py.SoftLink("/")
    for number in range(1, 41):
        file[f"twice{number}x"] = h5py.SoftLink(f"/twice{number - 1}x" * 2)
    for name, target in (("near", "n30x"), ("far", "n200x"), ("round", "loop"),
                         ("doubling", "twice40x/n0x")):
        add_virtual(file, name, ".", target)
EOF
    (($(capped scan.h5/near.raw | wc -c) == 624000))
    for name in far round doubling; do
        run -1 capped "scan.h5/$name.raw"
        [[ $output == *link* ]]
    done
}

@test "virtual nesting: 10 levels read, and 40 levels or a cycle are refused" {
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    file["v0x"] = volume()
    for level in range(1, 41):
        # Four mappings a level, so that opening each afresh would take 4^40 steps.
        layout = h5py.VirtualLayout(SHAPE, "<u2")
        for z in range(0, 24, 6):
            layout[z:z + 6] = h5py.VirtualSource(".", f"v{level - 1}x", SHAPE)[z:z + 6]
        file.create_virtual_dataset(f"v{level}x", layout)
    add_virtual(file, "cycle", ".", "cycle")
EOF
    write_sample plain.h5
    capped scan.h5/v10x.raw | cmp - "$UNPACKED"
    for name in v40x cycle; do
        run -1 capped "scan.h5/$name.raw"
        [[ $output == *nest* || $output == *itself* ]]
    done
}

@test "a file that claims petabytes costs nothing until it is read" {
    with_scenes <<'EOF'
with h5py.File(SRC / "vast.h5", "w") as file:
    data = file.create_dataset("data", (1 << 31, 1024, 1024), "<u2", chunks=(1, 1024, 1024),
                               compression="gzip", fillvalue=0x0101)
    data[-1] = 0x0202
    file.create_dataset("beyond", (1 << 31, 1 << 31, 2), "<u2", chunks=(1, 1024, 2))
EOF
    run -1 capped vast.h5/beyond.raw
    mount_pzfs "$SRC"
    with_scenes "$(daemon_pid)" <<'EOF'
import sys
from foreground import kilobytes
sizes = {path.name: path.stat().st_size for path in (MNT / "vast.h5").iterdir()}
assert sizes["data.raw"] == 1 << 52 and stat("bytes_decoded") == 0
with open(MNT / "vast.h5/data.raw", "rb", buffering=0) as file:
    assert os.pread(file.fileno(), 4, 1 << 51) == b"\1" * 4
    assert os.pread(file.fileno(), 8, (1 << 52) - 4) == b"\2" * 4
assert kilobytes(sys.argv[1], "status", "VmHWM") < 64 << 10
EOF
}

@test "names that pzfs takes back from the kernel never include a working directory" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    file.create_dataset("data", (26000, 1, 1), "u1")
frames = MNT / "scan.h5/data.frames"
os.chdir(frames)
with open("000000.tif", "rb") as first:
    for entry in os.scandir():
        entry.stat()
    soon(lambda: "deleted" in os.readlink(f"/proc/self/fd/{first.fileno()}"), 10)
assert Path.cwd() == frames
EOF
}

# short_of RESOURCE VALUE: reads while the daemon's soft limit is lowered, and again afterwards.
short_of() {
    with_scenes "$(daemon_pid)" "$@" <<'EOF'
import resource, sys
from concurrent.futures import ThreadPoolExecutor
pid, kind, value = int(sys.argv[1]), getattr(resource, sys.argv[2]), int(sys.argv[3])
data = volume(shape=(8, 512, 512))
for number in range(8):
    write(SRC / f"{number}.h5", data, compression="lzf")

def reads(number):
    try:
        found = (MNT / f"{number}.h5/data.raw").read_bytes()
    except OSError:
        return False
    assert found == data.tobytes()
    return True

usual = resource.prlimit(pid, kind)
with ThreadPoolExecutor(8) as pool:
    resource.prlimit(pid, kind, (value, usual[1]))
    assert not all(list(pool.map(reads, range(8)))), "the limit did not bite"
    resource.prlimit(pid, kind, usual)
    soon(lambda: all(list(pool.map(reads, range(8)))))
EOF
}

@test "out of descriptors: an error, and then recovery" {
    mount_pzfs "$SRC"
    short_of RLIMIT_NOFILE 5
}

@test "out of descriptors: no listing is shorter, and no name seems absent or forbidden" {
    mount_pzfs "$SRC"
    with_scenes "$(daemon_pid)" <<'EOF'
import resource, shutil, sys
pid, kind = int(sys.argv[1]), resource.RLIMIT_NOFILE
(SRC / "0/folder").mkdir(parents=True)
write(SRC / "../outside.h5", volume())
(SRC / "0/linked.h5").symlink_to(SRC / "../outside.h5")
write(SRC / "0/unknown", volume())
with h5py.File(SRC / "0/master.h5", "w") as file:
    file["data_1"] = h5py.ExternalLink("unknown", "data")
    file["data_2"] = h5py.ExternalLink("linked.h5", "data")
looks = (lambda top: os.listdir(top), lambda top: os.listdir(top / "master.h5"),
         lambda top: (top / "master.h5/data_stack.raw").stat().st_size)
spares = range(1, 12)
for spare in spares:
    shutil.copytree(SRC / "0", SRC / str(spare), symlinks=True)
usual, found = resource.prlimit(pid, kind), []
for spare in spares:
    resource.prlimit(pid, kind, (len(os.listdir(f"/proc/{pid}/fd")) + spare, usual[1]))
    for look in looks:
        try:
            found.append((look, look(MNT / str(spare))))
        except OSError as error:
            assert error.errno == errno.ENOMEM, (spare, error)
resource.prlimit(pid, kind, usual)
assert 0 < len(found) < len(spares) * len(looks)
found += [(look, look(MNT / str(spare))) for look in looks for spare in spares]
for look, result in found:
    assert result == look(MNT / "0"), result
EOF
}

@test "out of memory: an error, and then recovery" {
    mount_pzfs "$SRC"
    short_of RLIMIT_AS 1000000
}

@test "out of memory for a new FUSE thread: the mount stays" {
    require_plain_build "a sanitizer has its own malloc"
    cc -shared -fPIC -x c -o "$SRC/../no_buffers.so" - <<EOF
#include <unistd.h>
void *__libc_malloc(size_t bytes);
void *malloc(size_t bytes)
{
    return bytes >= 1 << 20 && access("$SRC/.stall", F_OK) == 0 ? NULL : __libc_malloc(bytes);
}
EOF
    for i in {0..7}; do cp "$DATA/lc/example.pzc" "$SRC/$i.pzc"; done
    mount_slow_storage 0
    LD_PRELOAD=$SRC/../no_buffers.so mount_pzfs "$SLOW"
    with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
(SRC / ".stall").touch()
with ThreadPoolExecutor(8) as pool:
    listings = [pool.submit(os.listdir, MNT / f"{number}.pzc") for number in range(8)]
    time.sleep(0.3)
    (SRC / ".stall").unlink()
    assert all("data.raw" in listing.result() for listing in listings)
EOF
}

@test "too little room for the decode threads: an error, and no mount is left" {
    require_plain_build "a sanitizer needs terabytes of address space"
    require_fuse
    run -1 timeout 20 prlimit --as=$((1 << 30)) --stack=$((8 << 20)) \
        "$PZFS" -o threads=1000 "$SRC" "$MNT" 3>&-
    [[ $output == *[Tt]hread* ]]
    run ! is_mounted
}

@test "out of threads and processes: an error, and then recovery" {
    # Root is exempt from RLIMIT_NPROC, so a preloaded library does the refusing.
    cc -shared -fPIC -D_GNU_SOURCE -o "$BATS_TEST_TMPDIR/no_tasks.so" "$PZFS_ROOT/tests/tools/no_tasks.c"
    write_sample scan.h5
    export NO_TASKS_WHILE=$BATS_TEST_TMPDIR/exhausted
    LD_PRELOAD=$BATS_TEST_TMPDIR/no_tasks.so mount_pzfs "$SRC"
    touch "$NO_TASKS_WHILE"
    run -1 timeout 20 cat "$MNT/scan.h5/data.raw"
    run -2 timeout 20 ls "$MNT/scan.h5"
    rm "$NO_TASKS_WHILE"
    eventually 5 same_bytes "$MNT/scan.h5/data.raw" "$UNPACKED"

    # With a worker running but no new thread to be had, reading still ends.
    cp "$SRC/scan.h5" "$SRC/more.h5"
    touch "$NO_TASKS_WHILE"
    run timeout 20 cmp "$MNT/more.h5/data.raw" "$UNPACKED"
    ((status == 0 || status == 2))
    rm "$NO_TASKS_WHILE"
    eventually 5 same_bytes "$MNT/more.h5/data.raw" "$UNPACKED"
}

@test "32 readers of large chunks stay within the memory bound" {
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    data = file.create_dataset("data", (32, 16 << 20), "u1", chunks=(1, 16 << 20), compression="gzip")
    data[0] = 7
    for index in range(1, 32):
        data.id.write_direct_chunk((index, 0), data.id.read_direct_chunk((0, 0))[1])
EOF
    mount_pzfs -o cache_size=64M,direct_io,threads=2 "$SRC"
    with_scenes "$(daemon_pid)" <<'EOF'
import sys
from concurrent.futures import ThreadPoolExecutor
from foreground import kilobytes

def read_across_two_chunks(index):
    with open(MNT / "scan.h5/data.raw", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 200000, (index << 24) - 100000) == b"\7" * 200000

with ThreadPoolExecutor(32) as pool:
    list(pool.map(read_across_two_chunks, range(1, 32)))
assert kilobytes(sys.argv[1], "status", "VmHWM") < (64 + 64) << 10
EOF
}
