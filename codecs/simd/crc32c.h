/* The CRC of iSCSI (RFC 3720), with Castagnoli's polynomial. */
#ifndef PZ_CODECS_SIMD_CRC32C_H
#define PZ_CODECS_SIMD_CRC32C_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

/* `isa` must be one that pz_cpu_has(). */
uint32_t pz_crc32c(enum pz_isa isa, const uint8_t *in, size_t bytes);

#endif
