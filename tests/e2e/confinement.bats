#!/usr/bin/env bats
# What a reference inside a source file may reach. Every file here is the test's own.
load helpers

# $OUTSIDE holds a volume as secret.h5 and as secret.bin.
setup() {
    pzfs_setup
    export OUTSIDE=$BATS_TEST_TMPDIR/src-outside
    mkdir "$OUTSIDE"
    with_scenes <<'EOF'
write(Path(os.environ["OUTSIDE"], "secret.h5"), volume())
volume().tofile(Path(os.environ["OUTSIDE"], "secret.bin"))
EOF
}

# refer NAME HDF5_FILE RAW_FILE: $SRC/NAME.h5 refers to them in each of the three ways.
refer() {
    with_scenes "$@" <<'EOF'
import sys
name, hdf5_file, raw_file = sys.argv[1:]
with h5py.File(SRC / f"{name}.h5", "w") as file:
    file["link"] = h5py.ExternalLink(hdf5_file, "data")
    add_virtual(file, "virtual", hdf5_file)
    file.create_dataset("storage", SHAPE, "<u2", external=[(raw_file, 0, volume().nbytes)])
EOF
}

assert_reaches() {
    local kind
    for kind in link virtual storage; do
        same_bytes "$MNT/$1.h5/$kind.raw" "$OUTSIDE/secret.bin"
    done
}

