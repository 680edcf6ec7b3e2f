/* Reads the workers' replies, which a damaged file may have turned into anything. */
#ifndef PZ_FORMATS_HDF5_PROTOCOL_REPLIES_H
#define PZ_FORMATS_HDF5_PROTOCOL_REPLIES_H

#include "codecs/narrow.h"
#include "codecs/pipeline.h"
#include "formats/format.h"
#include "formats/hdf5/protocol/protocol.h"

struct pz_reply {
    uint8_t *body; /* for free() */
    size_t length;
};

struct pz_external_part {
    const char *name;
    uint64_t offset, bytes;
};

/* How a dataset is stored. It owns what it points to, unless the dataset is virtual. */
struct pz_storage {
    uint8_t *encoded; /* holds the fill value and the names of the parts */
    enum pz_storage_kind kind;
    uint64_t object;
    struct pz_array array;
    unsigned space_rank;    /* the axes after these come from an array type */
    uint64_t element_bytes; /* of an element of the dataspace, as it is shown */
    uint64_t stored_element_bytes;

    /* Stored elements become shown ones by one swap, or else by a conversion. */
    unsigned swap_width;
    bool converted;
    struct pz_narrow narrow; /* without bits, libhdf5 makes the conversion */
    const uint8_t *fill;     /* one element, as it is shown; NULL for zeros */

    uint64_t address; /* contiguous */

    uint64_t chunk[PZ_RANK_MAX]; /* for all axes of the array */
    uint64_t chunk_bytes;
    struct pz_filter *filters; /* followed by their values */
    size_t filter_count;

    struct pz_external_part *parts; /* together they hold exactly the stored elements */
    size_t part_count;

    struct pz_wire_reader mappings; /* virtual */
};

/* Describes a reply that breaks the protocol. */
enum pz_status pz_reply_nonsense(struct pz_error *err);

/* Both check a reply, which may then be passed on as it is. */
enum pz_status pz_reply_check_members(const struct pz_reply *reply, struct pz_error *err);
enum pz_status pz_reply_check_records(const struct pz_reply *reply, const struct pz_query *query,
                                      struct pz_error *err);

/* Reads the storage of a record with an array. `out` is for pz_storage_clear() whatever happens. */
enum pz_status pz_storage_take(const struct pz_record *record, struct pz_storage *out,
                               struct pz_error *err);
void pz_storage_clear(struct pz_storage *storage);

/* Reads a page of `chunks` places. */
enum pz_status pz_reply_page(const struct pz_reply *reply, size_t chunks, struct pz_chunk_page *out,
                             struct pz_error *err);

#endif
