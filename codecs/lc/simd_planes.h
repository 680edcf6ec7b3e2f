/*
 * Bit planes, for any vector width. The including file defines:
 *
 *   KERNEL(name), TARGET    the name with its instruction set, and the attribute that enables that
 *   vec, LANES              a vector, and how many 16-byte lanes it has
 *   zip_low(), zip_high()   interleave the bytes of two vectors, within each lane
 *   transpose_lanes()       transposes LANES vectors as a square of lanes
 *
 * Take the same byte of every plane: it holds eight adjacent samples, an "octet". Transposing bits
 * among eight planes, and then bytes among sixteen vectors, puts each octet's bytes side by side.
 */
#include "codecs/lc/kernels.h"

#define INLINE static inline __attribute__((always_inline)) TARGET

/* Given a count, Clang unrolls before it knows the width, which takes minutes under sanitizers. */
#if defined(__clang__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef uint64_t u64v __attribute__((vector_size(sizeof(vec))));

/* In every byte position, bit j of rows[i] trades places with bit i of rows[j]. */
INLINE void transpose_bits(vec rows[8])
{
    static const uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F};

    UNROLLED
    for (unsigned round = 0; round < 3; round++) {
        UNROLLED
        for (unsigned i = 0; i < 8; i++) {
            unsigned half = 1U << round;

            if (i & half)
                continue;
            u64v low = (u64v)rows[i], high = (u64v)rows[i + half];
            u64v swap = (low >> half ^ high) & masks[round];

            rows[i] = (vec)(low ^ swap << half);
            rows[i + half] = (vec)(high ^ swap);
        }
    }
}

/* In every lane, byte j of rows[i] trades places with byte i of rows[j]. */
INLINE void transpose_bytes(vec rows[16])
{
    UNROLLED
    for (unsigned round = 0; round < 4; round++) {
        vec zipped[16];

        UNROLLED
        for (size_t i = 0; i < 8; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + 8]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + 8]);
        }
        UNROLLED
        for (size_t i = 0; i < 16; i++)
            rows[i] = zipped[i];
    }
}

/* The row that holds `byte` of the sample whose bit in a plane's byte is `bit`. */
INLINE size_t row_of_sample(size_t width, size_t bit, size_t byte)
{
    return (7 - bit) * (width / 8) + byte;
}

/*
 * The row that holds 16-byte unit `unit` of a lane's samples. A plane's words are little-endian
 * with their first sample on top, so the octets of each word come in reverse.
 */
INLINE size_t row_of_unit(size_t width, size_t unit)
{
    size_t halves = width / 16;

    return unit % halves * 16 + (unit / halves ^ (width / 8 - 1));
}

/* One vector from each plane becomes `width` vectors of samples. */
INLINE void step_from_planes(const uint8_t *planes, size_t plane_bytes, uint8_t *samples,
                             size_t width)
{
    vec rows[32];

    UNROLLED
    for (size_t byte = 0; byte < width / 8; byte++) {
        vec bits[8];

        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            memcpy(&bits[bit], planes + (width - 1 - 8 * byte - bit) * plane_bytes, sizeof(vec));
        transpose_bits(bits);
        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            rows[row_of_sample(width, bit, byte)] = bits[bit];
    }
    UNROLLED
    for (size_t first = 0; first < width; first += 16)
        transpose_bytes(rows + first);
    UNROLLED
    for (size_t unit = 0; unit < width; unit += LANES) {
        vec square[LANES];

        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            square[i] = rows[row_of_unit(width, unit + i)];
        transpose_lanes(square);
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++)
            memcpy(samples + 16 * (lane * width + unit), &square[lane], sizeof(vec));
    }
}

/* The same steps, backwards. */
INLINE void step_to_planes(const uint8_t *samples, uint8_t *planes, size_t plane_bytes,
                           size_t width)
{
    vec rows[32];

    UNROLLED
    for (size_t unit = 0; unit < width; unit += LANES) {
        vec square[LANES];

        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++)
            memcpy(&square[lane], samples + 16 * (lane * width + unit), sizeof(vec));
        transpose_lanes(square);
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            rows[row_of_unit(width, unit + i)] = square[i];
    }
    UNROLLED
    for (size_t first = 0; first < width; first += 16)
        transpose_bytes(rows + first);
    UNROLLED
    for (size_t byte = 0; byte < width / 8; byte++) {
        vec bits[8];

        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            bits[bit] = rows[row_of_sample(width, bit, byte)];
        transpose_bits(bits);
        UNROLLED
        for (size_t bit = 0; bit < 8; bit++)
            memcpy(planes + (width - 1 - 8 * byte - bit) * plane_bytes, &bits[bit], sizeof(vec));
    }
}

INLINE void move_planes(const uint8_t *in, size_t groups, uint8_t *out, size_t width,
                        bool to_planes, pz_lc_transpose_fn *plain)
{
    size_t plane_bytes = groups * width / 8;

    if (plane_bytes < sizeof(vec)) {
        plain(in, groups, out);
        return;
    }
    for (size_t next = 0; next < plane_bytes; next += sizeof(vec)) {
        size_t at = pz_min(next, plane_bytes - sizeof(vec)); /* the last step may overlap */

        if (to_planes)
            step_to_planes(in + at * width, out + at, plane_bytes, width);
        else
            step_from_planes(in + at, plane_bytes, out + at * width, width);
    }
}

static TARGET void KERNEL(to_planes16)(const uint8_t *in, size_t groups, uint8_t *out)
{
    move_planes(in, groups, out, 16, true, pz_lc_kernels_c.to_planes16);
}

static TARGET void KERNEL(to_planes32)(const uint8_t *in, size_t groups, uint8_t *out)
{
    move_planes(in, groups, out, 32, true, pz_lc_kernels_c.to_planes32);
}

static TARGET void KERNEL(from_planes16)(const uint8_t *in, size_t groups, uint8_t *out)
{
    move_planes(in, groups, out, 16, false, pz_lc_kernels_c.from_planes16);
}

static TARGET void KERNEL(from_planes32)(const uint8_t *in, size_t groups, uint8_t *out)
{
    move_planes(in, groups, out, 32, false, pz_lc_kernels_c.from_planes32);
}

static void use_plane_kernels(struct pz_lc_kernels *kernels)
{
    kernels->to_planes16 = KERNEL(to_planes16);
    kernels->to_planes32 = KERNEL(to_planes32);
    kernels->from_planes16 = KERNEL(from_planes16);
    kernels->from_planes32 = KERNEL(from_planes32);
}
