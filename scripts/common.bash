# Set-up shared by the scripts and the end-to-end tests. Source it; it only defines things.

PZFS_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PZFS_CORPUS=${PZFS_CORPUS:-$PZFS_ROOT/../shared/corpus}
export PZFS_CORPUS
# shellcheck disable=SC2034  # scripts/test and scripts/fuzz share this build
FUZZ_BUILD=(O=build/fuzz CC=clang 'SANITIZE=fuzzer-no-link,address,undefined')

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

package_is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

# install_packages PURPOSE...: installs whatever scripts/packages.txt lists and the machine lacks.
# Under PZFS_NO_INSTALL it only names them.
install_packages() {
    local purpose packages package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt here, so the packages in scripts/packages.txt are up to you." >&2
        return
    fi
    while read -r purpose packages; do
        [[ " $* " == *" $purpose "* ]] || continue
        for package in $packages; do
            package_is_installed "$package" || missing+=("$package")
        done
    done <"$PZFS_ROOT/scripts/packages.txt"
    ((${#missing[@]})) || return 0

    if [[ ${PZFS_NO_INSTALL:-} ]]; then
        echo "Some tests will skip or fail until you run: apt-get install ${missing[*]}" >&2
        return
    fi
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get -qq update || echo "Going on with the old package lists." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -y -o DPkg::Lock::Timeout=300 --no-install-recommends install "${missing[@]}" >&2
}

# conda_environment bench|hdf5-2|rclone: prints its folder, after creating it if need be. Fails with
# status 3 if that takes micromamba and there is none, or PZFS_NO_INSTALL is set.
conda_environment() (
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/pzfs/$1 packages
    case $1 in
    bench) packages=(python=3.12 h5py hdf5plugin numpy matplotlib-base) ;;
    rclone) packages=('rclone>=1.65') ;; # Debian's cannot serve S3
    hdf5-2) packages=('hdf5>=2') ;;
    *) die "there is no conda environment called $1" ;;
    esac
    # Tests run side by side. The marker is written last, so an environment without it is half made.
    mkdir -p "${prefix%/*}" && exec 9>"$prefix.lock" && flock 9 || exit 1
    if [[ ! -e $prefix/.complete ]]; then
        [[ -z ${PZFS_NO_INSTALL:-} ]] && command -v micromamba >/dev/null || exit 3
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" -c conda-forge "${packages[@]}" >&2 || exit 1
        touch "$prefix/.complete"
    fi
    echo "$prefix"
)

fuse_is_usable() {
    [[ -r /dev/fuse && -w /dev/fuse ]] && command -v fusermount3 >/dev/null
}

# build [MAKE ARGUMENT...]
build() {
    make -s --no-print-directory -C "$PZFS_ROOT" -j"$(nproc)" "$@" >/dev/null
}
