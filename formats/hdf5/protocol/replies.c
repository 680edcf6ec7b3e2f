#include "formats/hdf5/protocol/replies.h"

#include <stdio.h>
#include <stdlib.h>

enum pz_status pz_reply_nonsense(struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED, "libhdf5 gave an answer that makes no sense");
}

static enum pz_status check_end(const struct pz_wire_reader *reader, struct pz_error *err)
{
    return reader->bad || reader->left > 0 ? pz_reply_nonsense(err) : PZ_OK;
}

enum pz_status pz_reply_check_members(const struct pz_reply *reply, struct pz_error *err)
{
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    for (size_t count = 0; count < PZ_HDF5_MEMBERS_MAX && reader.left && !reader.bad; count++) {
        const char *name = pz_wire_take_text(&reader);
        reader.bad |= !*name || strchr(name, '/');
        pz_wire_take(&reader, UINT64_MAX);
    }
    return check_end(&reader, err);
}

enum pz_status pz_reply_check_records(const struct pz_reply *reply, const struct pz_query *query,
                                      struct pz_error *err)
{
    struct pz_wire_reader reader = {reply->body, reply->length, reply->length == 0};
    for (size_t i = 0; i < query->count && reader.left && !reader.bad; i++) {
        struct pz_record record;
        pz_record_take(&reader, &record);
        reader.bad |= strcmp(record.name, query->members[i].name) != 0;
    }
    return check_end(&reader, err);
}

static void take_narrow(struct pz_wire_reader *reader, struct pz_storage *out)
{
    uint64_t width = out->element_bytes;
    bool is_word = width == out->stored_element_bytes && width <= 8 && !(width & (width - 1));
    uint64_t most_bits = is_word ? 8 * width : 0;
    out->narrow.bits = (unsigned)pz_wire_take(reader, most_bits);
    out->narrow.offset = (unsigned)pz_wire_take(reader, 64);
    out->narrow.is_signed = pz_wire_take(reader, true);
    out->narrow.big_endian = pz_wire_take(reader, true);
    reader->bad |= out->narrow.bits + out->narrow.offset > most_bits;
}

static void take_elements(struct pz_wire_reader *reader, struct pz_storage *out)
{
    out->space_rank = (unsigned)pz_wire_take(reader, out->array.rank);
    out->element_bytes = out->array.dtype.size;
    for (unsigned axis = out->space_rank; axis < out->array.rank; axis++)
        out->element_bytes = pz_mul_capped(out->element_bytes, out->array.shape[axis]);
    out->stored_element_bytes = pz_wire_take(reader, PZ_ELEMENT_MAX);
    out->converted = pz_wire_take(reader, true);
    unsigned width = out->swap_width = (unsigned)pz_wire_take(reader, out->converted ? 0 : 8);
    if (out->converted)
        take_narrow(reader, out);

    struct pz_wire_reader fill = pz_wire_take_bytes(reader);
    out->fill = fill.left ? fill.next : NULL;

    reader->bad |=
        out->element_bytes == 0 || out->element_bytes > PZ_ELEMENT_MAX ||
        out->stored_element_bytes == 0 || out->stored_element_bytes > 8 * out->element_bytes ||
        (!out->converted && out->stored_element_bytes != out->element_bytes) ||
        (width && (width == 1 || width & (width - 1) || out->array.dtype.size % width)) ||
        (fill.left && fill.left != out->element_bytes);
}

static enum pz_status take_chunking(struct pz_wire_reader *reader, struct pz_storage *out,
                                    struct pz_error *err)
{
    out->chunk_bytes = out->array.dtype.size;
    for (unsigned axis = 0; axis < out->array.rank; axis++) {
        out->chunk[axis] =
            axis < out->space_rank ? pz_wire_take(reader, UINT64_MAX) : out->array.shape[axis];
        out->chunk_bytes = pz_mul_capped(out->chunk_bytes, out->chunk[axis]);
    }
    size_t count = pz_wire_take(reader, PZ_PIPELINE_MAX);
    reader->bad |= out->chunk_bytes == 0 || out->chunk_bytes > PZ_HDF5_CHUNK_MAX;
    if (count == 0)
        return PZ_OK;

