# The kernels under nvcc and in the emulator. tests/gpu/run builds what this needs.

load ../e2e/helpers

gpu_check() {
    LD_LIBRARY_PATH=$PZFS_BUILD/tests/gpu timeout 300 "$PZFS_BUILD/gpu-check" "$@"
}

@test "nvcc builds the kernels for every architecture it has, without local memory" {
    cd "$PZFS_ROOT"
    mapfile -t archs < <(nvcc --list-gpu-code | sed 's/sm_//' | sort -n | awk '$1 >= 70')
    run -0 nvcc -std=c++17 -I. -Werror all-warnings -Xptxas -v -fatbin -o "$SRC/all.fatbin" \
        -arch="compute_${archs[0]}" -code="$(IFS=,; echo "${archs[*]/#/sm_}")" gpu/kernels/kernels.cu
    clean=$(grep -c ' 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads' <<<"$output")
    ((clean == 7 * ${#archs[@]}))
}

@test "PFPL's multiply and add stay apart in the PTX" {
    nvcc -std=c++17 -I"$PZFS_ROOT" -ptx -o "$SRC/kernels.ptx" "$PZFS_ROOT/gpu/kernels/kernels.cu"
    grep -q 'mul\.rn\.f32' "$SRC/kernels.ptx"
    run -1 grep -E '(fma|mad)\..*f32|(mul|add)\.f32' "$SRC/kernels.ptx"
}

@test "without nvcc, make says that it leaves the kernels out" {
    run -0 make -C "$PZFS_ROOT" O="$SRC" NVCC= "$SRC/gpu/no-image.o"
    [[ $output == *"There is no nvcc"* ]]
}

@test "the driver's declarations agree with cuda.h" {
    nvcc -I"$PZFS_ROOT" -c -o "$SRC/abi.o" "$PZFS_ROOT/tests/gpu/driver_abi.c"
}

@test "NVIDIA's stub library has every function that pzfs looks up" {
    toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
    stub=$(find "$toolkit"/{lib,targets}* -path '*/stubs/libcuda.so' -print -quit 2>/dev/null) || true
    [[ $stub ]] || skip "this toolkit has no stub library"
    ln -s "$stub" "$SRC/libcuda.so.1"
    LD_LIBRARY_PATH=$SRC run -77 "$PZFS_BUILD/gpu-check"
    [[ $output == *"shows no card" ]]
}

@test "the emulator catches what a card would let pass" {
    "$PZFS_BUILD/tests/gpu/faults" sound
    while read -r fault message; do
        run ! env ASAN_OPTIONS=symbolize=0 "$PZFS_BUILD/tests/gpu/faults" "$fault"
        [[ $output == *"$message"* ]]
    done <<'END'
no_block_barrier race in shared memory with a write
shuffle_as_barrier race in shared memory with a write
write_after_read race in shared memory with a read
blocks_collide race in global memory
unwritten never written
misaligned misaligned
divergent threads diverge
early_return threads diverge
partial_mask partial mask
shared_overflow global-buffer-overflow
global_overflow heap-buffer-overflow
END
}

@test "gpu-check passes on the vectors, damaged copies, generated streams and timed batches" {
    run -0 gpu_check -d 3 -g 60 -m 1
    [[ $output == *"all checks passed" && $output != *" 0 decoded"* && $output != *" 0 refused"* ]]
}

@test "the self-test runs every variant of every kernel, and notices one wrong bit" {
    export FAKE_CUDA_LOG=$SRC/calls
    LD_LIBRARY_PATH=$PZFS_BUILD/tests/gpu timeout 60 "$PZFS" ls -o backend=cuda,cache_size=8M "$DATA/lc/one.pzc"
    for variant in lc{,-odd,-raw} pfpl bitshuffle-{0,{1,2,3,4,8}{,-large}} rans{,-unmapped} \
        fse-{coded,run,stored} adm-{2,4}-{1,2,3}d{,-range} delta-{narrow,wide}; do
        grep -qx "$variant" "$FAKE_CUDA_LOG" || fail "$variant never ran"
    done
    for variant in lc-odd pfpl bitshuffle-4-large adm-4-2d-range fse-run delta-narrow; do
        FAKE_CUDA_WRONG=$variant run -1 gpu_check -d 0 -g 0 -m 0
        [[ $output == *"self-test of "*"does not give the CPU's bytes"* ]]
    done
}

@test "gpu-check tells a missing card from a fault" {
    FAKE_CUDA_FAIL=cuInit:1 FAKE_CUDA_ERROR=100 run -77 gpu_check
    FAKE_CUDA_FAIL=cuModuleLoadData:1 run -1 gpu_check
}

@test "gpu-check links no library that a bare machine lacks, and pzfs no stand-in" {
    run -0 readelf -d "$PZFS_BUILD/gpu-check"
    run -1 grep -E 'NEEDED.*(hdf5|lz4|zstd|omp|fuse|jansson|cuda)' <<<"$output"
    run -1 grep -aE 'emu_launch|FAKE_CUDA' "$PZFS"
}
