# For every end-to-end test: `load helpers`.
#
#   $PZFS     the program; set it to test another build
#   $PZFS_BUILD  where its plugins and the tests' tools were built, if that is not beside it
#   $PYTHON   a Python with h5py, which can import the modules in tests/e2e
#   $DATA     tests/data
#   $CORPUS   the optional corpus; call require_corpus first
#   $SRC      an empty folder for this test's source files
#   $MNT      where mount_pzfs mounts
#
# A file with its own setup() calls pzfs_setup, and one with its own teardown() calls
# pzfs_teardown. In setup_file() and teardown_file() they serve a mount that all its tests share.

# shellcheck disable=SC2034  # the tests use these variables
bats_require_minimum_version 1.5.0

# shellcheck source=scripts/common.bash
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.bash"

PZFS=$(realpath -m "${PZFS:-$PZFS_ROOT/build/pzfs}")
PZFS_BUILD=${PZFS_BUILD:-${PZFS%/*}}
PZFS_HDF5=${PZFS%/*}/pzfs-hdf5
[[ -e $PZFS_HDF5 ]] || PZFS_HDF5=${PZFS%/*}/../libexec/pzfs/pzfs-hdf5
PYTHON=$PZFS_PYTHON
E2E=$PZFS_ROOT/tests/e2e
DATA=$PZFS_ROOT/tests/data
CORPUS=$(realpath -m "$PZFS_CORPUS")
export PZFS PYTHONPATH=$E2E PYTHONDONTWRITEBYTECODE=1

scratch_folder() {
    echo "${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}"
}

pzfs_setup() {
    SRC=$(scratch_folder)/src
    MNT=$(scratch_folder)/mnt
    mkdir -p "$SRC" "$MNT"
    export SRC MNT
}

# Removes every mount under the scratch folder, whoever made it, and the processes that serve it.
pzfs_teardown() {
    local mountpoint result=0
    rm -f "$(scratch_folder)/src/.stall"
    while read -r mountpoint; do
        force_unmount "$mountpoint" || result=1
    done < <(findmnt -ln -o TARGET | grep -F "$(scratch_folder)/" | tac)
    return "$result"
}

setup() {
    pzfs_setup
}

teardown() {
    pzfs_teardown
}

fail() {
    echo "$*" >&2
    return 1
}

# Requirements

# What set-up can provide must not be missing in CI, which sets PZFS_STRICT.
skip_or_fail() {
    [[ -z ${PZFS_STRICT:-} ]] || fail "$1, and PZFS_STRICT forbids a skip" || return
    skip "$1"
}

require_fuse() {
    fuse_is_usable || skip_or_fail "this user cannot mount through /dev/fuse"
}

require_corpus() {
    [[ -d $CORPUS/hdf5 ]] || skip_or_fail "there is no corpus; set PZFS_CORPUS"
}

require_package() {
    local package
    for package; do
        [[ $package != python3-* || $PYTHON == /usr/bin/python3 ]] ||
            "$PYTHON" -c "import ${package#python3-}" 2>/dev/null || skip "$package is for Debian's Python"
        package_is_installed "$package" || skip_or_fail "$package is not installed" || return
    done
}

require_root() {
    ((EUID == 0)) || skip "only root can act as another user"
}

# require_plain_build REASON: skips under a sanitizer.
require_plain_build() {
    ! grep -qa '__[at]san_init' "$PZFS" || skip "$1"
}

require_nvcc() {
    command -v nvcc >/dev/null || skip "there is no nvcc"
}

# require_conda NAME: sets $CONDA to its folder. For bench, $PLUGINS holds real plugins.
require_conda() {
    local result=0
    CONDA=$(conda_environment "$1") || result=$?
    ((result != 3)) || skip "the conda environment $1 needs micromamba, mamba or conda"
    ((result == 0)) || skip_or_fail "the conda environment $1 cannot be made" || return
    PLUGINS=$CONDA/lib/python3.12/site-packages/hdf5plugin/plugins
}

# Mounting

is_mounted() {
    findmnt -ln -o TARGET | grep -qxF "${1:-$MNT}"
}

# eventually SECONDS COMMAND...: repeats COMMAND until it succeeds.
eventually() {
    local deadline=$((${EPOCHREALTIME/[.,]/} + $1 * 1000000))
    shift
    until "$@"; do
        ((${EPOCHREALTIME/[.,]/} < deadline)) || fail "never came true: $*" || return
        sleep 0.02
    done
}

# mount_pzfs [-o OPTION,...] SOURCE: mounts at $MNT.
mount_pzfs() {
    require_fuse
    mkdir -p "$MNT"
    timeout 30 "$PZFS" "$@" "$MNT" 3>&-
}

# unmount_pzfs [MOUNTPOINT]: fails if the mount or any of its processes stays.
unmount_pzfs() {
    local mountpoint=${1:-$MNT} pids
    mapfile -t pids < <(mount_pids "$mountpoint")
    timeout 30 "$PZFS" -u "$mountpoint" && eventually 10 have_ended "${pids[@]}"
}

# daemon_pid [MOUNTPOINT]: the process that holds /dev/fuse and was given this mount point.
daemon_pid() {
    local cmdline
    { grep -lzxF -- "${1:-$MNT}" /proc/[0-9]*/cmdline 2>/dev/null || true; } | while read -r cmdline; do
        if [[ $(find "${cmdline%cmdline}fd" -lname /dev/fuse 2>/dev/null) ]]; then
            echo "${cmdline//[^0-9]/}"
        fi
    done
}

