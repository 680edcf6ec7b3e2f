/* A piece of a file as it was read, for telling later whether the file was rewritten. */
#ifndef PZ_STORE_SAMPLE_H
#define PZ_STORE_SAMPLE_H

#include "base/range.h"
#include "base/table.h"

enum { PZ_FILE_SAMPLE_MAX = 8192 }; /* bytes; enough for a node of a chunk index */

struct pz_file_sample {
    struct pz_range range;
    uint64_t hash;
};

static inline struct pz_file_sample pz_file_sample_of(const void *bytes, size_t length,
                                                      uint64_t offset)
{
    return (struct pz_file_sample){{offset, offset + length}, pz_hash(0, bytes, length)};
}

#endif
