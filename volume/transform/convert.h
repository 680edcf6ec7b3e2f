/* A volume's numbers as another type. */
#ifndef PZ_VOLUME_TRANSFORM_CONVERT_H
#define PZ_VOLUME_TRANSFORM_CONVERT_H

#include "volume/volume.h"

/*
 * By default the results are those of libhdf5 on x86-64, which virtual datasets must match.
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
    /*
     * Follows none of libhdf5's habits: rounds to the nearest with ties to even, saturates, makes
     * the integer 0 of NaN, and true of all but 0. It also converts between complex types.
     */
    bool rounds;
};

/* Whether every value of `from` is a value of `to`. */
bool pz_conversion_is_exact(const struct pz_conversion *conversion);

/*
 * PZ_UNSUPPORTED unless both are real numbers of up to 64 bits. Without `rounds`, also from a float
 * to bool and for a foreign rounding to float16.
 */
enum pz_status pz_conversion_check(const struct pz_conversion *how, struct pz_error *err);

/* For a conversion that passes the check. The buffers need no alignment, and must not overlap. */
void pz_convert(const struct pz_conversion *conversion, const void *in, void *out, size_t count);

/* Fails as the check does. It takes a reference. Of the source's type only the size counts. */
enum pz_status pz_convert_new(struct pz_volume *source, const struct pz_conversion *conversion,
                              struct pz_volume **out, struct pz_error *err);

#endif
