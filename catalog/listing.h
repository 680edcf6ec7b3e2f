/* All the members of a group, with the parts of their records that come quickly. */
#ifndef PZ_CATALOG_LISTING_H
#define PZ_CATALOG_LISTING_H

#include "catalog/records.h"
#include "catalog/series.h"

/* About 50 bytes a member. Its references are counted in `records`. */
struct pz_listing {
    struct pz_records records;
    uint32_t *offsets; /* of the records, in the order of their names */
    size_t count;
    bool has_attributes; /* the group itself */
    struct pz_series_list series;
    unsigned parts;  /* of its records */
    uint64_t serial; /* no other listing has the same */

    /* For description.c: a word for each member, and how many sizes it has had to find. */
    _Atomic uint32_t *described;
    atomic_uint misses;
    struct pz_axis *_Atomic common_axes; /* NULL until it is set, once */
};

/* Both give a reference. The second is NULL unless the listing is cached. */
enum pz_status pz_catalog_listing(struct pz_catalog *catalog, const struct pz_place *group,
                                  struct pz_listing **out, struct pz_error *err);
struct pz_listing *pz_catalog_cached_listing(struct pz_catalog *catalog,
                                             const struct pz_place *group);
void pz_listing_drop(struct pz_listing *listing); /* Accepts NULL. */

const char *pz_listing_name(const struct pz_listing *listing, size_t index);
/* The member's record comes first in the reader. */
struct pz_wire_reader pz_listing_read(const struct pz_listing *listing, size_t index);
struct pz_record pz_listing_record(const struct pz_listing *listing, size_t index);
bool pz_listing_find(const struct pz_listing *listing, const char *name, size_t *index);

#endif
