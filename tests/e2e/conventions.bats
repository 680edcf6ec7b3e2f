# Attributes, values, and what each convention makes of a dataset. See conventions.py.
load helpers

conventions() {
    timeout -k 5 150 "$PYTHON" "$E2E/conventions.py" "$1" 3>&-
}

setup_file() {
    pzfs_setup
    conventions make_sources
    # One thread, so that reading coordinates while sizing a listing must not wait for itself.
    mount_pzfs -o threads=1,views=csv "$SRC"
}

teardown_file() {
    pzfs_teardown
}

setup() {
    :
}

teardown() {
    :
}

@test "attributes.json opens in every group, is listed where it has some, and gives way" {
    conventions attributes
}

@test "value holds scalars, short arrays and strings, however they are stored" {
    conventions values
}

@test "variable-length strings, and tables with them, have a .csv" {
    conventions strings_in_csv
}

@test "a field can be named whatever it is called, and its columns count along each axis" {
    conventions odd_fields
}

@test "each convention gives the axes and the true array, and a malformed one a note" {
    conventions descriptions
}

@test "units are understood as people spell them" {
    conventions units
}

@test "netCDF's coordinates give spacing, and its placeholders are not listed" {
    require_package python3-netcdf4
    conventions netcdf
}

@test "each convention reaches the views, and none changes .raw or .npy" {
    require_package python3-tifffile
    conventions in_tifffile
}

@test "ImageJ shows each convention's dimensions and calibration" {
    require_package imagej xvfb xauth python3-tifffile
    conventions in_imagej
}

@test "a change to coordinates in another file shows" {
    conventions changes
}

@test "listing many datasets takes no request for each" {
    conventions requests
}

@test "the reported files mean what their README says" {
    require_corpus
    conventions_of() {
        "$PZFS" cat "$CORPUS/reports/conventions/$1.json" |
            jq -c '[.true_dtype, .true_shape, .dims, .spacing, .units[0]] | map(values)'
    }
    [[ $(conventions_of microscope.h5/calibrated) == '[["z","y","x"],[4'*',0.375,0.375],"um"]' ]]
    [[ $(conventions_of microscope.h5/scaled) == '[["z","y","x"],[0.004,0.000375,0.000375],"mm"]' ]]
    [[ $(conventions_of microscope.h5/channels) == '[["t","z","y","x","c"]]' ]]
    [[ $(conventions_of microscope.h5/colour) == '[["y","x","s"]]' ]]
    [[ $(conventions_of "padded.ims/DataSet/ResolutionLevel 0/TimePoint 0/Channel 0/Data") == \
        '[[9,34,85],["z","y","x"],[4'*',0.375,0.375],"um"]' ]]
    [[ $(conventions_of bigdataviewer.h5/t00000/s00/0/cells) == '["uint16",["z","y","x"]]' ]]
}