worker_pids() {
    local pid
    for pid in $(daemon_pid "${1:-$MNT}"); do
        pgrep -P "$pid" || true
    done
}

# find_workers: sets the array $workers, and fails if it is empty.
find_workers() {
    mapfile -t workers < <(worker_pids "$MNT")
    ((${#workers[@]})) || fail "the daemon has no workers"
}

mount_pids() {
    daemon_pid "${1:-$MNT}"
    worker_pids "${1:-$MNT}"
}

# have_ended PID...: a zombie counts, since a container's first process may never collect it.
have_ended() {
    local pid
    (($#)) || fail "have_ended was given no process" || return
    for pid; do
        if grep -qs '^State:.[^ZX]' /proc/"$pid"/task/*/status; then
            return 1
        fi
    done
}

# Fails if the processes had to be killed.
force_unmount() {
    local pids
    mapfile -t pids < <(mount_pids "$1")
    timeout 10 fusermount3 -uz "$1" || true
    ((${#pids[@]})) || return 0
    eventually 10 have_ended "${pids[@]}" && return
    kill -KILL "${pids[@]}" 2>/dev/null
    fail "the processes of $1 outlived the mount"
}

# Reading

# pzfs_stat NAME: one counter of .pzfs/stats.
pzfs_stat() {
    timeout 10 jq -e ".$1" "$MNT/.pzfs/stats"
}

pzfs_errors() {
    timeout 10 cat "$MNT/.pzfs/errors"
}

# sha256_of [FILE]: fails if reading does.
sha256_of() {
    local line
    line=$(timeout 60 sha256sum "${1:--}") || return
    line=${line#\\}
    echo "${line%% *}"
}

# same_bytes FILE FILE
same_bytes() {
    timeout 60 cmp "$@"
}

# in_python [ARGUMENT...] <<EOF: runs the script on stdin under a time limit.
in_python() {
    timeout -k 5 120 "$PYTHON" - "$@" 3>&-
}

# check_table TABLE [OPTION...]: checks the rows under $MNT; see check_table.py.
check_table() {
    timeout -k 5 300 "$PYTHON" "$E2E/check_table.py" "$MNT" "$@"
}

# with_scenes <<EOF: in_python with numpy as np, h5py, os, errno and all of scenes.py imported.
# shellcheck disable=SC2120  # some tests pass arguments
with_scenes() {
    { echo "from scenes import *"; cat; } | in_python "$@"
}

# write_sample NAME [OPTIONS]: scenes.volume() as $SRC/NAME, and unpacked as $UNPACKED. OPTIONS are
# keyword arguments for h5py, such as "chunks=(8, 8, 8)".
write_sample() {
    UNPACKED=$(scratch_folder)/unpacked.raw
    with_scenes <<<"write(SRC / '$1', volume(), ${2:-}); volume().tofile('$UNPACKED')"
}

# mount_slow_storage MILLISECONDS: shows $SRC at $SLOW through tests/tools/slowfs.c.
mount_slow_storage() {
    require_fuse
    SLOW=$(scratch_folder)/slow
    mkdir -p "$SLOW"
    timeout 30 "$PZFS_BUILD/tests/tools/slowfs" "$SRC" "$SLOW" "$1" 3>&-
}

# with_hdf5_files <<EOF: with_scenes, and all of hdf5_files.py too.
with_hdf5_files() {
    { echo "from hdf5_files import *"; cat; } | with_scenes "$@"
}

# The folder that holds tests/tools/moody_plugin.c, built.
MOODY=$PZFS_BUILD/tests/plugins

hdf5_version() {
    "$PZFS_HDF5" 2>&1 | grep -oP 'HDF5 \K[\d.]+'
}

# Whether $PZFS uses HDF5 1.10, which cannot read all that later releases write.
hdf5_is_old() {
    [[ $(hdf5_version) == 1.10.* ]]
}

# The options that tell check_table which rows $PZFS can read.
hdf5_tags() {
    local tags=()
    hdf5_is_old || tags+=(--have needs-hdf5-1.14)
    ldd "$PZFS" | grep -q liblzo2 || tags+=(--lacks lzo)
    [[ $(hdf5_version) == 1.* ]] || tags+=(--have needs-hdf5-2)
    echo "${tags[@]}"
}
