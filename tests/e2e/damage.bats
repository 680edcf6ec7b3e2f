#!/usr/bin/env bats
load helpers

@test "damaged files neither crash, hang nor swell the daemon, and healthy ones stay readable" {
    require_fuse
    TMPDIR=$BATS_TEST_TMPDIR timeout -k 5 400 "$PYTHON" "$E2E/damage.py" 3>&-
}
