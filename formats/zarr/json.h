/* JSON as the writers of Zarr and N5 really write it. */
#ifndef PZ_FORMATS_ZARR_JSON_H
#define PZ_FORMATS_ZARR_JSON_H

#include <jansson.h>

#include "volume/array.h"

/*
 * Parses an object. NaN, the infinities and integers from 2^63, which Python writes bare and
 * jansson refuses, become strings.
 */
enum pz_status pz_zarr_parse_json(const char *text, size_t length, json_t **out,
                                  struct pz_error *err);

/* These accept NULL. The first gives "" for anything but a string. */
const char *pz_zarr_text(const json_t *value);
bool pz_zarr_text_is(const json_t *value, const char *text);
/* False unless `value` is a list of up to PZ_RANK_MAX counts. */
bool pz_zarr_take_counts(const json_t *value, uint64_t out[PZ_RANK_MAX], unsigned *rank);

/* Zarr 3 writes an extension as its name, or as an object with a name and a configuration. */
const char *pz_zarr_name(const json_t *extension);
json_t *pz_zarr_setting(const json_t *extension, const char *key); /* borrowed; may be NULL */
bool pz_zarr_may_ignore(const json_t *extension);

#endif
