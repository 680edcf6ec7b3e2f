#!/usr/bin/env bats
# The processes that run libhdf5: what they may do, and what happens when they die or hang.
# shellcheck disable=SC2154  # find_workers sets $workers
load helpers

mount_moody() {
    mount_pzfs -o "plugin_path=$MOODY,direct_io,threads=2" "$SRC"
}

@test "workers start on demand, stay few, and let go of files and the processor when idle" {
    write_sample scan0.h5
    for i in {1..30}; do cp "$SRC/scan0.h5" "$SRC/scan$i.h5"; done
    ulimit -n 256
    mount_pzfs -o threads=2 "$SRC"
    [[ $(pzfs_stat worker_starts) == 0 ]]
    printf '%s\0' "$MNT"/scan*.h5/data.raw | timeout 60 xargs -0 -P 16 -n 1 cmp "$UNPACKED"
    (($(pzfs_stat worker_starts) <= 10))
    find_workers
    holds_no_source() { [[ -d /proc/$1/fd && ! $(find "/proc/$1/fd" -lname "$SRC/*") ]]; }
    for pid in "${workers[@]}"; do eventually 10 holds_no_source "$pid"; done
    wakings() { for pid in "${workers[@]}"; do grep ctxt_switches "/proc/$pid/status" || return; done; }
    sleeps() {
        local before
        before=$(wakings) && sleep 0.3 && [[ $(wakings) == "$before" ]]
    }
    eventually 3 sleeps
}

@test "a worker that is killed or stopped, idle or at work, is replaced unnoticed" {
    with_hdf5_files <<<'(SRC / "wanted").write_bytes(b"".join(write_moody(SRC / "a.h5", "dddd")))'
    mount_moody
    timeout 10 cat "$MNT/a.h5/data.json"
    frame=0
    reads() { timeout 20 cmp -i $((frame * 8192)) -n 8192 "$MNT/a.h5/data.raw" "$SRC/wanted" 3>&-; }
    for signal in KILL STOP; do
        find_workers
        kill "-$signal" "${workers[@]}"
        reads
        frame=$((frame + 1))
    done
    for signal in KILL STOP; do
        unmount_pzfs
        mount_moody
        timeout 10 cat "$MNT/a.h5/data.json"
        find_workers
        reads &
        sleep 0.1
        kill "-$signal" "${workers[@]}"
        wait $!
        have_ended "${workers[@]}"
    done
}

@test "a chunk that crashes its worker fails alone, and many cause no storm" {
    mount_moody
    with_hdf5_files <<'EOF'
frames = write_moody(SRC / "one.h5", "wcw")
with fails(errno.EIO):
    frame("one.h5/data", 1)
assert [frame("one.h5/data", index) for index in (0, 2)] == frames[::2]
assert "crashed" in errors()

names = [f"d{letter}" for letter in "abcdefghij"]
write_moody(SRC / "many.h5", "c" * 20, names)
for name in names:
    for index in range(20):
        with fails(errno.EIO):
            frame(f"many.h5/{name}", index)
assert stat("worker_starts") < 40, stat("worker_starts")
write(SRC / "good.h5", volume())
assert raw("good.h5/data") == volume().tobytes()
EOF
}

@test "workers that loop or sleep are ended, while stalled storage is waited for" {
    write_sample stalled.h5
    mount_slow_storage 0
    mkdir "$SRC/../all"
    ln -s "$SLOW" "$SRC/../all/slow"
    mount_pzfs -o "plugin_path=$MOODY,direct_io,threads=2" "$SRC/../all"
    with_hdf5_files <<'EOF'
from concurrent.futures import ThreadPoolExecutor
here = SRC.parent / "all"
frames = write_moody(here / "hangs.h5", "lswws")
write(here / "good.h5", volume())
assert (MNT / "slow/stalled.h5").is_dir()
(SRC / ".stall").touch()
with ThreadPoolExecutor() as pool:
    stalled = pool.submit(raw, "slow/stalled.h5/data")
    try:
        hanging = [pool.submit(frame, "hangs.h5/data", index) for index in (0, 4)]
        time.sleep(0.5)
        assert raw("good.h5/data") == volume().tobytes()
        assert not any(read.done() for read in hanging)
        for read in hanging:
            with fails(errno.EIO):
                read.result()
        assert not stalled.done()
    finally:
        (SRC / ".stall").unlink()
    assert stalled.result() == volume().tobytes()
assert "hangs on it" in errors()
assert frame("hangs.h5/data", 2) == frames[2]
EOF
}

