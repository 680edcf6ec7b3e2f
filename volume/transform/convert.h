/* A volume's numbers as another type, with the results that libhdf5 gives on x86-64. */
#ifndef PZ_VOLUME_TRANSFORM_CONVERT_H
#define PZ_VOLUME_TRANSFORM_CONVERT_H

#include "volume/volume.h"

/*
 * Integers are clamped, and floats are cut toward zero. libhdf5 converts native floats with C
 * casts and others (big-endian, or float16) bit by bit. The two differ for NaN, for the first
 * value that is too large, and in how they round a tie. An integer keeps its bits if only
 * its signedness and its byte order change. A bool counts as an int8, and float16 is reached by a
 * cast, as in 1.14.6.
 */
struct pz_conversion {
    struct pz_dtype from, to;
    bool foreign; /* one of them, or both, is stored big-endian */
    bool swapped; /* just one is */
};

/* Whether every value of `from` is a value of `to`. */
bool pz_conversion_is_exact(const struct pz_conversion *conversion);

/*
 * PZ_UNSUPPORTED unless both are real numbers, and also from a float to bool and for a foreign
 * rounding to float16. It takes a reference.
 */
enum pz_status pz_convert_new(struct pz_volume *source, const struct pz_conversion *conversion,
                              struct pz_volume **out, struct pz_error *err);

#endif
