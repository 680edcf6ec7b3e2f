#!/usr/bin/env bats
# Sources on remote storage. Every server here is the test's own, on the loopback interface.
load helpers

teardown() {
    local result=0
    pzfs_teardown || result=1
    [[ -z ${SERVER:-} ]] || kill "$SERVER"
    return "$result"
}

@test "small chunks share their reads and their checks of the version" {
    with_scenes <<'EOF'
data = volume(shape=(4096, 32, 32))
with h5py.File(SRC / "scan.h5", "w", libver="latest") as file:
    file.create_dataset("data", data=data, chunks=(1, 32, 32), compression="gzip")
data.tofile(SRC / "expected")
EOF
    mount_slow_storage 0
    touch "$SRC/.log"
    timeout 60 "$PZFS" cat "$SLOW/scan.h5/data.raw" | cmp - "$SRC/expected"
    (($(grep -c stat "$SRC/.log") < 100 && $(grep -c read "$SRC/.log") < 100))
}

@test "the blocks of a remote file count toward the cache, and go when it is closed" {
    mount_slow_storage 0
    mount_pzfs -o direct_io "$SLOW"
    with_scenes <<'EOF'
data = volume(shape=(256, 128, 128))
write(SRC / "scan.h5", data)
with open(MNT / "scan.h5/data.raw", "rb") as file:
    assert file.read() == data.tobytes()
    in_use = stat("cache_bytes")
soon(lambda: stat("cache_bytes") <= in_use - (4 << 20), seconds=10)
EOF
}

@test "a hundred readers of stalled storage leave room for one of a local file" {
    write_sample local.h5
    mount_slow_storage 0
    mkdir "$BATS_TEST_TMPDIR/both"
    ln -s "$SRC/local.h5" "$SLOW" "$BATS_TEST_TMPDIR/both"
    mount_pzfs "$BATS_TEST_TMPDIR/both"
    with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
with h5py.File(SRC / "far.h5", "w") as file:
    file.create_dataset("data", (100, 512, 512), "<u2")[-1] = 1
with open(MNT / "slow/far.h5/data.raw", "rb") as far, ThreadPoolExecutor(101) as pool:
    (SRC / ".stall").touch()
    try:
        stuck = [pool.submit(os.pread, far.fileno(), 2, frame << 19) for frame in range(100)]
        time.sleep(0.5)
        assert pool.submit(holds("local.h5/data.raw", volume())).result(timeout=20)
        assert not any(future.done() for future in stuck)
    finally:
        (SRC / ".stall").unlink()
    assert [future.result() for future in stuck] == [b"\0\0"] * 99 + [b"\1\0"]
EOF
}

@test "storage that stalls in open, stat or read costs only its own readers" {
    write_sample local.h5
    mount_slow_storage 0
    mkdir "$BATS_TEST_TMPDIR/both"
    ln -s "$SRC/local.h5" "$SLOW" "$BATS_TEST_TMPDIR/both"
    mount_pzfs -o threads=1,direct_io "$BATS_TEST_TMPDIR/both"
    with_scenes <<'EOF'
from concurrent.futures import ThreadPoolExecutor
write(SRC / "far.h5", volume(2), compression=None)
with open(MNT / "slow/far.h5/data.raw", "rb") as far, ThreadPoolExecutor() as pool:
    (SRC / ".stall_all").touch()
    (SRC / ".stall").touch()
    try:
        stuck = [pool.submit(far.read), pool.submit(holds("slow/local.h5/data.raw", volume()))]
        time.sleep(0.3)
        assert pool.submit(holds("local.h5/data.raw", volume())).result(timeout=20)
        assert not any(future.done() for future in stuck)
    finally:
        (SRC / ".stall").unlink()
    assert stuck[0].result() == volume(2).tobytes() and stuck[1].result()
EOF
}

