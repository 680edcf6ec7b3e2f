#include "codecs/simd/crc32c.h"

#include "base/arith.h"

#if defined(__x86_64__)
#include <nmmintrin.h>

static bool has_instruction(enum pz_isa isa)
{
    return isa != PZ_ISA_C;
}

PZ_TARGET_AVX2 static uint32_t add_words(uint32_t start, const uint8_t *in, size_t words)
{
    uint64_t crc = start;

    for (size_t i = 0; i < words; i++)
        crc = _mm_crc32_u64(crc, pz_load_le64(in + 8 * i));
    return (uint32_t)crc;
}
#else
#include <sys/auxv.h>

/* It is optional in ARMv8.0. */
static bool has_instruction(enum pz_isa isa)
{
    return isa != PZ_ISA_C && getauxval(AT_HWCAP) & HWCAP_CRC32;
}

/* In assembly, since gcc and clang each enable the intrinsic in their own way. */
static uint32_t add_words(uint32_t crc, const uint8_t *in, size_t words)
{
    for (size_t i = 0; i < words; i++)
        __asm__(".arch_extension crc\ncrc32cx %w0, %w0, %x1"
                : "+r"(crc)
                : "r"(pz_load_le64(in + 8 * i)));
    return crc;
}
#endif

#define BIT(crc) ((crc) >> 1 ^ ((crc)&1 ? 0x82F63B78 : 0))
#define NIBBLE(n) BIT(BIT(BIT(BIT(n##U))))

uint32_t pz_crc32c(enum pz_isa isa, const uint8_t *in, size_t bytes)
{
    static const uint32_t table[] = {NIBBLE(0),  NIBBLE(1),  NIBBLE(2),  NIBBLE(3),
                                     NIBBLE(4),  NIBBLE(5),  NIBBLE(6),  NIBBLE(7),
                                     NIBBLE(8),  NIBBLE(9),  NIBBLE(10), NIBBLE(11),
                                     NIBBLE(12), NIBBLE(13), NIBBLE(14), NIBBLE(15)};
    size_t words = has_instruction(isa) ? bytes / 8 : 0;
    uint32_t crc = words ? add_words(UINT32_MAX, in, words) : UINT32_MAX;

    for (size_t i = 8 * words; i < bytes; i++) {
        crc ^= in[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}
