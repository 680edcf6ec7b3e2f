#!/usr/bin/env bats
load helpers

@test "32 threads that read, map, list and replace never see a wrong or mixed byte" {
    require_fuse
    TMPDIR=$BATS_TEST_TMPDIR timeout -k 5 300 "$PYTHON" "$E2E/model.py" 3>&-
}
