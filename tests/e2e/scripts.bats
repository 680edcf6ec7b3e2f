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
    local -x PATH=$SRC/bin:$PATH XDG_CACHE_HOME=$SRC/cache PZFS_NO_INSTALL=
    touch "$SRC/offline"
    run -1 conda_environment bundle
    rm "$SRC/offline"
    for _ in 1 2; do
        [[ -e $(conda_environment bundle)/whole ]]
    done
    (($(wc -l <"$SRC/calls") == 2))
}

@test "the lint lets a folder include those below it, and no other" {
    cd "$SRC"
    mkdir -p base store cache/deep
    echo '#include "store/store.h"' >cache/deep/a.c
    "$PZFS_ROOT/scripts/lint-layers"
    for header in cache/cache.h ../cache/cache.h base/../cache/cache.h tests/support/buffers.h; do
        echo "#include \"$header\"" >store/store.c
        run -1 "$PZFS_ROOT/scripts/lint-layers"
        [[ $output == "store/store.c:1:#include \"$header\""* ]]
    done
}

@test "make test installs nothing, and says what is missing" {
    mkdir "$SRC/bin"
    for program in apt-get sudo micromamba; do
        printf '#!/bin/sh\ntouch "%s/called"\n' "$SRC" >"$SRC/bin/$program"
    done
    printf '#!/bin/sh\nexit 1\n' >"$SRC/bin/dpkg-query"
    chmod +x "$SRC"/bin/*
    make -n -C "$PZFS_ROOT" test | grep 'PZFS_NO_INSTALL=1 scripts/test'
    local -x PATH=$SRC/bin:$PATH XDG_CACHE_HOME=$SRC/cache PZFS_NO_INSTALL=1
    run -0 install_packages test
    [[ $output == *'apt-get install '*' procps '* ]]
    run -3 conda_environment bench
    [[ ! -e $SRC/called ]]
}

# set_up_in_copy PROGRAM...: runs set_up with no packages installed, no apt, and these on the PATH.
set_up_in_copy() {
    mkdir -p "$SRC/bin" "$SRC/scripts"
    cp "$PZFS_ROOT"/scripts/{common.bash,*packages.txt} "$SRC/scripts"
    ln -sf -t "$SRC/bin" /usr/bin/{cat,dirname,flock,grep,mkdir,rm,sed,tr,uname}
    for program; do
        # shellcheck disable=SC2016  # for the stand-in
        printf '#!/bin/sh\nmkdir "$5" && echo "$@" >"$5/asked"\n' >"$SRC/bin/$program"
        chmod +x "$SRC/bin/$program"
    done
    # shellcheck disable=SC2016  # for the inner shell
    PATH=$SRC/bin XDG_CACHE_HOME=$SRC/cache PZFS_NO_INSTALL='' "$BASH" -c \
        'source "$0/scripts/common.bash" && set_up demo && echo "$PZFS_PYTHON"' "$SRC"
}

@test "without apt, the scripts and make turn to conda-forge" {
    run -0 set_up_in_copy conda
    [[ ${lines[-1]} == "$SRC/cache/pzfs/demo/bin/python" ]]
    grep -- '--override-channels -c conda-forge .* hdf5>=2 .* h5py' "$SRC/cache/pzfs/demo/asked"
    grep -xF "PZFS_CONDA ?= $SRC/cache/pzfs/demo" "$SRC/build/conda.mk"
}

@test "with neither apt nor conda, they say what to get" {
    run -0 set_up_in_copy
    [[ $output == *'micromamba, mamba or conda'*libhdf5-dev* && ! -e $SRC/build ]]
}
