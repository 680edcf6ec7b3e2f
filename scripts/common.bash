# Set-up shared by the scripts and the end-to-end tests. Source it; it only defines things.

PZFS_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PZFS_CORPUS=${PZFS_CORPUS:-$PZFS_ROOT/../shared/corpus}
export PZFS_CORPUS
# A Python with NumPy and h5py: Debian's, unless set_up has turned to conda-forge.
PZFS_PYTHON=$(sed -n 's|^PZFS_CONDA ?= \(.*\)|\1/bin/python|p' "$PZFS_ROOT/build/conda.mk" 2>/dev/null) ||
    PZFS_PYTHON=/usr/bin/python3
export PZFS_PYTHON
# shellcheck disable=SC2034  # scripts/test and scripts/fuzz share this build
FUZZ_BUILD=(O=build/fuzz CC=clang 'SANITIZE=fuzzer-no-link,address,undefined')

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

package_is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

# packages_for FILE PURPOSE...: those that a list in scripts/ has for any of the purposes.
packages_for() {
    local purposes packages purpose
    while read -r purposes packages; do
        for purpose in "${@:2}"; do
            [[ ,$purposes, != *,$purpose,* ]] || tr ' ' '\n' <<<"$packages"
        done
    done <"$PZFS_ROOT/scripts/$1"
}

conda_program() {
    type -P micromamba || type -P mamba || type -P conda
}

# missing_packages PURPOSE...: what scripts/packages.txt lists and dpkg has not installed.
missing_packages() {
    local package
    for package in $(packages_for packages.txt "$@"); do
        package_is_installed "$package" || echo "$package"
    done
}

# install_packages PURPOSE...: installs what is missing with apt. Under PZFS_NO_INSTALL, or with no
# way to install, it only says what to get.
install_packages() {
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0

    if [[ ${PZFS_NO_INSTALL:-} ]]; then
        echo "Some tests will skip or fail until you run: apt-get install ${missing[*]}" >&2
        return
    fi
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! "${as_root[@]}" true 2>/dev/null; then
        cat >&2 <<END
Packages cannot be installed here, so this goes on with what the machine has. If that fails, put
micromamba, mamba or conda on your PATH and run it again; none needs root (see mamba.readthedocs.io).
Or ask an administrator for these, as Debian names them: ${missing[*]}
END
        return
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get -qq update || echo "Going on with the old package lists." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends install "${missing[@]}" >&2
}

# conda_environment NAME: prints the folder of one that scripts/conda-packages.txt lists, after
# creating it if need be. Fails with status 3 if there is no conda, or PZFS_NO_INSTALL forbids that.
conda_environment() (
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/pzfs/$1 arch packages conda
    arch=$(uname -m)
    mapfile -t packages < <(packages_for conda-packages.txt "$1" | sed "s/ARCH/${arch#x86_}/")
    ((${#packages[@]})) || die "there is no conda environment called $1"
    # Tests run side by side. The marker is written last, so an environment without it is half made.
    mkdir -p "${prefix%/*}" && exec 9>"$prefix.lock" && flock 9 || exit 1
    if [[ $(cat "$prefix/.complete" 2>/dev/null) != "${packages[*]}" ]]; then
        [[ -z ${PZFS_NO_INSTALL:-} ]] && conda=$(conda_program) || exit 3
        echo "Fetching from conda-forge into $prefix: ${packages[*]}" >&2
        rm -rf "$prefix"
        "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "${packages[@]}" >&2 ||
            exit 1
        # Only the system's own is setuid, but libfuse would prefer this one.
        rm -f "$prefix"/{bin,sbin}/fusermount3
        echo "${packages[*]}" >"$prefix/.complete"
    fi
    echo "$prefix"
)

# set_up demo|test [PURPOSE...]: gets what that and the build need. Without root or apt it takes
# conda-forge's packages, and says so in build/conda.mk, so that `make` goes on using them.
set_up() {
    local prefix choice=$PZFS_ROOT/build/conda.mk
    if [[ ! -e $choice ]] && { [[ -z $(missing_packages build "$1") ]] ||
        { ((EUID == 0)) && command -v apt-get >/dev/null; } || ! conda_program >/dev/null; }; then
        install_packages build "$@"
        return
    fi
    prefix=$(conda_environment "$1") || {
        [[ ${PZFS_NO_INSTALL:-} ]] || die "cannot get what it needs from conda-forge"
        install_packages build "$@"
        return
    }
    mkdir -p "${choice%/*}"
    grep -qsxF "PZFS_CONDA ?= $prefix" "$choice" || echo "PZFS_CONDA ?= $prefix" >"$choice"
    export PATH=$prefix/bin:$PATH PZFS_PYTHON=$prefix/bin/python
}

fuse_is_usable() {
    [[ -r /dev/fuse && -w /dev/fuse ]] && command -v fusermount3 >/dev/null
}

# build [MAKE ARGUMENT...]
build() {
    make -s --no-print-directory -C "$PZFS_ROOT" -j"$(nproc)" "$@" >/dev/null
}
