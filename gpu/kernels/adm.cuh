/*
 * MANS's data mapping: a thread for each lane of a tile, eight elements at a step. Neighbouring
 * threads take the same lane of neighbouring tiles, so that a warp's codes and values are adjacent.
 */
#ifndef PZ_GPU_KERNELS_ADM_CUH
#define PZ_GPU_KERNELS_ADM_CUH

#include "gpu/kernels/common.cuh"

constexpr uint32_t ADM_RUN = 8;

/* Reads a lane's bits. Past its end they are all ones, which are marks. */
struct adm_signal {
    const uint8_t *work;
    uint32_t at, bytes;
    uint32_t loaded, held; /* bytes loaded so far, and bits not yet taken */
    uint64_t bits;         /* the next bit is the highest */
};

/* Takes the zeros before the next mark, and the mark. */
DEVICE uint32_t adm_take_steps(adm_signal &signal)
{
    if (signal.held < 32) {
        uint32_t word = 0xFFFFFFFF;
        if (signal.loaded < signal.bytes) {
            uint32_t left = signal.bytes - signal.loaded;
            word = __byte_perm(load4(signal.work, signal.at + signal.loaded), 0, 0x0123) |
                   (left < 4 ? 0xFFFFFFFF >> 8 * left : 0);
        }
        signal.bits |= (uint64_t)word << (32 - signal.held);
        signal.held += 32;
        signal.loaded += 4;
    }
    uint32_t steps = __clz((uint32_t)(signal.bits >> 32) | 1);
    signal.bits <<= steps + 1;
    signal.held -= steps + 1;
    return steps;
}

template <typename T>
DEVICE bool adm_unmap(uint32_t (&values)[ADM_RUN], uint32_t count, uint2 codes, uint32_t center,
                      adm_signal &signal)
{
    bool sound = true;
#pragma unroll
    for (uint32_t i = 0; i < ADM_RUN; i++) {
        if (i < count) {
            uint32_t code = (i < 4 ? codes.x : codes.y) >> i % 4 * 8 & 0xFF;
            uint32_t steps = adm_take_steps(signal);
            uint32_t distance = (code >> 1) + PZ_MANS_STEP * steps;
            values[i] = code & 1 ? center - distance : center + distance;
            sound &= steps <= PZ_MANS_STEPS_MAX && distance <= (code & 1 ? center : (T)~center);
        }
    }
    return sound;
}

template <typename T>
DEVICE void adm_store(uint8_t *out, uint32_t at, const uint32_t (&values)[ADM_RUN], uint32_t count)
{
    uint4 *vectors = (uint4 *)out + at / 16;
    if (count < ADM_RUN || at % 16 != 0) {
#pragma unroll
        for (uint32_t i = 0; i < ADM_RUN; i++)
            if (i < count)
                ((T *)(out + at))[i] = (T)values[i];
    } else if (sizeof(T) == 2) {
        vectors[0] = make_uint4(
            __byte_perm(values[0], values[1], 0x5410), __byte_perm(values[2], values[3], 0x5410),
            __byte_perm(values[4], values[5], 0x5410), __byte_perm(values[6], values[7], 0x5410));
    } else {
        vectors[0] = make_uint4(values[0], values[1], values[2], values[3]);
        vectors[1] = make_uint4(values[4], values[5], values[6], values[7]);
    }
}

struct adm_lane {
    uint32_t tile_index, index;
    pz_mans_tile tile;
};

DEVICE adm_lane adm_locate(const pz_mans_geometry &box, uint32_t number)
{
    uint32_t gx = (uint32_t)box.gx, gy = (uint32_t)box.gy;
    /* The log2 of the number of lanes that share a row of a full tile. */
    uint32_t abreast = box.dims == 1 ? 5 : box.nz == 1 ? 1 : 0;
    uint32_t rest = (number >> abreast) / gx, strip = rest >> (5 - abreast);
    uint32_t tx = (number >> abreast) % gx;
    return {tx + gx * strip, (rest << abreast | (number & ((1U << abreast) - 1))) % PZ_MANS_LANES,
            pz_mans_tile_in(&box, tx, strip % gy, strip / gy)};
}

/* A place in a tile, and its number in the box. */
struct adm_place {
    uint32_t x, y, number;
};

