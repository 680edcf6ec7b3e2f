/* The body of a reply: numbers and counted strings of bytes, one after another. */
#ifndef PZ_FORMATS_WIRE_H
#define PZ_FORMATS_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "volume/array.h"

/* Starts zeroed. A failure sticks, so it is enough to check at the end. */
struct pz_wire_writer {
    uint8_t *bytes; /* for free() */
    size_t length, capacity;
    enum pz_status status; /* PZ_NO_MEMORY, or PZ_TOO_LARGE past PZ_HDF5_METADATA_MAX */
};

void pz_wire_put_raw(struct pz_wire_writer *writer, const void *bytes, size_t length);
void pz_wire_put(struct pz_wire_writer *writer, uint64_t number);
void pz_wire_put_bytes(struct pz_wire_writer *writer, const void *bytes, size_t length);
void pz_wire_put_text(struct pz_wire_writer *writer, const char *text);
void pz_wire_put_array(struct pz_wire_writer *writer, const struct pz_array *array);
enum pz_status pz_wire_check(const struct pz_wire_writer *writer, struct pz_error *err);

/* Whether a type's size suits its kind. */
bool pz_wire_accepts(struct pz_dtype dtype);

/* Safe on any bytes. Once `bad` is set, it gives zeros and empty strings. */
struct pz_wire_reader {
    const uint8_t *next;
    size_t left;
    bool bad;
};

uint64_t pz_wire_take(struct pz_wire_reader *reader, uint64_t most);
/* Both point into the body. */
const uint8_t *pz_wire_take_bytes(struct pz_wire_reader *reader, size_t *length);
const char *pz_wire_take_text(struct pz_wire_reader *reader);
/* Unless `bad` is set, the array has a sound type and passes pz_array_check(). */
void pz_wire_take_array(struct pz_wire_reader *reader, struct pz_array *array);

#endif
