# Every view, through the programs that it is for.
load helpers

readers() {
    timeout -k 5 150 "$PYTHON" "$E2E/view_readers.py" "$1" 3>&-
}

setup_file() {
    pzfs_setup
    readers make_sources
    mount_pzfs "$SRC"
}

teardown_file() {
    pzfs_teardown
}

setup() {
    V=$MNT/v.h5
}

@test "NumPy loads and maps .npy of every type and rank" {
    readers read_with_numpy
}

@test "tifffile reads .tif and .frames, also past 4 GiB" {
    readers read_with_tifffile
}

@test "libtiff reads every frame up to 4 GiB, and BigTIFF beyond, and refuses the rest" {
    require_package libtiff-tools
    readers read_with_libtiff
}

@test "teem reads .nhdr, whatever the dataset is called" {
    require_package teem-apps
    readers read_with_teem
}

@test "ITK reads .mhd, whatever the dataset is called" {
    require_package elastix
    readers read_with_itk
}

@test "ITK, Pillow and fabio read a .tif rightly or refuse it" {
    require_package elastix python3-pil python3-fabio
    readers read_tiff_or_refuse
}

@test "ImageJ opens raw files, TIFFs and sequences, whole and as virtual stacks" {
    require_package imagej xvfb xauth
    readers read_with_imagej
}

@test "a format that cannot hold a dataset has no view of it" {
    for name in float16.nhdr float16.mhd complex.tif text.nhdr line.tif line.frames empty.tif; do
        run -2 timeout 10 ls "$V/$name"
    done
    pzfs_errors | grep -F 'NRRD cannot hold float16 values'
}

@test "the link for ImageJ's dialog always has three numbers and the type" {
    [[ $(readlink "$V/plane_7x13x1.u16le.raw") == plane.raw ]]
    [[ $(readlink "$V/five_7x13x12.u16le.raw") == five.raw ]]
    [[ $(readlink "$V/int64_7x13x5.i64le.raw") == int64.raw ]]
}

@test "a TIFF has the same bytes however it is cut into reads" {
    timeout 10 "$PZFS" cat "$SRC/v.h5/many.tif" >"$BATS_TEST_TMPDIR/whole"
    timeout 10 dd if="$V/many.tif" iflag=direct bs=101 status=none | cmp - "$BATS_TEST_TMPDIR/whole"
}

@test "further views are listed only when asked for" {
    [[ $(cd "$V" && echo plane.*) == 'plane.json plane.nhdr plane.raw' ]]
    MNT=$BATS_TEST_TMPDIR/mnt
    mount_pzfs -o views=tif+npy+frames+mhd "$SRC"
    [[ $(cd "$MNT/v.h5" && echo plane.* line.*) == \
        'plane.frames plane.json plane.mhd plane.nhdr plane.npy plane.raw plane.tif line.json line.npy line.raw' ]]
}
