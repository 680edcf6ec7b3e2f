# backend=cuda, on the stand-in driver.

load helpers

setup_file() {
    export VOLUMES=$BATS_FILE_TMPDIR/volumes RAW=$BATS_FILE_TMPDIR/volume.raw
    mkdir "$VOLUMES"
    in_python "$RAW" <<'END'
import sys
import numpy
z, y, x = numpy.ogrid[:5, :610, :1000]
noise = numpy.random.default_rng(1).integers(0, 8, (5, 610, 1000))
(1000 + 3 * z + y + x // 4 + noise).astype("<u2").tofile(sys.argv[1])
END
    pack frames.h5 --shape 50,61,1000 --codec lc --chunks 1,61,1000
    pack planes.pzc --shape 5,610,1000 --codec mans-p
    pack rows.pzc --shape 3050,1000 --codec mans-r
    pack delta.pzc --shape 50,61,1000 --codec lc --delta
}

pack() {
    "$PZFS" pack "$RAW" "$VOLUMES/$1" --dtype uint16 "${@:2}"
}

# At least that share of the decoded bytes came from the card.
percent_on_gpu() {
    timeout 10 jq -e ".bytes_decoded_on_gpu * 100 >= .bytes_decoded * $1" "$MNT/.pzfs/stats"
}

has_threads() {
    (($(find "/proc/$(daemon_pid)/task" -name comm -exec grep -lx pzfs-decode {} + | wc -l) >= $1))
}

# check_on_card FOLDER: every table in it. The mount stays.
check_on_card() {
    local table have
    read -ra have < <(hdf5_tags)
    HDF5_PLUGIN_PATH='' mount_pzfs -o backend=cuda,cache_size=256M "$1"
    for table in "$1"/expected*.tsv; do
        check_table "$table" "${have[@]}"
    done
    run ! has_logged "the GPU is not used"
}

@test "backend=cuda serves every vector, PhotonZip's mostly from the card" {
    for table in "$DATA"/*/expected.tsv; do
        check_on_card "${table%/*}"
        if [[ $table =~ /(lc|pfpl|mans)/expected ]]; then
            percent_on_gpu 70
            [[ -z $(pzfs_errors) ]]
        fi
        unmount_pzfs
    done
}

@test "backend=cuda serves every table of the corpus" {
    require_corpus
    for folder in reports hdf5 public photonzip; do
        check_on_card "$CORPUS/$folder"
        [[ $folder == public ]] || card_has_decoded
        unmount_pzfs
    done
}

@test "what the card decodes is then swapped or converted" {
    mount_pzfs -o backend=cuda,cache_size=64M "$SRC"
    with_hdf5_files <<'END'
def bitshuffle_lz4(chunk):
    """One block of 16-bit elements, as one run of LZ4 literals."""
    bits = np.unpackbits(np.frombuffer(chunk, "u1"), bitorder="little").reshape(-1, 16)
    block = bytes([0xF0, len(chunk) - 15]) + np.packbits(bits.T.ravel(), bitorder="little").tobytes()
    sizes = (len(chunk), 8), (8192, 4), (len(block), 4)
    return b"".join(size.to_bytes(width, "big") for size, width in sizes) + block

values = np.arange(-64, 64)
bfloat16 = h5py.h5t.IEEE_F32LE.copy()
bfloat16.set_fields(15, 7, 8, 0, 7)
bfloat16.set_precision(16)
bfloat16.set_size(2)
cases = {  # the type, what is stored and what is shown
    "signed12": (narrow_integer(h5py.h5t.STD_I16LE, 12, 0), (values & 0xFFF).astype("<u2"), "<i2"),
    "big": (h5py.h5t.STD_I16BE, values.astype(">i2"), "<i2"),
    "bfloat16": (bfloat16, values.astype("<f4").view("<u2")[1::2], "<f4"),
}
with h5py.File(SRC / "a.h5", "w") as file:
    for name, (kind, stored, _) in cases.items():
        dataset = create(file, name, kind, (128,), (128,), lambda list: list.set_filter(
            32008, h5py.h5z.FLAG_OPTIONAL, (0, 5, 2, 0, 2)))
        dataset.id.write_direct_chunk((0,), bitshuffle_lz4(stored.tobytes()))
for name, (_, _, shown) in cases.items():
    assert raw(f"a.h5/{name}") == values.astype(shown).tobytes(), name
END
    percent_on_gpu 100
}

@test "backend=cuda decodes bitshuffle with LZ4 as the real filter writes it" {
    require_corpus
    file=$CORPUS/hdf5/filter-bitshuffle-lz4.h5
    awk -F'\t' -v name="${file##*/}" 'NR == 1 || $1 == name' "$CORPUS/hdf5/expected.tsv" >"$SRC/rows"
    mount_pzfs -o backend=cuda,cache_size=64M "$file"
    check_table "$SRC/rows"
    percent_on_gpu 70
}

