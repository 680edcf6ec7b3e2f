/* MANS-P's entropy stage: a warp for each block, a lane for each of its 32 states. */
#ifndef PZ_GPU_KERNELS_RANS_CUH
#define PZ_GPU_KERNELS_RANS_CUH

#include "codecs/mans/frame.h"
#include "gpu/kernels/common.cuh"

struct rans_lane {
    const uint32_t *slots;
    const uint16_t *words;
    int words_left; /* the same in all lanes; below 0 in a damaged block */
    uint32_t state;
};

/* Decodes a row of 32 bytes. Lanes whose state runs low take the last unread words, in order. */
DEVICE void rans_row(rans_lane &lane, uint8_t *to, bool is_active)
{
    if (is_active) {
        uint32_t slot = lane.slots[lane.state % PZ_RANS_SLOTS];
        *to = (uint8_t)slot;
        lane.state = (slot >> 20) * (lane.state >> PZ_RANS_PRECISION) + (slot >> 8 & 0xFFF);
    }
    bool is_dry = is_active && lane.state < PZ_RANS_STATE_MIN;
    uint32_t dry = __ballot_sync(ALL_LANES, is_dry);
    lane.words_left -= __popc(dry);
    if (is_dry)
        lane.state =
            lane.state << 16 | lane.words[max(lane.words_left + (int)lanes_before(dry), 0)];
}

DEVICE void run_rans(const pz_launch &launch, const pz_rans_task &task)
{
    static_assert(PZ_RANS_TASK_BLOCKS * LANES == PZ_RANS_THREADS, "a warp for each block");
    static_assert(PZ_RANS_SLOTS == 4 * PZ_RANS_THREADS, "a vector for each thread");
    __shared__ uint4 slots[PZ_RANS_THREADS];
    slots[threadIdx.x] = ((const uint4 *)(launch.in + task.slots))[threadIdx.x];
    __syncthreads();

    uint32_t block = threadIdx.x / LANES;
    if (block >= task.blocks)
        return;
    uint2 entry = ((const uint2 *)(launch.in + task.directory))[block];
    uint32_t bytes = entry.x >> 16;
    rans_lane lane = {(const uint32_t *)slots,
                      (const uint16_t *)(launch.in + task.words) + (entry.y - task.first_word),
                      (int)(entry.x & 0xFFFF),
                      ((const uint32_t *)(launch.in + task.states))[threadIdx.x]};
    bool sound = lane.state >= PZ_RANS_STATE_MIN && lane.state >> 31 == 0;

    uint8_t *to = (task.to_out ? launch.out : launch.work) + task.to + block * PZ_RANS_BLOCK;
    int row = (int)(bytes / LANES);
    if (bytes % LANES)
        rans_row(lane, to + row * LANES + lane_index(), lane_index() < bytes % LANES);
#pragma unroll 4
    for (row--; row >= 0; row--)
        rans_row(lane, to + row * LANES + lane_index(), true);
    if (!sound || lane.words_left != 0 || lane.state != PZ_RANS_STATE_MIN)
        report_damage(launch, task.job);
}

#endif
