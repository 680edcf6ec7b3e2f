#!/usr/bin/env bats
# Mounting, unmounting, and what the tree looks like.
load helpers

RAW=scan.h5/data.raw

@test "the tree mirrors folders, files and groups" {
    mkdir "$SRC/day1"
    cp "$DATA/lc/example.pzc" "$SRC/day1/vol.pzc"
    echo notes >"$SRC/day1/notes.txt"
    with_scenes <<'EOF'
with h5py.File(SRC / "day1/scan.h5", "w") as file:
    file["entry/data"] = volume(shape=(6, 30, 40))
EOF
    mount_pzfs "$SRC"
    diff - <(timeout 30 find "$MNT" -mindepth 1 -printf '%P %y\n' | LC_ALL=C sort) <<'EOF'
.pzfs d
.pzfs/errors f
.pzfs/stats f
day1 d
day1/scan.h5 d
day1/scan.h5/entry d
day1/scan.h5/entry/data.json f
day1/scan.h5/entry/data.nhdr f
day1/scan.h5/entry/data.raw f
day1/scan.h5/entry/data_40x30x6.u16le.raw l
day1/vol.pzc d
day1/vol.pzc/data.json f
day1/vol.pzc/data.raw f
EOF
    [[ $(readlink "$MNT/day1/scan.h5/entry/data_40x30x6.u16le.raw") == data.raw ]]
    jq -e '.dtype == "uint16" and .shape == [6, 30, 40]' "$MNT/day1/scan.h5/entry/data.json"
}

@test "one file as SOURCE is the mount's only entry" {
    write_sample scan.h5
    cp "$SRC/scan.h5" "$SRC/other.h5"
    mount_pzfs "$SRC/scan.h5"
    [[ $(ls "$MNT") == scan.h5 ]]
    [[ ! -e $MNT/other.h5 ]]
    same_bytes "$MNT/$RAW" "$UNPACKED"
}

@test "files are known by extension in any case, or else by content" {
    write_sample SCAN.H5
    cp "$SRC/SCAN.H5" "$SRC/no extension é"
    cp "$SRC/SCAN.H5" "$SRC/disguised.tif"
    mount_pzfs "$SRC/"
    [[ $(LC_ALL=C ls -N "$MNT") == $'SCAN.H5\nno extension é' ]]
    for name in SCAN.H5 "no extension é" disguised.tif; do
        same_bytes "$MNT/$name/data.raw" "$UNPACKED"
    done
}

@test "sizes, blocks, times and owners are true" {
    write_sample scan.h5
    touch -d '2020-02-03 04:05:06.789' "$SRC/scan.h5"
    mount_pzfs "$SRC"
    read -r size blocks < <(stat -c '%s %b' "$MNT/$RAW")
    ((size == 24 * 100 * 130 * 2 && blocks * 512 >= size && blocks * 512 < size + 4096))
    [[ $(stat -c %y "$MNT/$RAW") == "$(stat -c %y "$SRC/scan.h5")" ]]
    [[ $(stat -c '%u %a' "$MNT/$RAW") == "$EUID 400" ]]
    for name in data.json data.nhdr; do
        [[ $(stat -c %s "$MNT/scan.h5/$name") == "$(timeout 10 dd if="$MNT/scan.h5/$name" | wc -c)" ]]
    done
}

@test "inode numbers fit 32 bits, are distinct, and outlast the kernel's memory of a name" {
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
# With 32 bits of a hash, 150,000 names would have two or three collisions.
with h5py.File(SRC / "scan.h5", "w") as file:
    file.create_dataset("few", (30000, 1, 1), "u1")
    file.create_dataset("many", (150000, 1, 1), "u1")
few, many = MNT / "scan.h5/few.frames", MNT / "scan.h5/many.frames"
with open(MNT / "scan.h5/few.raw", "rb") as held:
    number = os.fstat(held.fileno()).st_ino
    listed = {entry.path: entry.inode() for entry in os.scandir(few)}
    assert all(os.lstat(path).st_ino == listed[path] for path in listed)
    assert os.lstat(few / "000000.tif").st_ino == listed[f"{few}/000000.tif"]
    numbers = [number, MNT.stat().st_ino, *listed.values(), *(e.inode() for e in os.scandir(many))]
    assert len(set(numbers)) == 180002 and 0 < min(numbers) and max(numbers) < 1 << 31
    assert (MNT / "scan.h5/few.raw").stat().st_ino == number
EOF
}