@test "backend=cuda decodes every piece of larger files, within the cache's size" {
    mount_pzfs -o backend=cuda,cache_size=64M,threads=2 "$VOLUMES"
    stats_say '.gpu_device == "Emulated GPU 0" and .cache_bytes >= 3 * 1048576' # the pinned buffers
    for file in "$VOLUMES"/*; do
        same_bytes "$RAW" "$MNT/${file##*/}/data.raw"
    done
    (($(pzfs_stat bytes_decoded_on_gpu) >= 4 * $(stat -c %s "$RAW")))
    (($(pzfs_stat cache_bytes) <= 64 << 20))
}

@test "results are downloaded into the cache's own memory, and the card returns after a rest" {
    mount_pzfs -o backend=cuda,cache_size=64M "$DATA/lc"
    eventually 20 card_is_released
    rm "$FAKE_CUDA_LOG"
    check_table "$DATA/lc/expected.tsv"
    percent_on_gpu 70
    was_called cuMemHostRegister
    (($(grep -cx cuMemHostAlloc "$FAKE_CUDA_LOG") == 6)) # for each lane's input and tasks
}

@test "chunks for the card are fetched many at a time" {
    cp "$VOLUMES/frames.h5" "$SRC"
    mount_slow_storage 0
    mount_pzfs -o backend=cuda,cache_size=64M,threads=1,direct_io "$SLOW"
    timeout 10 head -c 1 "$MNT/frames.h5/data.raw" >/dev/null
    touch "$SRC/.stall"
    timeout 60 dd if="$MNT/frames.h5/data.raw" of="$SRC/out" bs=1M status=none 3>&- &
    # Each read that waits keeps a thread.
    eventually 20 has_threads 10
    rm "$SRC/.stall"
    wait $!
    same_bytes "$RAW" "$SRC/out"
    percent_on_gpu 100
}

@test "a card that goes wrong midway is found out, and all that came from it is dropped" {
    "$PZFS" pack "$RAW" "$SRC/rows.h5" --dtype uint16 --shape 3050,1000 --codec lc --chunks 1,1000
    export FAKE_CUDA_FROM=40 FAKE_CUDA_WRONG=lc
    mount_pzfs -o backend=cuda,cache_size=64M,threads=1 "$SRC"
    timeout 60 dd if="$MNT/rows.h5/data.raw" bs=2000 count=150 status=none >/dev/null
    has_logged "the card gave wrong bytes"
    same_bytes "$RAW" "$MNT/rows.h5/data.raw"
    stats_say '.gpu_device == null and .bytes_decoded_on_gpu > 0'
    run -1 --separate-stderr sh -c 'timeout 60 "$@" >/dev/null' - \
        "$PZFS" cat -o backend=cuda,cache_size=64M,threads=1 "$SRC/rows.h5/data@:150.raw"
    # shellcheck disable=SC2154  # set by run
    [[ $stderr == *"wrong bytes"*"rows.h5"*"the output may be wrong"* ]]
    local options=backend=cuda,cache_size=64M,threads=1
    run -1 --separate-stderr timeout 60 "$PZFS" check -o "$options" "$SRC/rows.h5"
    [[ $stderr == *"wrong bytes"*"the result may be wrong"* ]]
    # The mount can end before the kernel has reported the last close, which looks like a leak.
    ASAN_OPTIONS+=:detect_leaks=0
    # shellcheck disable=SC2016  # for the command's shell
    local reader='dd if="$PZFS_MOUNT/rows.h5/data.raw" bs=2000 count=150 >/dev/null'
    run -1 --separate-stderr timeout 60 "$PZFS" run -o "$options" "$SRC" -- sh -c "$reader"
    [[ $stderr == *"wrong bytes, so what sh read may be wrong"* ]]
    run -7 timeout 60 "$PZFS" run -o "$options" "$SRC" -- sh -c "$reader; exit 7"
    FAKE_CUDA_WRONG='' run -0 timeout 60 "$PZFS" run -o "$options" "$SRC" -- sh -c "$reader"
}

