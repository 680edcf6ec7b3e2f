#include "codecs/narrow.h"

#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

static inline __attribute__((always_inline)) void widen(struct pz_narrow narrow, const uint8_t *in,
                                                        size_t count, uint8_t *out, size_t width)
{
    const uint64_t mask = UINT64_MAX >> (64 - narrow.bits);
    const uint64_t sign = (uint64_t)narrow.is_signed << (narrow.bits - 1);

    for (size_t i = 0; i < count; i++) {
        uint64_t word = 0;
        memcpy(&word, in + i * width, width);
        word = ((word >> narrow.offset & mask) ^ sign) - sign;
        memcpy(out + i * width, &word, width);
    }
}

void pz_narrow_widen(const struct pz_narrow *narrow, unsigned width, const uint8_t *in,
                     size_t count, uint8_t *out)
{
    if (narrow->big_endian && width > 1) {
        pz_byte_kernels()->swap(out, in, count * width, width);
        in = out;
    }
    PZ_FOR_WIDTH(width, widen, *narrow, in, count, out);
}
