# For mounts on the stand-in driver. tests/gpu/run builds what they need.

# shellcheck source=tests/e2e/helpers.bash
source "$(dirname "${BASH_SOURCE[0]}")/../e2e/helpers.bash"

# A daemon has no standard error, so the sanitizers write to files.
setup() {
    pzfs_setup
    export LD_LIBRARY_PATH=$PZFS_BUILD/tests/gpu FAKE_CUDA_LOG=$BATS_TEST_TMPDIR/calls
    export ASAN_OPTIONS=log_path=$BATS_TEST_TMPDIR/report UBSAN_OPTIONS=log_path=$BATS_TEST_TMPDIR/report
}

teardown() {
    pzfs_teardown && ! cat "$BATS_TEST_TMPDIR"/report.* 2>/dev/null
}

# stats_say FILTER: a condition on .pzfs/stats, for jq.
stats_say() {
    timeout 10 jq -e "$1" "$MNT/.pzfs/stats" >/dev/null
}

card_has_decoded() {
    stats_say '.bytes_decoded_on_gpu > 0'
}

has_logged() {
    [[ $(pzfs_errors) == *"$1"* ]]
}

# was_called FUNCTION
was_called() {
    grep -qsx "$1" "$FAKE_CUDA_LOG"
}

# The stand-in aborts if anything is still allocated when the context is released.
card_is_released() {
    [[ $(tail -1 "$FAKE_CUDA_LOG") == cuDevicePrimaryCtxRelease ]]
}
