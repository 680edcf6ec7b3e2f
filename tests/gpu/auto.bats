# backend=auto, with a card that is instant, slow, stuck, short of memory or wrong.

load helpers

# Every frame is the same, which lets the stand-in be instant.
setup_file() {
    export VOLUMES=$BATS_FILE_TMPDIR/volumes RAW=$BATS_FILE_TMPDIR/volume.raw
    mkdir "$VOLUMES"
    in_python "$RAW" <<'END'
import sys
import numpy
frame = 1000 + numpy.random.default_rng(1).integers(0, 8, (64, 1024))
numpy.tile(frame.astype("<u2"), (192, 1)).tofile(sys.argv[1])
END
    "$PZFS" pack "$RAW" "$VOLUMES/frames.h5" --dtype uint16 --shape 192,64,1024 --codec lc --chunks 1,64,1024
}

AUTO=backend=auto,cache_size=16M,threads=1

# Without SIMD the CPU is the slower side, as it would be beside a real card.
mount_auto() {
    FAKE_CUDA_INSTANT=1 PZFS_SIMD=c mount_pzfs -o $AUTO,direct_io "$VOLUMES"
}

# With a cache this small, each pass decodes the file again.
pass_until() {
    timeout 60 dd if="$MNT/frames.h5/data.raw" bs=1M status=none | same_bytes "$RAW" - || exit
    "$@"
}

# card_took_of_a_pass PERCENT
card_took_of_a_pass() {
    local before
    before=$(pzfs_stat bytes_decoded_on_gpu)
    pass_until stats_say "(.bytes_decoded_on_gpu - $before) * 100 >= $(stat -c %s "$RAW") * $1"
}

@test "an instant card is started only for a long read, takes a share of it, and is given back when idle" {
    mount_auto
    timeout 10 head -c 100000 "$MNT/frames.h5/data.raw" >/dev/null
    run -1 grep -q libcuda "/proc/$(daemon_pid)/maps"
    eventually 60 card_took_of_a_pass 10
    stats_say '.gpu_chunks_compared > 0 and .gpu_chunks_compared * 131072 * 4 < .bytes_decoded_on_gpu'
    before=$(pzfs_stat bytes_decoded_on_gpu)
    sha256_of "$MNT/frames.h5/data@axes=1,0,2.raw" # a few blocks of each chunk at a time
    stats_say ".bytes_decoded_on_gpu - $before < $(stat -c %s "$RAW") / 20"
    eventually 20 card_is_released
    stats_say '.gpu_device == null'
    [[ -z $(pzfs_errors) ]]
}

@test "a slow card is tried on a few chunks, which the CPU takes back" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_SLOW=1000 mount_auto
    eventually 20 pass_until stats_say '.gpu_batches > 0 and .gpu_chunks_taken_back > 0'
    stats_say '.gpu_chunks_taken_back * 8 < .chunks_decoded'
    [[ -z $(pzfs_errors) ]]
}

@test "the CPU takes its chunks back from a stuck card, which is then given up" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_STUCK=1 mount_auto
    eventually 20 pass_until stats_say '.gpu_chunks_taken_back > 0'
    eventually 30 has_logged "has not finished a batch"
    pass_until stats_say '.gpu_device == null and .bytes_decoded_on_gpu == 0'
}

@test "neither a read nor the exit waits for a call that hangs in the driver" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_HANG=cuEventQuery mount_auto
    eventually 20 pass_until stats_say '.gpu_chunks_taken_back > 0'
    pass_until unmount_pzfs
    rm "$FAKE_CUDA_LOG"
    FAKE_CUDA_HANG=cuInit PZFS_SIMD=c timeout 30 "$PZFS" cat -o $AUTO \
        "$VOLUMES/frames.h5/data.raw" >"$SRC/out"
    was_called cuInit
    same_bytes "$RAW" "$SRC/out"
}

@test "a card that is short of memory is left alone, and left when another program needs it" {
    export FAKE_CUDA_FREE=$SRC/free
    echo 4000 >"$FAKE_CUDA_FREE"
    mount_auto
    eventually 20 pass_until has_logged "short of memory"
    run ! was_called cuMemAlloc
    echo 16000 >"$FAKE_CUDA_FREE"
    eventually 20 pass_until card_has_decoded
    echo 4000 >"$FAKE_CUDA_FREE"
    eventually 20 pass_until card_is_released
}

@test "an exclusive card is left alone" {
    FAKE_CUDA_EXCLUSIVE=1 mount_auto
    eventually 20 pass_until has_logged "not open to several processes"
    run ! was_called cuDevicePrimaryCtxRetain
}

@test "pzfs run leaves the card to its command" {
    require_fuse
    # shellcheck disable=SC2016  # for the inner shell
    PZFS_SIMD=c timeout 60 "$PZFS" run -o $AUTO "$VOLUMES" -- \
        sh -c 'cmp "$RAW" "$PZFS_MOUNT/frames.h5/data.raw"' 3>&-
    [[ ! -e $FAKE_CUDA_LOG ]]
}

@test "a card that goes wrong after its self-test serves nothing" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_WRONG=lc mount_auto
    eventually 20 pass_until has_logged "the card gave wrong bytes"
    stats_say '.gpu_device == null and .bytes_decoded_on_gpu == 0'
}
