/* What jansson lacks. Every result is NULL when out of memory. */
#ifndef PZ_BASE_JSON_H
#define PZ_BASE_JSON_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Numbers past JSON's reach (NaN, the infinities, integers from 2^63) become strings. */
json_t *pz_json_real(double number);
json_t *pz_json_unsigned(uint64_t number);
const char *pz_json_real_name(double number); /* the string for one that is not finite */

/* The number with the fewest decimal digits that is within `error` of `number`. */
double pz_number_shortened(double number, double error);
/* That for a float, so that 0.325 reads as it was typed and not as 0.32499998807907104. */
double pz_float_as_typed(float number);

json_t *pz_json_shape(unsigned rank, const uint64_t *shape);

/* json_array_append_new(), which returns the list, or on failure drops it. */
json_t *pz_json_append(json_t *list, json_t *item);

/* Compact text, for free(). It uses `json` up, and takes NULL to mean that memory ran out. */
enum pz_status pz_json_dump(json_t *json, char **out, struct pz_error *err);

/* Writes `"key":value` on one line, with 0.1 as that and not 0.10000000000000001. 0, or -1. */
int pz_json_write_member(const char *key, json_t *value, FILE *out);

#endif
