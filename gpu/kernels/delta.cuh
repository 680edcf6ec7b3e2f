/*
 * The running sum down the rows: a thread for each column. Where there are few columns, several
 * threads share one, and first add up their own stretch of it.
 */
#ifndef PZ_GPU_KERNELS_DELTA_CUH
#define PZ_GPU_KERNELS_DELTA_CUH

#include "gpu/kernels/common.cuh"

DEVICE void run_delta(const pz_launch &launch, const pz_delta_task &task)
{
    constexpr uint32_t AHEAD = 8; /* rows loaded at once, to hide the latency of memory */
    __shared__ uint32_t totals[PZ_DELTA_THREADS];

    uint16_t *values = (uint16_t *)(launch.out + task.out);
    uint32_t stride = task.row_elements, rows = (task.elements + stride - 1) / stride;
    uint32_t stretches = min(PZ_DELTA_THREADS / task.columns, rows);
    uint32_t stretch = threadIdx.x / task.columns, column = threadIdx.x % task.columns;
    uint64_t span = (uint64_t)((rows + stretches - 1) / stretches) * stride;
    uint64_t first = stretch * span + task.first_column + column;
    uint64_t end = min((stretch + 1) * span, (uint64_t)task.elements);

    uint32_t total = 0;
    if (stretch + 1 < stretches)
        for (uint64_t i = first; i < end; i += stride)
            total += values[i] + task.bias;
    totals[threadIdx.x] = total;
    __syncthreads();
    uint32_t sum = 0 - task.bias;
    for (uint32_t other = column; other < threadIdx.x; other += task.columns)
        sum += totals[other];

    for (uint64_t i = first; i < end; i += (uint64_t)AHEAD * stride) {
        uint32_t steps[AHEAD];
#pragma unroll
        for (uint64_t row = 0; row < AHEAD; row++)
            steps[row] = i + row * stride < end ? values[i + row * stride] : 0;
#pragma unroll
        for (uint64_t row = 0; row < AHEAD; row++) {
            sum += steps[row] + task.bias;
            if (i + row * stride < end)
                values[i + row * stride] = (uint16_t)sum;
        }
    }
}

#endif
