#include "volume/transform/field.h"

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/transform/derived.h"

struct member {
    uint32_t offset, bytes, record_bytes;
};

PZ_INLINE void copy_each(const uint8_t *from, size_t stride, uint8_t *to, size_t bytes,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * bytes, from + i * stride, bytes);
}

/* A constant size makes each copy one move. Vector gathers are no faster than that. */
static void extract(const void *arg, const uint8_t *from, uint8_t *to, size_t count)
{
    const struct member *member = arg;

    from += member->offset;
    switch (member->bytes) {
    case 1:
        copy_each(from, member->record_bytes, to, 1, count);
        break;
    case 2:
        copy_each(from, member->record_bytes, to, 2, count);
        break;
    case 4:
        copy_each(from, member->record_bytes, to, 4, count);
        break;
    case 8:
        copy_each(from, member->record_bytes, to, 8, count);
        break;
    default:
        copy_each(from, member->record_bytes, to, member->bytes, count);
    }
}

enum pz_status pz_field_new(struct pz_volume *source, const struct pz_array *result,
                            uint32_t offset, struct pz_volume **out, struct pz_error *err)
{
    struct member member = {offset, result->dtype.size, source->array.dtype.size};
    /* Where each element of the source is a whole small array, the bytes stay as they are. */
    struct pz_derivation derivation = {.array = *result, .compute = pz_derived_copy};
    unsigned rank = source->array.rank;

    if (result->rank == rank)
        return pz_elementwise_new(source, result->dtype, extract, &member, sizeof member, out, err);

    for (unsigned axis = rank; axis < result->rank; axis++) {
        member.bytes *= (uint32_t)result->shape[axis];
        derivation.chunk[axis] = result->shape[axis];
    }
    PZ_TRY(pz_elementwise_new(source, (struct pz_dtype){PZ_RECORD, member.bytes}, extract, &member,
                              sizeof member, &derivation.source, err));
    for (unsigned axis = 0; axis < rank; axis++)
        derivation.chunk[axis] =
            pz_min(derivation.source->chunking.shape[axis], result->shape[axis]);
    enum pz_status status = pz_derived_new(&derivation, out, err);
    PZ_DROP(derivation.source);
    return status;
}