    /* The values follow the filters in one block, and cannot outgrow what is left to read. */
    out->filters = malloc(count * sizeof *out->filters + reader->left);
    if (!out->filters)
        return pz_fail_memory(err);
    uint32_t *values = (uint32_t *)(out->filters + count);
    for (; out->filter_count < count; out->filter_count++) {
        uint32_t id = (uint32_t)pz_wire_take(reader, UINT16_MAX);
        struct pz_wire_reader bytes = pz_wire_take_bytes(reader);
        size_t length = bytes.left / sizeof *values;
        reader->bad |= bytes.left % sizeof *values != 0;
        memcpy(values, bytes.next, bytes.left);
        out->filters[out->filter_count] = (struct pz_filter){id, length, values};
        values += length;
    }
    return PZ_OK;
}

static enum pz_status take_parts(struct pz_wire_reader *reader, struct pz_storage *out,
                                 struct pz_error *err)
{
    size_t count = pz_wire_take(reader, PZ_HDF5_EXTERNAL_FILES_MAX);
    out->parts = calloc(pz_max(count, 1), sizeof *out->parts);
    if (!out->parts)
        return pz_fail_memory(err);

    uint64_t elements = pz_array_bytes(&out->array) / out->element_bytes;
    uint64_t missing = pz_mul_capped(elements, out->stored_element_bytes);
    for (size_t i = 0; i < count; i++) {
        struct pz_external_part part = {.name = pz_wire_take_text(reader)};
        part.offset = pz_wire_take(reader, INT64_MAX);
        part.bytes = pz_min(pz_wire_take(reader, UINT64_MAX), pz_min(missing, INT64_MAX));
        missing -= part.bytes;
        if (part.bytes > 0)
            out->parts[out->part_count++] = part;
    }
    if (missing > 0 && !reader->bad)
        return pz_fail(err, PZ_DAMAGED, "its external storage is smaller than its shape");
    return PZ_OK;
}

enum pz_status pz_storage_take(const struct pz_record *record, struct pz_storage *out,
                               struct pz_error *err)
{
    struct pz_wire_reader reader = record->storage;
    *out = (struct pz_storage){.object = record->object, .array = record->array};
    out->kind = (enum pz_storage_kind)pz_wire_take(&reader, PZ_STORED_KINDS - 1);
    if (out->kind != PZ_STORED_VIRTUAL) {
        if (!(out->encoded = malloc(reader.left + 1)))
            return pz_fail_memory(err);
        reader.next = memcpy(out->encoded, reader.next, reader.left);
    }
    take_elements(&reader, out);
    if (reader.bad || (pz_array_bytes(&out->array) == 0 && out->kind != PZ_STORED_NOWHERE &&
                       out->kind != PZ_STORED_VIRTUAL))
        return pz_reply_nonsense(err);

    if (out->kind == PZ_STORED_VIRTUAL) {
        out->mappings = reader;
        return PZ_OK;
    }
    if (out->kind == PZ_STORED_CONTIGUOUS)
        out->address = pz_wire_take(&reader, INT64_MAX);
    else if (out->kind == PZ_STORED_CHUNKED)
        PZ_TRY(take_chunking(&reader, out, err));
    else if (out->kind == PZ_STORED_EXTERNAL)
        PZ_TRY(take_parts(&reader, out, err));
    return check_end(&reader, err);
}

void pz_storage_clear(struct pz_storage *storage)
{
    free(storage->encoded);
    free(storage->filters);
    free(storage->parts);
    *storage = (struct pz_storage){0};
}

enum pz_status pz_reply_page(const struct pz_reply *reply, size_t chunks, struct pz_chunk_page *out,
                             struct pz_error *err)
{
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    for (struct pz_chunk_place *place = out->places; place < out->places + chunks; place++) {
        place->state = (uint32_t)pz_wire_take(&reader, PZ_CHUNK_LOST);
        place->address = pz_wire_take(&reader, INT64_MAX);
        place->bytes = pz_wire_take(&reader, INT64_MAX);
        place->skipped = (uint32_t)pz_wire_take(&reader, UINT32_MAX);
    }
    snprintf(out->problem, sizeof out->problem, "%s", pz_wire_take_text(&reader));
    return check_end(&reader, err);
}
