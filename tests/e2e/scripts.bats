#!/usr/bin/env bats
# The scripts that set a machine up and check the code.
load helpers

@test "a conda environment that was left half made is made again, once" {
    mkdir "$SRC/bin"
    cat >"$SRC/bin/micromamba" <<'EOF'
#!/bin/sh
# create -q -y -p PREFIX: like the real one, it refuses a folder that is in the way.
echo called >>"$SRC/calls"
mkdir "$5" "$5/lib" && touch "$5/lib/libhdf5.so" && [ ! -e "$SRC/offline" ] && touch "$5/whole"
EOF
    chmod +x "$SRC/bin/micromamba"
    local -x PATH=$SRC/bin:$PATH XDG_CACHE_HOME=$SRC/cache
    touch "$SRC/offline"
    run -1 conda_environment hdf5-2
    rm "$SRC/offline"
    for _ in 1 2; do
        [[ -e $(conda_environment hdf5-2)/whole ]]
    done
    (($(wc -l <"$SRC/calls") == 2))
}