DEVICE adm_place adm_place_of(const pz_mans_geometry &box, const pz_mans_tile &tile, uint32_t index)
{
    uint32_t row = index / tile.sx, x = index % tile.sx, y = row % tile.sy, z = row / tile.sy;
    return {x, y, (uint32_t)tile.first + x + (uint32_t)box.nx * (y + (uint32_t)box.ny * z)};
}

/* `run` does not pass the end of the row. */
DEVICE void adm_advance(adm_place &place, const pz_mans_geometry &box, const pz_mans_tile &tile,
                        uint32_t run)
{
    place.x += run;
    place.number += run;
    if (place.x < tile.sx)
        return;
    place.x = 0;
    place.number += (uint32_t)box.nx - tile.sx;
    if (++place.y < tile.sy)
        return;
    place.y = 0;
    place.number += (uint32_t)box.nx * ((uint32_t)box.ny - tile.sy);
}

template <typename T>
DEVICE bool adm_decode_elements(const pz_launch &launch, const pz_adm_task &task,
                                const adm_lane &lane, bool is_mapped, adm_signal signal)
{
    constexpr uint32_t WIDTH = sizeof(T);
    const pz_mans_tile &tile = lane.tile;
    uint32_t first = lane.index * tile.lane_elements;
    if (first >= tile.elements)
        return true;
    uint32_t count = min(tile.lane_elements, tile.elements - first);
    adm_place place = adm_place_of(task.geometry, tile, first);
    if (place.number >= task.end ||
        (place.number < task.first &&
         adm_place_of(task.geometry, tile, first + count - 1).number < task.first))
        return true;
    uint32_t center = ((const T *)(launch.work + task.centers))[lane.tile_index];
    bool sound = !is_mapped || adm_take_steps(signal) == 0;

    for (uint32_t done = 0, run; done < count; done += run) {
        uint32_t at = place.number - task.first, values[ADM_RUN] = {};
        if (at >= task.end - task.first) {
            run = 1; /* outside the range, but its bits must be passed */
            sound &= !is_mapped || adm_take_steps(signal) <= PZ_MANS_STEPS_MAX;
        } else {
            run = min(min(count - done, tile.sx - place.x), min(task.end - place.number, ADM_RUN));
            if (is_mapped) {
                sound &=
                    adm_unmap<T>(values, run, load8(launch.work, task.codes + at), center, signal);
            } else {
#pragma unroll
                for (uint32_t i = 0; i < ADM_RUN; i++)
                    if (i < run)
                        values[i] = load4(launch.work, signal.at + (done + i) * WIDTH);
            }
            adm_store<T>(launch.out, task.out + at * WIDTH, values, run);
        }
        adm_advance(place, task.geometry, tile, run);
    }
    /* Only the mark that closes the last element may lie outside the lane. */
    return sound && 8 * signal.loaded - signal.held <= 8 * signal.bytes + 1;
}

template <typename T>
DEVICE bool adm_decode_lane(const pz_launch &launch, const pz_adm_task &task, uint32_t number)
{
    adm_lane lane = adm_locate(task.geometry, number);
    const uint32_t *offsets = (const uint32_t *)(launch.work + task.offsets) + lane.tile_index;
    uint32_t from = offsets[0], to = offsets[1], bytes = to - from;
    if (from < task.first_offset || to <= from || to > task.last_offset ||
        bytes > pz_mans_lane_bytes_max(&task.geometry) ||
        (lane.tile_index == 0 && from != task.first_offset) ||
        (lane.tile_index + 1 == task.geometry.tiles && to != task.last_offset))
        return false;
    uint32_t flag = task.first_flag + lane.tile_index;
    bool is_mapped = launch.work[task.flags + flag / 8] & pz_mans_flag_mask(flag);
    if (!is_mapped && bytes != lane.tile.lane_elements * sizeof(T))
        return false;
    uint32_t at = task.signals + PZ_MANS_LANES * (from - task.first_offset) + lane.index * bytes;
    return adm_decode_elements<T>(launch, task, lane, is_mapped, {launch.work, at, bytes, 0, 0, 0});
}

DEVICE void run_adm(const pz_launch &launch, const pz_adm_task &task)
{
    bool sound = true;
    for (uint32_t i = threadIdx.x; i < task.lanes; i += PZ_ADM_THREADS)
        sound &= task.geometry.width == 2
                     ? adm_decode_lane<uint16_t>(launch, task, task.first_lane + i)
                     : adm_decode_lane<uint32_t>(launch, task, task.first_lane + i);
    if (!sound)
        report_damage(launch, task.job);
}

#endif
