#include "fs/views/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"

enum pz_status pz_values_read(const struct pz_values *values, uint64_t offset, size_t length,
                              uint8_t *out, struct pz_zero_copy *zero_copy, struct pz_error *err)
{
    struct pz_flat_read read = values->start;

    read.offset += offset;
    read.length = length;
    read.out = out;
    read.zero_copy = zero_copy;
    PZ_TRY(pz_volume_read(values->cache, &read, err));
    pz_count(PZ_BYTES_SERVED, length);
    return PZ_OK;
}

uint64_t pz_wrapping_size(const struct pz_wrapping *wrapping)
{
    return wrapping->head_bytes + wrapping->value_bytes +
           (wrapping->tail ? wrapping->tail->bytes : 0);
}

void pz_wrapping_clear(struct pz_wrapping *wrapping)
{
    free(wrapping->head);
    PZ_DROP(wrapping->tail);
    *wrapping = (struct pz_wrapping){0};
}

void pz_generated_free(struct pz_ref *ref)
{
    free(PZ_CONTAINER(ref, struct pz_generated, ref));
}

enum pz_status pz_view_limit_extents(const char *format, const struct pz_array *array,
                                     uint64_t most, struct pz_error *err)
{
    for (unsigned axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] > most)
            return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold an axis of length %" PRIu64, format,
                           array->shape[axis]);
    return PZ_OK;
}

FILE *pz_head_open(struct pz_wrapping *wrapping)
{
    return open_memstream(&wrapping->head, &wrapping->head_bytes);
}

enum pz_status pz_head_close(FILE *head, struct pz_error *err)
{
    bool failed = ferror(head);

    return fclose(head) != 0 || failed ? pz_fail_memory(err) : PZ_OK;
}

const char *pz_head_word(const char *text, char out[PZ_HEAD_WORD_MAX])
{
    snprintf(out, PZ_HEAD_WORD_MAX, "%s", text);
    for (char *at = out; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || strchr("+-./^", *at)))
            *at = '_';
    return out;
}
