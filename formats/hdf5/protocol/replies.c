#include "formats/hdf5/protocol/replies.h"

#include <stdlib.h>

#include "formats/wire.h"

enum pz_status pz_reply_nonsense(struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED, "libhdf5 gave an answer that makes no sense");
}

enum pz_status pz_reply_failure(uint64_t status, const char *text, size_t length,
                                struct pz_error *err)
{
    if (status == PZ_OK || status > PZ_NO_MEMORY)
        return pz_reply_nonsense(err);
    return pz_fail(err, (enum pz_status)status, "%.*s", (int)pz_min(length, sizeof err->text),
                   text);
}

/* False when out of memory. */
static bool take_member(struct pz_wire_reader *reader, struct pz_member *member)
{
    const char *name = pz_wire_take_text(reader);
    reader->bad |= !*name || strchr(name, '/');
    member->kind = (enum pz_member_kind)pz_wire_take(reader, PZ_MEMBER_LINK);
    member->name = strdup(name);
    if (!member->name)
        return false;

    if (member->kind == PZ_MEMBER_LINK) {
        const char *file = pz_wire_take_text(reader);
        member->target_path = strdup(pz_wire_take_text(reader));
        member->target_file = *file ? strdup(file) : NULL;
        return member->target_path && (member->target_file || !*file);
    }
    member->object = pz_wire_take(reader, UINT64_MAX);
    member->has_array = member->kind == PZ_MEMBER_DATASET && pz_wire_take(reader, true);
    if (!member->has_array)
        return true;

    struct pz_array array;
    member->indirect = pz_wire_take(reader, true);
    pz_wire_take_array(reader, &array);
    member->dtype = array.dtype;
    member->rank = array.rank;
    member->shape = malloc(pz_max(array.rank, 1) * sizeof *member->shape);
    if (member->shape)
        memcpy(member->shape, array.shape, array.rank * sizeof *member->shape);
    return member->shape != NULL;
}

enum pz_status pz_reply_members(const struct pz_reply *reply, struct pz_members *out,
                                struct pz_error *err)
{
    enum { SMALLEST_MEMBER = 3 * sizeof(uint64_t) };
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    size_t count =
        pz_wire_take(&reader, pz_min(PZ_HDF5_MEMBERS_MAX, reader.left / SMALLEST_MEMBER));
    *out = (struct pz_members){.object = pz_wire_take(&reader, UINT64_MAX)};
    out->items = calloc(pz_max(count, 1), sizeof *out->items);
    if (!out->items)
        return pz_fail_memory(err);

    bool fits = true;
    while (fits && !reader.bad && out->count < count)
        fits = take_member(&reader, &out->items[out->count++]);
    if (fits && !reader.bad && reader.left == 0)
        return PZ_OK;
    pz_members_clear(out);
    return fits ? pz_reply_nonsense(err) : pz_fail_memory(err);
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
    out->stored_element_bytes = pz_wire_take(reader, PZ_HDF5_ELEMENT_MAX);
    out->converted = pz_wire_take(reader, true);
    unsigned width = out->swap_width = (unsigned)pz_wire_take(reader, out->converted ? 0 : 8);
    if (out->converted)
        take_narrow(reader, out);

    size_t fill_bytes;
    const uint8_t *fill = pz_wire_take_bytes(reader, &fill_bytes);
    out->fill = fill_bytes ? fill : NULL;

