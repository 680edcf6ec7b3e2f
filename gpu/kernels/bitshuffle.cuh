/*
 * Bitshuffle with LZ4: a warp for each block. All lanes parse the same sequence and share its
 * copying. The rules for the end of a block are those of the LZ4 specification.
 */
#ifndef PZ_GPU_KERNELS_BITSHUFFLE_CUH
#define PZ_GPU_KERNELS_BITSHUFFLE_CUH

#include "gpu/kernels/common.cuh"

constexpr uint32_t LZ4_MATCH_MIN = 4, LZ4_LAST_LITERALS = 5, LZ4_LAST_MATCH = 12;

/* The host admits no block so long that this could overflow. */
DEVICE bool lz4_extend(uint32_t &length, const uint8_t *in, uint32_t &at, uint32_t end)
{
    for (bool more = length == 15; more; at++) {
        if (at == end)
            return false;
        length += in[at];
        more = in[at] == 255;
    }
    return true;
}

/* A match that overlaps itself repeats its source, so no lane needs a byte of this same copy. */
DEVICE void lz4_match(uint8_t *to, uint32_t distance, uint32_t length)
{
    const uint8_t *from = to - distance;
    uint32_t source = lane_index(), stride = LANES;
    if (distance < length && distance <= LANES) {
        source %= distance;
        stride %= distance;
    }
    for (uint32_t i = lane_index(); i < length; i += LANES) {
        to[i] = from[source];
        source += stride;
        source -= source >= distance ? distance : 0;
    }
}

DEVICE bool lz4_decode(const uint8_t *in, uint32_t end, uint8_t *to, uint32_t bytes)
{
    for (uint32_t at = 0, done = 0; at < end;) {
        uint32_t token = in[at++], literals = token >> 4, match = token & 15;
        if (!lz4_extend(literals, in, at, end) || literals > end - at || literals > bytes - done)
            return false;
        for (uint32_t i = lane_index(); i < literals; i += LANES)
            to[done + i] = in[at + i];
        at += literals;
        done += literals;
        __syncwarp();
        if (end - at < 3 + LZ4_LAST_LITERALS || bytes - done < LZ4_LAST_MATCH)
            return at == end && done == bytes;

        uint32_t distance = in[at] | in[at + 1] << 8;
        at += 2;
        if (!lz4_extend(match, in, at, end - LZ4_LAST_LITERALS))
            return false;
        match += LZ4_MATCH_MIN;
        if (distance == 0 || distance > done || match > bytes - done - LZ4_LAST_LITERALS)
            return false;
        lz4_match(to + done, distance, match);
        done += match;
    }
    return false;
}

/* One byte of each of 8 elements, from a column of 8 rows. */
DEVICE uint64_t unshuffle_bytes(const uint8_t *column, uint32_t row_bytes)
{
    uint64_t bits = 0;
#pragma unroll
    for (uint32_t row = 0; row < 8; row++)
        bits |= (uint64_t)column[row * row_bytes] << 8 * row;
    uint64_t swapped = (bits ^ bits >> 7) & 0x00AA00AA00AA00AA;
    bits ^= swapped ^ swapped << 7;
    swapped = (bits ^ bits >> 14) & 0x0000CCCC0000CCCC;
    bits ^= swapped ^ swapped << 14;
    swapped = (bits ^ bits >> 28) & 0x00000000F0F0F0F0;
    return bits ^ swapped ^ swapped << 28;
}

/* Blocks hold a multiple of 8 elements, so `out` is aligned for these stores. */
template <uint32_t SIZE> DEVICE void unshuffle(const uint8_t *rows, uint32_t bytes, uint8_t *out)
{
    uint32_t row_bytes = bytes / (8 * SIZE);
    for (uint32_t column = lane_index(); column < row_bytes; column += LANES) {
        uint64_t planes[SIZE];
        uint32_t words[2 * SIZE] = {};
#pragma unroll
        for (uint32_t i = 0; i < SIZE; i++)
            planes[i] = unshuffle_bytes(rows + 8 * i * row_bytes + column, row_bytes);
#pragma unroll
        for (uint32_t i = 0; i < 8 * SIZE; i++)
            words[i / 4] |= (uint32_t)(planes[i % SIZE] >> i / SIZE * 8 & 0xFF) << i % 4 * 8;
        if constexpr (SIZE == 1) {
            ((uint2 *)out)[column] = make_uint2(words[0], words[1]);
        } else {
#pragma unroll
            for (uint32_t i = 0; i < SIZE / 2; i++)
                ((uint4 *)out)[column * (SIZE / 2) + i] =
                    make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
        }
    }
}

DEVICE void unshuffle_any(const uint8_t *rows, uint32_t bytes, uint32_t size, uint8_t *out)
{
    uint32_t row_bytes = bytes / (8 * size);
    for (uint32_t i = lane_index(); i < bytes / 8; i += LANES) {
        uint32_t column = i / size, byte = i % size;
        uint64_t plane = unshuffle_bytes(rows + 8 * byte * row_bytes + column, row_bytes);
#pragma unroll
        for (uint32_t element = 0; element < 8; element++)
            out[(8 * column + element) * size + byte] = (uint8_t)(plane >> 8 * element);
    }
}

DEVICE void bitshuffle_block(const pz_launch &launch, const pz_bitshuffle_task &task, uint8_t *rows)
{
    uint8_t *out = launch.out + task.out;
    if (!lz4_decode(launch.in + task.in, task.stored_bytes, rows, task.bytes))
        report_damage(launch, task.job);
    else if (task.element_bytes == 1)
        unshuffle<1>(rows, task.bytes, out);
    else if (task.element_bytes == 2)
        unshuffle<2>(rows, task.bytes, out);
    else if (task.element_bytes == 4)
        unshuffle<4>(rows, task.bytes, out);
    else if (task.element_bytes == 8)
        unshuffle<8>(rows, task.bytes, out);
    else
        unshuffle_any(rows, task.bytes, task.element_bytes, out);
}

DEVICE void run_bitshuffle(const pz_launch &launch, const pz_bitshuffle_task &task)
{
    __shared__ uint8_t rows[PZ_BITSHUFFLE_SHARED_BYTES];
    if (task.element_bytes == 0) {
        for (uint32_t i = lane_index(); i < task.bytes; i += LANES)
            launch.out[task.out + i] = launch.in[task.in + i];
    } else if (task.bytes <= sizeof rows) {
        /* Two calls, so that each is compiled for its own kind of memory. */
        bitshuffle_block(launch, task, rows);
    } else {
        bitshuffle_block(launch, task, launch.work + task.work);
    }
}

#endif
