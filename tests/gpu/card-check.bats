# scripts/card-check, with stand-ins for the driver, ssh and compute-sanitizer.

load helpers

# Runs it on one processor, with a bundle of the build under test and a table of one row.
card_check() {
    mkdir -p "$SRC"/{bundle/bin,path,sanitizer,"a table"}
    ln -sf "$PZFS" "$SRC/bundle/bin"
    tar -C "$SRC" -czf "$SRC/bundle.tar.gz" bundle
    cp "$DATA/lc/n8192.pzc" "$SRC/a table"
    grep -E '^(file|n8192\.pzc)\b' "$DATA/lc/expected.tsv" >"$SRC/a table/expected.tsv"
    printf '#!/bin/sh\nshift; cd / && exec sh -c "$*"\n' >"$SRC/path/ssh"
    printf '#!/bin/sh\necho "sanitized: $*"\n' >"$SRC/sanitizer/compute-sanitizer"
    chmod +x "$SRC"/{path,sanitizer}/*
    PATH=$SRC/path:$PATH timeout 200 taskset -c "$(taskset -cp $$ | grep -oP ': \K\d+')" \
        "$PZFS_ROOT/scripts/card-check" -q -m 1 -o cache_size=128M -t "$SRC/a table" \
        -s "$SRC/sanitizer" "$SRC/bundle.tar.gz" "$PZFS_BUILD/gpu-check" "$@"
}

@test "card-check takes everything to a host, checks the card and prints its table" {
    run -0 card_check host
    [[ $output == *"all checks passed"*"sanitized: --tool racecheck"*": 1 right, 0 "*"All was exact." ]]
    (($(grep -cE '^[a-z0-9.-]+/data\.raw +1( +[0-9]+){3}$' <<<"$output") == 4))
}

@test "card-check fails for wrong bytes that pzfs has mended, and tells a missing card from that" {
    FAKE_CUDA_FROM=1 FAKE_CUDA_WRONG=lc run -1 card_check
    [[ $output == *"FAULT: "*n8192.pzc*"the card gave wrong bytes"* ]]
    FAKE_CUDA_FAIL=cuInit:1 FAKE_CUDA_ERROR=100 run -77 card_check
}