    reader->bad |=
        out->element_bytes == 0 || out->element_bytes > PZ_HDF5_ELEMENT_MAX ||
        out->stored_element_bytes == 0 || out->stored_element_bytes > 8 * out->element_bytes ||
        (!out->converted && out->stored_element_bytes != out->element_bytes) ||
        (width && (width == 1 || width & (width - 1) || out->array.dtype.size % width)) ||
        (fill_bytes && fill_bytes != out->element_bytes);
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
        size_t length;
        const uint8_t *bytes = pz_wire_take_bytes(reader, &length);
        reader->bad |= length % sizeof *values != 0;
        memcpy(values, bytes, length);
        out->filters[out->filter_count] = (struct pz_filter){id, length / sizeof *values, values};
        values += length / sizeof *values;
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

static enum pz_status take_json(struct pz_wire_reader *reader, json_t **out, struct pz_error *err)
{
    size_t length;
    const uint8_t *text = pz_wire_take_bytes(reader, &length);
    json_error_t problem;
    *out = json_loadb((const char *)text, length, JSON_ALLOW_NUL, &problem);
    if (*out)
        return PZ_OK;
    return json_error_code(&problem) == json_error_out_of_memory ? pz_fail_memory(err)
                                                                 : pz_reply_nonsense(err);
}

enum pz_status pz_reply_storage(const struct pz_reply *reply, struct pz_storage *out,
                                struct pz_error *err)
{
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    *out = (struct pz_storage){.object = pz_wire_take(&reader, UINT64_MAX)};
    out->type_print = pz_wire_take(&reader, UINT64_MAX);
    out->open_ended = pz_wire_take(&reader, true);
    pz_wire_take_array(&reader, &out->array);
    out->kind = (enum pz_storage_kind)pz_wire_take(&reader, PZ_STORED_KINDS - 1);
    if (out->kind == PZ_STORED_REFUSED) {
        out->refusal = (enum pz_status)pz_wire_take(&reader, PZ_NO_MEMORY);
        out->reason = pz_wire_take_text(&reader);
    } else {
        take_elements(&reader, out);
        reader.bad =
            reader.bad || (pz_array_bytes(&out->array) == 0 && out->kind != PZ_STORED_NOWHERE &&
                           out->kind != PZ_STORED_VIRTUAL);
    }
    if (reader.bad)
        return pz_reply_nonsense(err);

    if (out->kind == PZ_STORED_CONTIGUOUS) {
        out->address = pz_wire_take(&reader, INT64_MAX);
    } else if (out->kind == PZ_STORED_CHUNKED) {
        PZ_TRY(take_chunking(&reader, out, err));
    } else if (out->kind == PZ_STORED_EXTERNAL) {
        PZ_TRY(take_parts(&reader, out, err));
    } else if (out->kind == PZ_STORED_VIRTUAL) {
        PZ_TRY(take_json(&reader, &out->mappings, err));
    }
    return reader.bad || reader.left > 0 ? pz_reply_nonsense(err) : PZ_OK;
}

void pz_storage_clear(struct pz_storage *storage)
{
    free(storage->filters);
    free(storage->parts);
    json_decref(storage->mappings);
    *storage = (struct pz_storage){0};
}

static bool is_description(const json_t *description)
{
    const json_t *filters = json_object_get(description, "filters");
    for (size_t i = 0; i < json_array_size(filters); i++) {
        if (!json_is_string(json_object_get(json_array_get(filters, i), "name")))
            return false;
    }
    return json_is_array(filters) && json_is_string(json_object_get(description, "layout")) &&
           json_is_boolean(json_object_get(description, "lossy")) &&
           json_object_get(description, "chunks") && json_object_get(description, "stored_bytes");
}

enum pz_status pz_reply_description(const struct pz_reply *reply, json_t *json,
                                    struct pz_error *err)
{
    json_t *description;
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    PZ_TRY(take_json(&reader, &description, err));
    enum pz_status status = PZ_OK;
    if (!is_description(description))
        status = pz_reply_nonsense(err);
    else if (json_object_update_missing(json, description) != 0)
        status = pz_fail_memory(err);
    json_decref(description);
    return status;
}

enum pz_status pz_reply_page(const struct pz_reply *reply, size_t chunks, struct pz_chunk_page *out,
                             struct pz_error *err)
{
    if (reply->length != pz_chunk_page_bytes(chunks))
        return pz_reply_nonsense(err);
    memcpy(out, reply->body, reply->length);
    out->problem[sizeof out->problem - 1] = '\0';
    for (size_t i = 0; i < chunks; i++) {
        const struct pz_chunk_place *place = &out->places[i];
        if (place->state > PZ_CHUNK_LOST || place->address > INT64_MAX || place->bytes > INT64_MAX)
            return pz_reply_nonsense(err);
    }
    return PZ_OK;
}
