/* What the author of a dataset meant by it, as far as the file says. */
#ifndef PZ_CATALOG_MEANING_H
#define PZ_CATALOG_MEANING_H

#include "catalog/item.h"

/* Time, depth, channel, row, column, and the samples of an RGB pixel. */
#define PZ_AXIS_ROLES "tzcyxs"

/* All zeros stands for an axis of which nothing is known. Texts are UTF-8 on one line. */
struct pz_axis {
    double spacing; /* between neighbours, in `unit`: positive and finite, or 0 if unknown */
    char role;      /* one of PZ_AXIS_ROLES, each at most once in an array, or 0 */
    char unit[31];  /* of the spacing, or "". Lengths are spelt nm, um, mm and m, times us, ms, s */
    char name[64];  /* the file's own word for the axis, such as "theta", or "" */
    bool
        is_assumed; /* the file gave the spacing for this role, but did not say which axis has it */
    double stretch; /* the factor by which steps and bins have widened the spacing, or 0 for none */
};

struct pz_meaning {
    /*
     * The true type and extent. The type has the size of the stored one, and reads the same bytes.
     * The extent is the stored array's corner at the origin, unless it is empty: then it may have
     * any rank and type.
     */
    struct pz_array array;
    struct pz_axis axes[PZ_RANK_MAX];
    /* A compound's members, as under "fields" in NAME.json, or NULL. Shared, so never changed. */
    json_t *fields;
};

/* The first axis with this role, or the rank if there is none. */
unsigned pz_axis_find(const struct pz_meaning *meaning, char role);

bool pz_axis_equal(const struct pz_axis *a, const struct pz_axis *b);

/*
 * Sets "dims", "spacing" and "units" in the object for NAME.json, and removes any of them that no
 * axis has. Returns 0, or -1 when out of memory.
 */
int pz_axes_to_json(const struct pz_axis *axes, unsigned rank, json_t *json);

#endif