# assert_refused NAME [KIND...]
assert_refused() {
    local name=$1 kind
    shift
    (($#)) || set -- link virtual storage
    for kind; do
        run -1 timeout 20 head -c 1 "$MNT/$name.h5/$kind.raw"
        [[ $output == *"cannot open"* ]]
    done
}

@test "references reach what lies under SOURCE" {
    mkdir "$SRC/parts" "$SRC/masters"
    cp "$OUTSIDE"/secret.* "$SRC/parts"
    refer masters/relative ../parts/secret.h5 ../parts/secret.bin
    refer absolute "$SRC"/parts/secret.{h5,bin}
    mount_pzfs "$SRC"
    assert_reaches masters/relative
    assert_reaches absolute
}

@test "absolute paths, .. and symbolic links do not lead out of SOURCE" {
    refer absolute "$OUTSIDE"/secret.{h5,bin}
    refer upwards ../src-outside/secret.{h5,bin}
    # The mount shows a linked source file anyway, but never a file of another kind.
    ln -s "$OUTSIDE/secret.bin" "$SRC/pointer.bin"
    refer pointer unused pointer.bin
    mkdir "$OUTSIDE/empty"
    ln -s "$OUTSIDE/empty" "$SRC/folder"
    refer through folder/../secret.{h5,bin}
    mount_pzfs -o missing=fill "$SRC"
    assert_refused absolute
    assert_refused upwards
    assert_refused pointer storage
    assert_refused through
    jq -e '.error | contains("allow_path")' "$MNT/absolute.h5/virtual.json"
}

@test "allow_path opens a further tree" {
    refer absolute "$OUTSIDE"/secret.{h5,bin}
    mount_pzfs -o "allow_path=$OUTSIDE" "$SRC"
    assert_reaches absolute
}

@test "HDF5's prefix variables and the working directory lead to files, but not out of bounds" {
    refer master secret.h5 secret.bin
    mkdir "$SRC/parts"
    cp "$OUTSIDE"/secret.* "$SRC/parts"
    # shellcheck disable=SC2016  # libhdf5's own notation
    HDF5_EXT_PREFIX=$SRC/absent:$SRC/parts/ HDF5_VDS_PREFIX='${ORIGIN}/parts' \
        HDF5_EXTFILE_PREFIX='${ORIGIN}/parts' mount_pzfs "$SRC"
    assert_reaches master
    unmount_pzfs
    (cd "$SRC/parts" && mount_pzfs "$SRC")
    assert_reaches master
    unmount_pzfs
    (cd "$SRC" && HDF5_EXT_PREFIX=parts HDF5_VDS_PREFIX=parts HDF5_EXTFILE_PREFIX=parts mount_pzfs .)
    assert_reaches master
    unmount_pzfs
    (cd "$OUTSIDE" && mount_pzfs "$SRC")
    assert_refused master
    unmount_pzfs
    HDF5_EXT_PREFIX=$OUTSIDE HDF5_VDS_PREFIX=$OUTSIDE HDF5_EXTFILE_PREFIX=$OUTSIDE mount_pzfs "$SRC"
    assert_refused master
}

@test "a missing reference says where pzfs looked" {
    refer master gone.h5 gone.bin
    cd "$OUTSIDE"
    HDF5_VDS_PREFIX=$SRC/parts run -1 "$PZFS" cat "$SRC/master.h5/virtual.raw"
    [[ $output == *"looked for $SRC/parts/gone.h5, $SRC/gone.h5, $OUTSIDE/gone.h5"* ]]
}

@test "a linked source file reaches its real neighbours" {
    refer master secret.h5 secret.bin
    mv "$SRC/master.h5" "$OUTSIDE"
    ln -s "$OUTSIDE/master.h5" "$SRC"
    mount_pzfs "$SRC"
    assert_reaches master
}

@test "swapping a file for a symbolic link, at any moment, leaks nothing" {
    refer master unused data.bin
    mount_pzfs -o direct_io "$SRC"
    with_scenes <<'EOF'
import threading
harmless, done = volume(2).tobytes(), threading.Event()

def put(link):
    if link:
        (SRC / "next").symlink_to(Path(os.environ["OUTSIDE"], "secret.bin"))
    else:
        (SRC / "next").write_bytes(harmless)
    (SRC / "next").replace(SRC / "data.bin")

def read(file):
    try:
        assert file.read(4096) == harmless[:4096]
    except OSError:
        pass

put(False)
with open(MNT / "master.h5/storage.raw", "rb", buffering=0) as file:
    put(True)
    read(file)

def keep_swapping():
    while not done.is_set():
        put(False)
        put(True)

threading.Thread(target=keep_swapping, daemon=True).start()
deadline = time.monotonic() + 2
while time.monotonic() < deadline:
    try:
        with open(MNT / "master.h5/storage.raw", "rb", buffering=0) as file:
            read(file)
    except OSError:
        pass
done.set()
EOF
}

@test "a FIFO or a device is never opened" {
    mkfifo "$SRC/pipe.h5" "$SRC/pipe"
    ln -s /dev/zero "$SRC/zero.h5"
    refer fifo pipe.h5 pipe
    refer device /dev/zero /dev/zero
    # Each writer stays blocked for as long as nobody opens the other end.
    for fifo in pipe.h5 pipe; do
        timeout 60 dd if=/dev/null of="$SRC/$fifo" 3>&- &
        WRITERS+=($!)
    done
    mount_pzfs -o allow_path=/dev "$SRC"
    timeout 20 find "$MNT" >/dev/null
    assert_refused fifo
    assert_refused device
    run -1 timeout 20 cat "$MNT/pipe.h5/data.raw" "$MNT/pipe/data.raw" "$MNT/zero.h5/data.raw"
    for pid in "${WRITERS[@]}"; do
        kill "$pid"
    done
}

@test "plugins load from neither the source tree nor the working directory" {
    mark=$BATS_TEST_TMPDIR/loaded
    mkdir "$BATS_TEST_TMPDIR/work" "$OUTSIDE/plugins"
    # A worker can write no file, so this library shows that it was loaded by ending the worker.
    cc -shared -fPIC -x c -o "$mark.so" - \
        <<<'__attribute__((constructor)) static void f(void) { __builtin_trap(); }'
    for folder in "$SRC" "$BATS_TEST_TMPDIR/work" "$OUTSIDE/plugins"; do
        cp "$mark.so" "$folder/libmark.so"
    done
    with_scenes <<'EOF'
with h5py.File(SRC / "scan.h5", "w") as file:
    data = file.create_dataset("data", (4,), "u1", compression=40000, allow_unknown_filter=True)
    data.id.write_direct_chunk((0,), b"abcd")
EOF
    cd "$BATS_TEST_TMPDIR/work"
    HDF5_PLUGIN_PATH=":.:$SRC" mount_pzfs "$SRC"
    jq -e '.error | contains("40000") and contains("none was found")' "$MNT/scan.h5/data.json"
    unmount_pzfs
    mount_pzfs -o "plugin_path=$OUTSIDE/plugins" "$SRC"
    run timeout 60 cat "$MNT/scan.h5/data.json" "$MNT/.pzfs/errors"
    [[ $output == *crashed* ]]
}

@test "a mount point inside SOURCE neither deadlocks nor recurses" {
    MNT=$SRC/mnt
    cp "$OUTSIDE/secret.h5" "$SRC"
    ln -s mnt "$SRC/shortcut"
    ln -s mnt/secret.h5/data.raw "$SRC/inner.h5"
    refer loop mnt/secret.h5/data.raw mnt/secret.h5/data.raw
    mount_pzfs "$SRC"
    run -0 timeout 20 find "$MNT" -name data.raw
    [[ $output == "$MNT/secret.h5/data.raw" ]]
    same_bytes "$MNT/secret.h5/data.raw" "$OUTSIDE/secret.bin"
    run -1 timeout 20 stat "$MNT/mnt/secret.h5" "$MNT/shortcut/secret.h5"
    assert_refused loop
}

@test "nor does one that is inside SOURCE only by way of a bind mount" {
    require_fuse
    unshare --mount true || skip "this user cannot make a mount namespace"
    mkdir "$SRC/inner"
    cp "$OUTSIDE/secret.h5" "$SRC"
    run -0 timeout -k 5 30 unshare --mount bash -e 3>&- <<'EOF'
mount --bind --make-shared "$SRC" "$SRC"
mount --bind "$SRC" "$MNT"
"$PZFS" "$SRC" "$MNT/inner"
trap '"$PZFS" -u "$MNT/inner"' EXIT
timeout 10 find "$MNT/inner" -maxdepth 2 -name secret.h5
EOF
    [[ $output == "$MNT/inner/secret.h5" ]]
}
