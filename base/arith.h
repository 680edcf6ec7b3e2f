/* Arithmetic for sizes that come from files, and loads that need no alignment. */
#ifndef PZ_BASE_ARITH_H
#define PZ_BASE_ARITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "pzfs needs a 64-bit little-endian machine"
#endif

#define PZ_KIB ((uint64_t)1 << 10)
#define PZ_MIB ((uint64_t)1 << 20)
#define PZ_GIB ((uint64_t)1 << 30)
#define PZ_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PZ_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Both are false on overflow. */
static inline bool pz_add(uint64_t a, uint64_t b, uint64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool pz_mul(uint64_t a, uint64_t b, uint64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

/* For estimates: sticks at UINT64_MAX. */
static inline uint64_t pz_mul_capped(uint64_t a, uint64_t b)
{
    uint64_t product;
    return pz_mul(a, b, &product) ? product : UINT64_MAX;
}

static inline uint64_t pz_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t pz_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t pz_div_up(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

static inline uint64_t pz_round_up(uint64_t a, uint64_t unit)
{
    return pz_div_up(a, unit) * unit;
}

/* pz_load_le16(), pz_load_be16(), pz_store_le16(), pz_store_be16() and so on. */
#define PZ_DEFINE_ACCESS(bits)                                                                     \
    static inline uint##bits##_t pz_load_le##bits(const void *from)                                \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    static inline uint##bits##_t pz_load_be##bits(const void *from)                                \
    {                                                                                              \
        return __builtin_bswap##bits(pz_load_le##bits(from));                                      \
    }                                                                                              \
    static inline void pz_store_le##bits(void *to, uint##bits##_t value)                           \
    {                                                                                              \
        memcpy(to, &value, sizeof value);                                                          \
    }                                                                                              \
    static inline void pz_store_be##bits(void *to, uint##bits##_t value)                           \
    {                                                                                              \
        pz_store_le##bits(to, __builtin_bswap##bits(value));                                       \
    }

PZ_DEFINE_ACCESS(16)
PZ_DEFINE_ACCESS(32)
PZ_DEFINE_ACCESS(64)

/* Decoders may read, and must ignore, this many bytes past the end of their input. */
enum { PZ_SLACK = 64 };

#endif
