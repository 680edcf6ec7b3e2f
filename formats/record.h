/* What a format knows about one name in a group. Listings, NAME.json, ls and check come from it. */
#ifndef PZ_FORMATS_RECORD_H
#define PZ_FORMATS_RECORD_H

#include "formats/wire.h"

enum pz_record_kind { PZ_RECORD_ABSENT, PZ_RECORD_GROUP, PZ_RECORD_DATASET, PZ_RECORD_LINK };

/* The parts of a record that take time, and so are filled in only on request. */
enum {
    PZ_WANT_STORAGE = 1,
    PZ_WANT_SUMMARY = 2,
    PZ_WANT_DETAILS = 4,
    PZ_WANT_ATTRIBUTES = 8,
    PZ_WANT_ALL = 15,
    PZ_WANT_VALUES = 16, /* with the details, if it `is_table`: all of it as "value" */
};

/* The limits of "value". A listing waits for it, so it must not take a large chunk to decode. */
enum { PZ_VALUE_ELEMENTS_MAX = 64, PZ_VALUE_CHUNK_MAX = 1 << 20 };
/* Those with PZ_WANT_VALUES, which must fit in a worker's memory as JSON. */
enum { PZ_VALUES_ELEMENTS_MAX = 1 << 20, PZ_VALUES_TEXT_MAX = 64 << 20 };

/* How many items the innermost lists of a "value" have. An empty list counts as one. */
static inline uint64_t pz_value_count(unsigned rank, const uint64_t *shape)
{
    uint64_t count = 1;

    for (unsigned axis = 0; axis < rank && shape[axis] > 0; axis++)
        count = pz_mul_capped(count, shape[axis]);
    return count;
}

#define PZ_UNKNOWN UINT64_MAX /* a count that would take too long to find */

/* Its pointers are borrowed. A text that does not apply is "", or NULL on its way in. */
struct pz_record {
    const char *name;
    enum pz_record_kind kind; /* an object that cannot be opened at all counts as a dataset */
    uint64_t object;          /* tells the objects of one source apart; not 0 */
    unsigned hard_links;      /* how many lead to it, if more than one can */
    bool has_attributes;
    bool is_placeholder; /* a dataset that holds no data, and so is not listed */

    const char *target_file, *target_path; /* of a link; no file means the same one */

    bool has_array;
    bool no_raw_form; /* variable-length data and the like: no array, but nothing is wrong */
    bool is_text;     /* that is for variable-length strings alone, which "value" can show */
    bool is_table;    /* and they suit CSV, and PZ_VALUES_ELEMENTS_MAX */
    bool indirect;    /* it rests on other files, so only opening it tells its array and version */
    struct pz_array array;
    uint64_t type_signature; /* 0 for plain little-endian numbers; see below */
    enum pz_status fault;    /* with `reason`: why it has no array, or cannot be read or found */
    const char *reason;

    /* PZ_WANT_STORAGE: all that the format's open() needs, in an encoding of its own. */
    struct pz_wire_reader storage;
    bool lossy; /* comes with the summary too */

    /* PZ_WANT_SUMMARY. A dataset that cannot even be described has no layout. */
    const char *layout;
    const char *codec;   /* the filters' names in writing order, joined by "+" */
    unsigned chunk_rank; /* 0 without chunks */
    uint64_t chunk[PZ_RANK_MAX];
    uint64_t stored_bytes, unwritten_chunks;

    /* Each is the text of a JSON object. */
    const char *details;    /* PZ_WANT_DETAILS: further keys for NAME.json, "filters" among them */
    const char *attributes; /* PZ_WANT_ATTRIBUTES, of a group too; none if the format has none */

    /* A "value" that is not among the details, as JSON text to be shown without being parsed. */
    const char *value;
};

/*
 * A type signature tells apart types that share a dtype, such as two compounds or two enums. It is
 * a hash, with these in its lowest bits.
 */
enum {
    PZ_TYPE_BIG_ENDIAN = 1,
    PZ_TYPE_RESTRICTED = 2, /* numbers of reduced precision, and enums */
    PZ_TYPE_NO_NUMBER = 4,
    PZ_TYPE_FLAGS = 7,
};

static inline bool pz_signatures_match(uint64_t a, uint64_t b)
{
    return (a | PZ_TYPE_BIG_ENDIAN) == (b | PZ_TYPE_BIG_ENDIAN);
}

/* Whether a record may have this type: its size must suit its kind. */
bool pz_record_accepts(struct pz_dtype dtype);

/* The encoding starts with the name. */
void pz_record_put(struct pz_wire_writer *writer, const struct pz_record *record);
/* Safe on any bytes. Unless the reader turns bad, an array passes pz_array_check(). */
void pz_record_take(struct pz_wire_reader *reader, struct pz_record *out);

#endif
