/* Buffers pass to and from libhdf5 by malloc() and free(), which are what it uses itself. */
#include "formats/hdf5/filter_adapter.h"

#include <stdlib.h>

#include "base/arith.h"

/* libhdf5 counts the bytes of a chunk in 32 bits. */
static const size_t most_bytes = UINT32_MAX;

static enum pz_status run_into_new(enum pz_status (*run)(struct pz_coding *, struct pz_error *),
                                   struct pz_coding *coding, size_t capacity, struct pz_error *err)
{
    coding->out_capacity = capacity;
    coding->out = malloc(capacity);
    if (!coding->out)
        return pz_fail_memory(err);

    enum pz_status status = run(coding, err);
    if (status == PZ_OK && coding->out_bytes == 0) /* libhdf5 would take it for a failure */
        status = pz_fail(err, PZ_DAMAGED, "the stream is empty");
    if (status != PZ_OK)
        free(coding->out);
    return status;
}

/* libhdf5 does not tell a filter how much it expects. */
static enum pz_status decode(const struct pz_codec *codec, struct pz_coding *coding,
                             struct pz_error *err)
{
    uint64_t capacity = 0;

    if (codec->declared_bytes)
        capacity = codec->declared_bytes(coding->filter, coding->in, coding->in_bytes);
    if (capacity > most_bytes)
        return pz_fail(err, PZ_TOO_LARGE, "the stream declares %zu bytes", (size_t)capacity);
    if (capacity == 0) /* pages that are never touched cost nothing */
        capacity = pz_min(pz_max(8 * coding->in_bytes, 64 * PZ_KIB), most_bytes);

    for (;; capacity = pz_min(4 * capacity, most_bytes)) {
        enum pz_status status = run_into_new(codec->decode, coding, capacity, err);

        if (status != PZ_TOO_LARGE || capacity == most_bytes)
            return status;
    }
}

static enum pz_status encode(const struct pz_codec *codec, struct pz_coding *coding,
                             struct pz_error *err)
{
    if (!codec->encode)
        return pz_fail(err, PZ_UNSUPPORTED, "this filter only decodes");
    return run_into_new(codec->encode, coding,
                        pz_max(codec->encode_bound(coding->filter, coding->in_bytes), 1), err);
}

static enum pz_status add_slack(size_t bytes, size_t *capacity, void **buffer, struct pz_error *err)
{
    uint8_t *padded = realloc(*buffer, bytes + PZ_SLACK);

    if (!padded)
        return pz_fail_memory(err);
    memset(padded + bytes, 0, PZ_SLACK);
    *buffer = padded;
    *capacity = bytes + PZ_SLACK;
    return PZ_OK;
}

size_t pz_hdf5_run_codec(const struct pz_codec *codec, unsigned flags, size_t value_count,
                         const unsigned values[], size_t bytes, size_t *capacity, void **buffer,
                         struct pz_error *err)
{
    bool reading = flags & H5Z_FLAG_REVERSE;
    enum pz_status status = reading ? add_slack(bytes, capacity, buffer, err) : PZ_OK;
    struct pz_filter filter = {codec->id, value_count, values};
    struct pz_coding coding = {.filter = &filter, .in = *buffer, .in_bytes = bytes};

    if (status == PZ_OK)
        status = reading ? decode(codec, &coding, err) : encode(codec, &coding, err);
    if (status != PZ_OK) {
        pz_error_prefix(err, "%s", codec->name);
        return 0;
    }
    free(*buffer);
    *buffer = coding.out;
    *capacity = coding.out_capacity;
    return coding.out_bytes;
}