@test "a 32-bit program can list and stat" {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 is sure to run 32-bit programs"
    require_package gcc-i686-linux-gnu libc6-dev-i386-cross
    i686-linux-gnu-gcc -static -x c -o "$SRC/../walk" - <<'EOF'
#define _XOPEN_SOURCE 500
#include <ftw.h>
#include <stdio.h>
_Static_assert(sizeof(ino_t) == 4, "no large-file support");
static int show(const char *path, const struct stat *st, int kind, struct FTW *at)
{
    return kind == FTW_NS || printf("%lu %s\n", st->st_ino, path) < 0;
}
int main(int argc, char **argv) { return nftw(argv[1], show, 8, FTW_PHYS) != 0; }
EOF
    write_sample scan.h5
    mount_pzfs "$SRC"
    run timeout 30 "$SRC/../walk" "$MNT"
    ((status != 126)) || skip "this kernel runs no 32-bit programs"
    ((status == 0))
    [[ $output == *data.raw* && $output == "$(timeout 30 find "$MNT" -printf '%i %p\n')" ]]
}

@test "what cp -r copies can be removed by its owner" {
    write_sample scan.h5
    mount_pzfs "$SRC"
    timeout 30 cp -r "$MNT/scan.h5" "$SRC/../copy"
    [[ $(stat -c %a "$SRC/../copy") == 700 ]]
}

@test "nothing can be written" {
    write_sample scan.h5
    mount_pzfs "$SRC"
    with_scenes <<'EOF'
raw = MNT / "scan.h5/data.raw"
for change in (lambda: raw.open("r+b"), raw.unlink, raw.touch, (MNT / "new").mkdir):
    with fails(errno.EROFS):
        change()
EOF
}

@test "a folder of 100,000 files is mounted without being read, and listed without HDF5" {
    write_sample scan.h5
    # Names for two files are far quicker to make than as many files.
    with_scenes <<'EOF'
for number in range(100000):
    if number % 50000 == 0:
        (first := SRC / f"{number}.h5").touch()
    else:
        os.link(first, f"{SRC}/{number}.h5")
EOF
    # Listing the folder would move this long-past access time.
    touch -a -d 2001-01-01 "$SRC"
    mount_pzfs "$SRC"
    same_bytes "$MNT/$RAW" "$UNPACKED"
    [[ $(stat -c %x "$SRC") == 2001-* ]]
    opens=$(pzfs_stat hdf5_opens)
    (($(timeout 100 find "$MNT" -maxdepth 1 -name '*.h5' | wc -l) == 100001))
    (($(pzfs_stat hdf5_opens) == opens))
}

@test "a walk through files is prefetched a little way ahead, and sees what a single look sees" {
    with_scenes <<'EOF'
for number in range(100):
    with h5py.File(SRC / f"{number:03}.h5", "w") as file:
        file["entry/data"] = np.zeros(number + 1, "u1")
        file["entry/data"].attrs["note"] = "x" * number
EOF
    mount_pzfs -o threads=2 "$SRC"
    with_scenes <<'EOF'
def opens():
    return json.loads((MNT / ".pzfs/stats").read_text())["hdf5_opens"]

for number in range(8):
    assert os.listdir(MNT / f"{number:03}.h5") == ["entry"]
soon(lambda: opens() > 8)
time.sleep(0.3)
assert opens() < 50
for number, (folder, _, _) in enumerate(x for x in os.walk(MNT) if x[0].endswith("entry")):
    assert os.stat(f"{folder}/data.raw").st_size == number + 1
    assert json.loads(Path(folder, "data.json").read_text())["attributes"]["note"] == "x" * number
assert number == 99
EOF
}

@test "a mount that cannot be made says why" {
    require_fuse
    run -1 mount_pzfs "$SRC/absent"
    [[ $output == *absent* ]]
    run -1 timeout 30 "$PZFS" "$SRC" "$MNT/absent"
    [[ $output == *absent* ]]
    run -2 mount_pzfs -o nonsense "$SRC"
    [[ $output == *nonsense* ]]
    run -2 mount_pzfs -o cache_size=lots "$SRC"
    [[ $output == *cache_size* ]]
    run ! is_mounted
}

@test "FUSE's own options pass through, and allow_other brings default_permissions" {
    require_root
    mount_pzfs -o allow_other,noatime,max_read=65536 "$SRC"
    options=,$(findmnt -n -o OPTIONS "$MNT"),
    for option in ro allow_other default_permissions noatime max_read=65536; do
        [[ $options == *,$option,* ]]
    done
}

