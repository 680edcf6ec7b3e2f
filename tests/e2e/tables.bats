#!/usr/bin/env bats
# Every row of every expected*.tsv, through a mount.
load helpers

# check_folder FOLDER MOUNT_OPTIONS [RUNNER OPTION...]
check_folder() {
    local folder=$1 options=$2 table result=0 have=()
    shift 2
    read -ra have < <(hdf5_tags)
    mount_pzfs -o "$options" "$folder"
    for table in "$folder"/expected*.tsv; do
        check_table "$table" "${have[@]}" "$@" || result=1
    done
    unmount_pzfs
    return "$result"
}

setup() {
    pzfs_setup
    unset HDF5_PLUGIN_PATH
}

@test "the vectors" {
    for folder in "$DATA"/*/expected.tsv; do
        check_folder "${folder%/*}" ro
    done
}

@test "the vectors, in random ranges" {
    for folder in "$DATA"/*/expected.tsv; do
        check_folder "${folder%/*}" direct_io,cache_size=8M --ranges 20
    done
}

@test "PhotonZip's real volumes, whole and in random ranges" {
    require_corpus
    check_folder "$CORPUS/photonzip" ro
    check_folder "$CORPUS/photonzip" direct_io,cache_size=8M --ranges 40
}

@test "the synthetic HDF5 files" {
    require_corpus
    check_folder "$CORPUS/hdf5" ro
}

@test "the synthetic HDF5 files, in random ranges" {
    require_corpus
    check_folder "$CORPUS/hdf5" direct_io --ranges 8
}

@test "other projects' files" {
    require_corpus
    check_folder "$CORPUS/public" ro
}

@test "the files shaped like bug reports, whole and in random ranges" {
    require_corpus
    check_folder "$CORPUS/reports" ro
    check_folder "$CORPUS/reports" direct_io --ranges 8
}

@test "the rows that need a native plugin" {
    require_corpus
    require_conda bench
    for folder in hdf5 public; do
        mount_pzfs -o "plugin_path=$PLUGINS" "$CORPUS/$folder"
        check_table "$CORPUS/$folder/expected.tsv" --match needs-plugin --have needs-plugin
        unmount_pzfs
    done
}

@test "the runner notices a wrong hash, size, type or shape" {
    mount_pzfs "$DATA/lc"
    for change in s/6865eb/000000/ 's/\t34\t/\t36\t/' s/uint16/int16/ 's/\t17\t/\t17x1\t/'; do
        head -n 2 "$DATA/lc/expected.tsv" | sed "$change" >"$SRC/expected.tsv"
        run -1 check_table "$SRC/expected.tsv"
        [[ $output == *"0 of 1 rows"* ]]
    done
}