@test "many files on storage that has stalled leave workers for a local one" {
    write_sample scan.h5
    for number in {1..24}; do cp "$SRC/scan.h5" "$SRC/$number.h5"; done
    mount_slow_storage 0
    local both
    both=$(scratch_folder)/both
    mkdir "$both"
    cp "$SRC/scan.h5" "$both/local.h5"
    ln -s "$SLOW" "$both/nas"
    mount_pzfs -o threads=2 "$both"
    with_scenes <<'EOF'
import subprocess
files = [open(MNT / f"nas/{number}.h5/data.raw", "rb") for number in range(1, 25)]
(SRC / ".stall").touch()
try:
    readers = [subprocess.Popen("cat", stdin=file, stdout=subprocess.DEVNULL) for file in files]
    time.sleep(1.5)
    local = subprocess.run(["cat", MNT / "local.h5/data.raw"], stdout=subprocess.PIPE, timeout=10)
    assert local.stdout == volume().tobytes()
    assert any(reader.poll() is None for reader in readers)
finally:
    (SRC / ".stall").unlink()
assert all(reader.wait(30) == 0 for reader in readers)
EOF
}

@test "on sshfs a handle outlives a renamed folder, and sees a rewrite at once" {
    require_fuse
    require_package sshfs openssh-sftp-server
    export FAR=$BATS_TEST_TMPDIR/far
    mkdir "$FAR" "$SRC/run"
    # In place of ssh, which needs an account: the SFTP server itself, on a pipe.
    printf '#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n' >"$FAR.ssh"
    chmod +x "$FAR.ssh"
    with_scenes <<'EOF'
write(SRC / "run/scan.h5", volume(1, (32, 512, 512)), compression=None)
os.utime(SRC / "run/scan.h5", (1e9, 1e9))
EOF
    timeout 30 sshfs -o "ssh_command=$FAR.ssh" "unused:$SRC" "$FAR" 3>&-
    mount_pzfs -o direct_io "$FAR"
    with_scenes <<'EOF'
with open(MNT / "run/scan.h5/data.raw", "rb", buffering=0) as raw:
    Path(os.environ["FAR"], "run").rename(Path(os.environ["FAR"], "done"))
    assert raw.read(100) == volume(1, (32, 512, 512)).tobytes()[:100]
    with open(SRC / "done/scan.h5", "r+b") as file:
        os.pwrite(file.fileno(), bytes(2 << 20), 14 << 20)
    with fails(errno.ESTALE):
        os.pread(raw.fileno(), 100, 15 << 20)
EOF
}

@test "a URL gets a message that points to the recipe" {
    local url
    for url in s3://bucket/scan.h5 https://server.invalid/scan.h5; do
        run ! "$PZFS" "$url" "$MNT"
        [[ $output == *rclone*recipes.md* ]]
        run ! "$PZFS" cat "$url/data.raw"
        [[ $output == *rclone*recipes.md* ]]
    done
}

@test "the recipe for S3 works, and rclone sees reads in the file's order" {
    require_fuse
    require_conda rclone
    local rclone=$CONDA/bin/rclone bucket=$BATS_TEST_TMPDIR/bucket log=$BATS_TEST_TMPDIR/log
    mkdir "$bucket" "$SRC/scans"
    with_scenes <<'EOF'
data = volume(shape=(256, 256, 256))
with h5py.File(SRC / "scans/scan.h5", "w", libver="latest") as file:
    file.create_dataset("data", data=data, chunks=(1, 256, 256), compression="lzf")
data.tofile(SRC / "expected")
EOF
    export RCLONE_CONFIG=$BATS_TEST_TMPDIR/rclone.conf
    timeout 100 "$rclone" serve s3 --addr 127.0.0.1:0 --auth-key user,secret "$SRC" \
        2>"$log.server" 3>&- &
    SERVER=$!
    eventually 20 grep -q 'http://127' "$log.server"
    "$rclone" config create store s3 provider=Other access_key_id=user secret_access_key=secret \
        endpoint="$(grep -om1 'http://127[0-9.:]*' "$log.server")" >/dev/null
    timeout 30 "$rclone" mount --read-only --daemon -vv --log-file "$log" store:scans "$bucket" 3>&-
    mount_pzfs "$bucket"
    same_bytes "$MNT/scan.h5/data.raw" "$SRC/expected"
    unmount_pzfs
    grep -q 'Read: ' "$log"
    (($(grep -c 'ReadFileHandle.seek\|failed to wait' "$log") < 16))
}
