/* Numbers as text, several times faster than printf(). Each call returns the end of its text. */
#ifndef PZ_BASE_DECIMAL_H
#define PZ_BASE_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

enum { PZ_DECIMAL_MAX = 32 }; /* the room that any of them needs; none promises a final zero */

char *pz_decimal_unsigned(char *out, uint64_t value);
char *pz_decimal_signed(char *out, int64_t value);

/* As few digits as read back to `value`: as a float if `single`, and otherwise as a double. */
char *pz_decimal_real(char *out, double value, bool single);

#endif
