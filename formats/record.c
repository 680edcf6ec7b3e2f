#include "formats/record.h"

enum {
    HAS_ATTRIBUTES = 1,
    HAS_ARRAY = 2,
    NO_RAW_FORM = 4,
    INDIRECT = 8,
    LOSSY = 16,
    PLACEHOLDER = 32,
    TEXT = 64,
    TABLE = 128
};

bool pz_record_accepts(struct pz_dtype dtype)
{
    uint32_t size = dtype.size;

    switch (dtype.kind) {
    case PZ_UINT:
    case PZ_INT:
        return size == 1 || size == 2 || size == 4 || size == 8;
    case PZ_FLOAT:
        return size == 2 || size == 4 || size == 8 || size == 16;
    case PZ_COMPLEX:
        return size == 8 || size == 16 || size == 32;
    case PZ_BOOL:
        return size == 1;
    default:
        return size > 0;
    }
}

void pz_record_put(struct pz_wire_writer *writer, const struct pz_record *record)
{
    pz_wire_put_text(writer, record->name);
    pz_wire_put(writer, record->kind);
    pz_wire_put(writer, record->object);
    pz_wire_put(writer, record->hard_links);
    pz_wire_put(writer, record->has_attributes * HAS_ATTRIBUTES | record->has_array * HAS_ARRAY |
                            record->no_raw_form * NO_RAW_FORM | record->indirect * INDIRECT |
                            record->lossy * LOSSY | record->is_placeholder * PLACEHOLDER |
                            record->is_text * TEXT | record->is_table * TABLE);
    pz_wire_put_text(writer, record->target_file);
    pz_wire_put_text(writer, record->target_path);
    if (record->has_array) {
        pz_wire_put(writer, record->array.dtype.kind);
        pz_wire_put(writer, record->array.dtype.size);
        pz_wire_put_shape(writer, record->array.rank, record->array.shape);
    }
    pz_wire_put(writer, record->type_signature);
    pz_wire_put(writer, record->fault);
    pz_wire_put_text(writer, record->reason);
    pz_wire_put_bytes(writer, record->storage.next, record->storage.left);
    pz_wire_put_text(writer, record->layout);
    pz_wire_put_text(writer, record->codec);
    pz_wire_put_shape(writer, record->chunk_rank, record->chunk);
    pz_wire_put(writer, record->stored_bytes);
    pz_wire_put(writer, record->unwritten_chunks);
    pz_wire_put_text(writer, record->details);
    pz_wire_put_text(writer, record->attributes);
    pz_wire_put_text(writer, record->value);
}

static void take_array(struct pz_wire_reader *reader, struct pz_array *array)
{
    struct pz_error ignored;

    array->dtype.kind = (enum pz_kind)pz_wire_take(reader, PZ_RECORD);
    array->dtype.size = (uint32_t)pz_wire_take(reader, PZ_ELEMENT_MAX);
    array->rank = pz_wire_take_shape(reader, array->shape);
    reader->bad |= !pz_record_accepts(array->dtype) || pz_array_check(array, &ignored) != PZ_OK;
}

void pz_record_take(struct pz_wire_reader *reader, struct pz_record *out)
{
    *out = (struct pz_record){.name = pz_wire_take_text(reader)};
    out->kind = (enum pz_record_kind)pz_wire_take(reader, PZ_RECORD_LINK);
    out->object = pz_wire_take(reader, UINT64_MAX);
    out->hard_links = (unsigned)pz_wire_take(reader, UINT32_MAX);

    uint64_t flags = pz_wire_take(reader, UINT64_MAX);
    out->has_attributes = flags & HAS_ATTRIBUTES;
    out->has_array = flags & HAS_ARRAY;
    out->no_raw_form = flags & NO_RAW_FORM;
    out->indirect = flags & INDIRECT;
    out->lossy = flags & LOSSY;
    out->is_placeholder = flags & PLACEHOLDER;
    out->is_text = flags & TEXT;
    out->is_table = flags & TABLE;
    out->target_file = pz_wire_take_text(reader);
    out->target_path = pz_wire_take_text(reader);
    if (out->has_array)
        take_array(reader, &out->array);
    out->type_signature = pz_wire_take(reader, UINT64_MAX);
    out->fault = (enum pz_status)pz_wire_take(reader, PZ_DENIED);
    out->reason = pz_wire_take_text(reader);
    out->storage = pz_wire_take_bytes(reader);
    out->layout = pz_wire_take_text(reader);
    out->codec = pz_wire_take_text(reader);
    out->chunk_rank = pz_wire_take_shape(reader, out->chunk);
    out->stored_bytes = pz_wire_take(reader, UINT64_MAX);
    out->unwritten_chunks = pz_wire_take(reader, UINT64_MAX);
    out->details = pz_wire_take_text(reader);
    out->attributes = pz_wire_take_text(reader);
    out->value = pz_wire_take_text(reader);
    reader->bad |= out->kind == PZ_RECORD_DATASET && !out->has_array && out->fault == PZ_OK;
}
