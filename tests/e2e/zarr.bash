# For the tests of Zarr and N5: `load zarr`, after `load helpers`.

setup() {
    pzfs_setup
    require_package python3-zarr
}

# with_stores <<EOF: with_scenes, and all of zarr_stores.py too.
with_stores() {
    { echo "from zarr_stores import *"; cat; } | with_scenes
}