@test "a lookup, a listing or an open that waits for stalled storage can be interrupted" {
    for name in looked.pzc listed.pzc; do cp "$DATA/lc/mixed.pzc" "$SRC/$name"; done
    mkdir "$SRC/folder"
    cp "$DATA/lc/mixed.pzc" "$SRC/folder/unknown"
    write_sample scan.h5
    cp "$SRC/scan.h5" "$SRC/opened.h5"
    mount_slow_storage 0
    mount_pzfs "$SLOW"
    with_scenes <<'EOF'
import signal, subprocess
commands = (("stat", "looked.pzc/data.raw"), ("ls", "listed.pzc"), ("cat", "opened.h5/data.raw"),
            ("ls", "folder"), ("ls", "scan.h5"))
(MNT / "opened.h5/data.raw").stat()
(SRC / ".stall").touch()
try:
    readers = [subprocess.Popen((program, MNT / path)) for program, path in commands]
    time.sleep(0.3)
    for reader in readers:
        assert reader.poll() is None, reader.args
        reader.terminate()
    soon(lambda: all(reader.poll() == -signal.SIGTERM for reader in readers), 5)
finally:
    (SRC / ".stall").unlink()
for program, path in commands:
    subprocess.run((program, MNT / path), stdout=subprocess.DEVNULL, check=True)
EOF
}

@test "a timer's signal fails no call that waits, while Ctrl-C ends it" {
    write_sample read.h5
    cp "$SRC/read.h5" "$SRC/looked.h5"
    mount_slow_storage 0
    mount_pzfs -o direct_io "$SLOW"
    with_scenes <<'EOF'
import ctypes, signal, subprocess
libc = ctypes.CDLL(None, use_errno=True)  # Python's own calls would retry
file, buffer = open(MNT / "read.h5/data.raw", "rb"), ctypes.create_string_buffer(100)

def stalled(call, meanwhile):
    (SRC / ".stall").touch()
    with subprocess.Popen(meanwhile, shell=True, cwd=SRC) as helper:
        result = call()
        helper.kill()
    return result

def read():
    return libc.read(file.fileno(), buffer, 100)

signal.signal(signal.SIGALRM, lambda *_: None)
signal.signal(signal.SIGINT, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
assert stalled(read, "while kill -INT $PPID; do sleep 0.1; done") == -1
assert ctypes.get_errno() == errno.EINTR
recover = "sleep 0.3; rm .stall"
assert stalled(read, recover) == 100 and buffer.raw == volume().tobytes()[:100]
assert stalled(lambda: libc.access(bytes(MNT / "looked.h5/data.raw"), os.F_OK), recover) == 0
signal.setitimer(signal.ITIMER_REAL, 0)
EOF
}

@test "a timer's signal fails no call of a reader outside the daemon's PID namespace" {
    unshare --pid --fork true || skip "this user cannot make a PID namespace"
    write_sample scan.h5
    mount_slow_storage 0
    unshare --pid --fork --kill-child "$PZFS" -f -o direct_io "$SLOW" "$MNT" 3>&- &
    eventually 20 is_mounted
    with_scenes <<'EOF'
import ctypes, signal, subprocess
libc = ctypes.CDLL(None)  # Python's own calls would retry
buffer = ctypes.create_string_buffer(100)

def stalled(call, *arguments):
    (SRC / ".stall").touch()
    with subprocess.Popen("sleep 0.4; rm .stall", shell=True, cwd=SRC):
        return call(*arguments)

signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
descriptor = stalled(libc.open, bytes(MNT / "scan.h5/data.raw"), os.O_RDONLY)
count = stalled(libc.read, descriptor, buffer, 100)
signal.setitimer(signal.ITIMER_REAL, 0)
assert descriptor >= 0 and count == 100 and buffer.raw == volume().tobytes()[:100]
EOF
}

@test "a worker can neither change nor lock a file, nor take much memory, nor gain privileges" {
    require_plain_build "a sanitized worker has no memory limit"
    mount_moody
    with_hdf5_files <<'EOF'
frames = write_moody(SRC / "a.h5", "mg")
path = bytes(SRC / "a.h5").ljust(8192, b"\0")
with h5py.File(SRC / "a.h5", "r+") as file:
    file["data"].id.write_direct_chunk((0, 0), moody_chunk("m", path))
assert raw("a.h5/data") == path + frames[1]
EOF
    find_workers
    for pid in "${workers[@]}"; do
        grep -q '^NoNewPrivs:.1' "/proc/$pid/status"
        grep -q '^SigBlk:.0*$' "/proc/$pid/status"
        grep -Eq '^Max core file size +[01] +[01] ' "/proc/$pid/limits"
        [[ ! $(find "/proc/$pid/fd" -lname /dev/fuse) && $(ps -o pgid= "$pid") -eq $pid ]]
    done
}

@test "no worker outlives a killed daemon, though it be looping or stopped" {
    with_hdf5_files <<<'write_moody(SRC / "a.h5", "ll")'
    mount_moody
    timeout 20 cat "$MNT/a.h5/data.raw" >/dev/null 2>&1 3>&- &
    has_two() { (($(worker_pids | wc -l) >= 2)); }
    eventually 5 has_two
    find_workers
    sleep 0.2
    kill -STOP "${workers[0]}"
    kill -KILL "$(daemon_pid)"
    eventually 3 have_ended "${workers[@]}"
    timeout 10 "$PZFS" -u "$MNT"
    run ! is_mounted
}
