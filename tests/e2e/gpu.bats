# The backends, with whatever driver this machine has. tests/gpu covers them with a stand-in.

load helpers

@test "backend=cuda either decodes on a card or fails at mount with the reason" {
    require_fuse
    if mount_pzfs -o backend=cuda "$DATA/lc" 2>"$SRC/stderr"; then
        check_table "$DATA/lc/expected.tsv"
        (($(pzfs_stat bytes_decoded_on_gpu) > 0))
    else
        grep -E 'backend=cuda: .*(NVIDIA|nvcc|CUDA error)' "$SRC/stderr"
        run ! is_mounted
    fi
}

@test "backend=auto and backend=cpu decode small files on the CPU, and report no error" {
    for backend in auto cpu; do
        mount_pzfs -o backend=$backend "$DATA/mans"
        check_table "$DATA/mans/expected.tsv"
        timeout 10 jq -e 'has("gpu_device") and .gpu_device == null and .bytes_decoded_on_gpu == 0
            and .bytes_decoded_on_cpu == .bytes_decoded' "$MNT/.pzfs/stats"
        [[ -z $(pzfs_errors) ]]
        unmount_pzfs
    done
}