@test "delta's running sums are dropped too, if a wrong card has had a part in them" {
    FAKE_CUDA_FROM=2 FAKE_CUDA_WRONG=lc mount_pzfs -o backend=cuda,cache_size=64M,threads=1,direct_io "$VOLUMES"
    timeout 10 head -c 1 "$MNT/delta.pzc/data.raw" >/dev/null
    run -1 same_bytes -i 5000000 "$RAW" "$MNT/delta.pzc/data.raw"
    timeout 10 head -c 1 "$MNT/frames.h5/data.raw" >/dev/null
    has_logged "the card gave wrong bytes"
    same_bytes -i 5000000 "$RAW" "$MNT/delta.pzc/data.raw"
}

@test "the first chunk of each dataset is compared before it is served" {
    for file in frames.h5:lc planes.pzc:adm-2-3d delta.pzc:delta-wide; do
        FAKE_CUDA_FROM=1 FAKE_CUDA_WRONG=${file#*:} mount_pzfs -o backend=cuda,cache_size=64M,threads=1 "$VOLUMES"
        same_bytes "$RAW" "$MNT/${file%:*}/data.raw"
        has_logged "${file%:*}"
        stats_say '.gpu_device == null and .bytes_decoded_on_gpu == 0'
        unmount_pzfs
    done
}

@test "the default backend never loads the driver" {
    mount_pzfs -o cache_size=4M,threads=1 "$VOLUMES"
    same_bytes "$RAW" "$MNT/frames.h5/data.raw"
    run -1 grep -q libcuda "/proc/$(daemon_pid)/maps"
}

@test "backend=cuda fails at mount for a failure at any step of starting" {
    require_fuse
    for call in cuInit:1 cuDeviceGet:1 cuDevicePrimaryCtxRetain:1 cuModuleLoadData:1 \
        cuModuleGetFunction:3 cuStreamCreate:1 cuEventCreate:1 cuLaunchKernel:1 cuMemAlloc:3 \
        cuMemHostAlloc:5; do
        FAKE_CUDA_FAIL=$call run -1 mount_pzfs -o backend=cuda,cache_size=8M "$VOLUMES"
        [[ $output == *"backend=cuda: "*"${call%:*}: injected failure"* ]]
    done
    FAKE_CUDA_WRONG=lc run -1 mount_pzfs -o backend=cuda,cache_size=8M "$VOLUMES"
    [[ $output == *"self-test of LC"* ]]
    run ! is_mounted
}

@test "after a CUDA error the CPU finishes the read, and one line says so" {
    for call in cuMemHostRegister cuLaunchKernel cuMemcpyDtoHAsync cuEventQuery; do
        FAKE_CUDA_FROM=1 FAKE_CUDA_FAIL=$call:1 mount_pzfs -o backend=cuda,cache_size=8M,threads=2 "$VOLUMES"
        same_bytes "$RAW" "$MNT/frames.h5/data.raw"
        [[ $(pzfs_errors) == *"injected failure"* && $(pzfs_errors | wc -l) == 1 ]]
        timeout 10 jq -e '.gpu_device == null and .bytes_decoded_on_cpu > 0' "$MNT/.pzfs/stats"
        unmount_pzfs
    done
}

@test "a card that stops answering is given up, and the CPU finishes the read" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_STUCK=1 \
        mount_pzfs -o backend=cuda,cache_size=8M,threads=2 "$VOLUMES"
    same_bytes "$RAW" "$MNT/frames.h5/data.raw"
    [[ $(pzfs_errors) == *"has not finished a batch"* && $(pzfs_errors | wc -l) == 1 ]]
}

@test "a chunk that a kernel finds damaged gives the CPU's error, and the card stays in use" {
    cp "$DATA"/lc/{n8192,mixed}.pzc "$SRC"
    printf '\1' | dd of="$SRC/n8192.pzc" bs=1 seek=$(($(stat -c %s "$SRC/n8192.pzc") - 2)) conv=notrunc
    mount_pzfs -o backend=cuda,cache_size=64M "$SRC"
    run ! sha256_of "$MNT/n8192.pzc/data.raw"
    has_logged n8192.pzc
    (($(pzfs_stat gpu_batches) > 0 && $(pzfs_stat bytes_decoded_on_gpu) == 0))
    sha256_of "$MNT/mixed.pzc/data.raw"
    percent_on_gpu 100
}
