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

/* How a dataset is stored. Its pointers lead into the reply, except where noted. */
struct pz_storage {
    enum pz_storage_kind kind;
    uint64_t object, type_print;
    struct pz_array array;
    unsigned space_rank;    /* the axes after these come from an array type */
    uint64_t element_bytes; /* of an element of the dataspace, as it is shown */
    uint64_t stored_element_bytes;
    bool open_ended;

    /* Stored elements become shown ones by one swap, or else by a conversion. */
    unsigned swap_width;
    bool converted;
    struct pz_narrow narrow; /* without bits, libhdf5 makes the conversion */
    const uint8_t *fill;     /* one element, before any swap; NULL for zeros */

    uint64_t address; /* contiguous */

    uint64_t chunk[PZ_RANK_MAX]; /* for all axes of the array */
    uint64_t chunk_bytes;
    struct pz_filter *filters; /* owned, with their values */
    size_t filter_count;

    struct pz_external_part *parts; /* owned; together they hold exactly the stored elements */
    size_t part_count;

    json_t *mappings; /* virtual; owned */

    enum pz_status refusal;
    const char *reason;
};

/* Describes a reply that breaks the protocol. */
enum pz_status pz_reply_nonsense(struct pz_error *err);
/* The failure that a reply with this status reports. */
enum pz_status pz_reply_failure(uint64_t status, const char *text, size_t length,
                                struct pz_error *err);

enum pz_status pz_reply_members(const struct pz_reply *reply, struct pz_members *out,
                                struct pz_error *err);

/* `out` is for pz_storage_clear() whatever happens. */
enum pz_status pz_reply_storage(const struct pz_reply *reply, struct pz_storage *out,
                                struct pz_error *err);
void pz_storage_clear(struct pz_storage *storage);

/* Adds the description's keys to `json`, and leaves those that it has. */
enum pz_status pz_reply_description(const struct pz_reply *reply, json_t *json,
                                    struct pz_error *err);

/* Copies a page of `chunks` places to `out`. */
enum pz_status pz_reply_page(const struct pz_reply *reply, size_t chunks, struct pz_chunk_page *out,
                             struct pz_error *err);

#endif