@test "no process outlives the mount, however it is unmounted" {
    write_sample scan.h5
    for unmount in "$PZFS|-u" "fusermount3|-u" "fusermount3|-uz"; do
        mount_pzfs "$SRC"
        same_bytes "$MNT/$RAW" "$UNPACKED"
        mapfile -t pids < <(mount_pids)
        ((${#pids[@]} >= 2))
        timeout 30 "${unmount%|*}" "${unmount#*|}" "$MNT"
        eventually 10 have_ended "${pids[@]}"
        run ! is_mounted
    done
}

@test "in the foreground, SIGINT, SIGTERM and SIGHUP unmount cleanly" {
    require_fuse
    write_sample scan.h5
    for signal in INT TERM HUP; do
        env --default-signal "$PZFS" -f "$SRC" "$MNT" 3>&- &
        pid=$!
        eventually 20 is_mounted
        same_bytes "$MNT/$RAW" "$UNPACKED"
        mapfile -t pids < <(mount_pids)
        kill -"$signal" "$pid"
        eventually 10 have_ended "${pids[@]}"
        wait "$pid"
        run ! is_mounted
    done
}

# Stalls the storage, and leaves a process, $reader, waiting for it.
stall_a_read() {
    exec 7<"$MNT/$RAW"
    touch "$SRC/.stall"
    cat <&7 >/dev/null 2>&1 3>&- &
    reader=$!
    exec 7<&-
    sleep 0.3
    run ! have_ended "$reader"
}

@test "readahead for a reader that was killed is given up" {
    write_sample scan.h5
    mount_slow_storage 0
    "$PZFS" -f -o debug "$SLOW" "$MNT" 2>"$SRC/../requests" 3>&- &
    eventually 20 is_mounted
    stall_a_read
    run ! grep 'error: -4 ' "$SRC/../requests"
    kill -KILL "$reader"
    eventually 5 grep -q 'error: -4 ' "$SRC/../requests"
    rm "$SRC/.stall"
    same_bytes "$MNT/$RAW" "$UNPACKED"
}

# As on a hard NFS mount: the reads never return, but a process that exits is let go.
@test "the daemon ends although its storage never answers, on -u and on SIGTERM" {
    require_plain_build "a sanitizer must be the first library"
    cc -shared -fPIC -D_GNU_SOURCE -o "$SRC/../stalls.so" "$PZFS_ROOT/tests/tools/stalled_reads.c"
    write_sample scan.h5
    for how in unmount signal; do
        STALL_WHILE=$SRC/.stall LD_PRELOAD=$SRC/../stalls.so mount_pzfs "$SRC"
        daemon=$(daemon_pid)
        stall_a_read
        if [[ $how == unmount ]]; then
            kill -KILL "$reader"
            wait "$reader" || true
            timeout 30 "$PZFS" -u "$MNT"
            [[ ! -e /proc/$daemon/exe ]]
        else
            kill "$daemon"
            eventually 10 have_ended "$reader" "$daemon"
        fi
        run ! is_mounted
        rm "$SRC/.stall"
    done
}

@test "-u fails if the daemon lives on" {
    require_root
    mount_pzfs "$SRC"
    daemon=$(daemon_pid)
    mkdir "$SRC/../bound"
    mount --bind "$MNT" "$SRC/../bound"
    run -1 timeout 30 "$PZFS" -u "$MNT"
    [[ $output == *'is unmounted, but its daemon has not ended'* ]]
    timeout 30 "$PZFS" -u "$SRC/../bound"
    eventually 10 have_ended "$daemon"
}

@test "a file that cannot be opened shows ERROR.txt, and its neighbours read" {
    write_sample scan.h5
    head -c 5000 "$SRC/scan.h5" >"$SRC/cut.h5"
    echo text >"$SRC/text.nxs"
    : >"$SRC/empty.pzc"
    mount_pzfs "$SRC"
    for name in cut.h5 text.nxs empty.pzc; do
        [[ $(ls "$MNT/$name") == ERROR.txt ]]
        grep -F "$name" "$MNT/$name/ERROR.txt"
    done
    same_bytes "$MNT/$RAW" "$UNPACKED"
}

@test "the counters follow the reads" {
    write_sample scan.h5
    size=$(stat -c %s "$UNPACKED")
    mount_pzfs -o direct_io "$SRC"
    (($(pzfs_stat bytes_decoded) == 0))
    same_bytes "$MNT/$RAW" "$UNPACKED"
    (($(pzfs_stat bytes_served) >= size && $(pzfs_stat bytes_decoded) == size))
    (($(pzfs_stat cache_bytes) > 0 && $(pzfs_stat cache_misses) > 0))
    hits=$(pzfs_stat cache_hits)
    same_bytes "$MNT/$RAW" "$UNPACKED"
    (($(pzfs_stat cache_hits) > hits))
    [[ -z $(pzfs_errors) ]]
}
