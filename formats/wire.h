/*
 * The one encoding of metadata: what formats hand to the catalog, what it caches, and what the
 * daemon and its workers exchange. Values follow one another with no tags. A number is LEB128, a
 * text ends with its NUL, and other bytes follow their count.
 */
#ifndef PZ_FORMATS_WIRE_H
#define PZ_FORMATS_WIRE_H

#include <stddef.h>

#include "base/arith.h"
#include "volume/array.h"

#define PZ_WIRE_MAX (256 * PZ_MIB) /* of one group's records, or one dataset's mappings */
#define PZ_ELEMENT_MAX PZ_GIB

/* Starts zeroed. A failure sticks, so it is enough to check at the end. */
struct pz_wire_writer {
    uint8_t *bytes; /* for free() */
    size_t length, capacity;
    enum pz_status status;
};

/* Appends what is encoded already. */
void pz_wire_put_raw(struct pz_wire_writer *writer, const void *bytes, size_t length);
void pz_wire_put(struct pz_wire_writer *writer, uint64_t number);
void pz_wire_put_bytes(struct pz_wire_writer *writer, const void *bytes, size_t length);
void pz_wire_put_text(struct pz_wire_writer *writer, const char *text); /* NULL becomes "" */
void pz_wire_put_shape(struct pz_wire_writer *writer, unsigned rank, const uint64_t *shape);
enum pz_status pz_wire_check(const struct pz_wire_writer *writer, struct pz_error *err);

/* Safe on any bytes. Once `bad` is set, it gives zeros and empty strings. */
struct pz_wire_reader {
    const uint8_t *next;
    size_t left;
    bool bad;
};

static inline struct pz_wire_reader pz_wire_read(const struct pz_wire_writer *written)
{
    return (struct pz_wire_reader){written->bytes, written->length, false};
}

/* A number above `most` is bad. */
uint64_t pz_wire_take(struct pz_wire_reader *reader, uint64_t most);
/* These two point into the reader's bytes. */
struct pz_wire_reader pz_wire_take_bytes(struct pz_wire_reader *reader);
const char *pz_wire_take_text(struct pz_wire_reader *reader);
/* Returns the rank. */
unsigned pz_wire_take_shape(struct pz_wire_reader *reader, uint64_t shape[PZ_RANK_MAX]);

#endif
