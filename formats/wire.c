#include "formats/wire.h"

#include <stdlib.h>

#include "formats/hdf5/protocol/protocol.h"

static bool make_room(struct pz_wire_writer *writer, size_t more)
{
    if (writer->status != PZ_OK)
        return false;
    if (more <= writer->capacity - writer->length)
        return true;
    if (more > PZ_HDF5_METADATA_MAX - writer->length) {
        writer->status = PZ_TOO_LARGE;
        return false;
    }
    size_t capacity = pz_min(2 * (writer->length + more) + PZ_KIB, PZ_HDF5_METADATA_MAX);
    uint8_t *bytes = realloc(writer->bytes, capacity);
    if (!bytes) {
        writer->status = PZ_NO_MEMORY;
        return false;
    }
    writer->bytes = bytes;
    writer->capacity = capacity;
    return true;
}

void pz_wire_put_raw(struct pz_wire_writer *writer, const void *bytes, size_t length)
{
    if (length == 0 || !make_room(writer, length))
        return;
    memcpy(writer->bytes + writer->length, bytes, length);
    writer->length += length;
}

void pz_wire_put(struct pz_wire_writer *writer, uint64_t number)
{
    pz_wire_put_raw(writer, &number, sizeof number);
}

void pz_wire_put_bytes(struct pz_wire_writer *writer, const void *bytes, size_t length)
{
    pz_wire_put(writer, length);
    pz_wire_put_raw(writer, bytes, length);
}

void pz_wire_put_text(struct pz_wire_writer *writer, const char *text)
{
    pz_wire_put_bytes(writer, text, strlen(text) + 1);
}

void pz_wire_put_array(struct pz_wire_writer *writer, const struct pz_array *array)
{
    pz_wire_put(writer, array->dtype.kind);
    pz_wire_put(writer, array->dtype.size);
    pz_wire_put(writer, array->rank);
    pz_wire_put_raw(writer, array->shape, array->rank * sizeof array->shape[0]);
}

enum pz_status pz_wire_check(const struct pz_wire_writer *writer, struct pz_error *err)
{
    if (writer->status == PZ_TOO_LARGE)
        return pz_fail(err, PZ_TOO_LARGE, "its metadata is over the limit of %d MiB",
                       (int)(PZ_HDF5_METADATA_MAX / PZ_MIB));
    return writer->status == PZ_OK ? PZ_OK : pz_fail_memory(err);
}

static const uint8_t *take_raw(struct pz_wire_reader *reader, size_t length)
{
    reader->bad |= length > reader->left;
    if (reader->bad)
        return NULL;
    const uint8_t *bytes = reader->next;
    reader->next += length;
    reader->left -= length;
    return bytes;
}

uint64_t pz_wire_take(struct pz_wire_reader *reader, uint64_t most)
{
    const uint8_t *bytes = take_raw(reader, sizeof(uint64_t));
    uint64_t number = bytes ? pz_load_le64(bytes) : 0;
    reader->bad |= number > most;
    return reader->bad ? 0 : number;
}

const uint8_t *pz_wire_take_bytes(struct pz_wire_reader *reader, size_t *length)
{
    size_t claimed = pz_wire_take(reader, UINT64_MAX);
    const uint8_t *bytes = take_raw(reader, claimed);
    *length = bytes ? claimed : 0;
    return bytes ? bytes : (const uint8_t *)"";
}

const char *pz_wire_take_text(struct pz_wire_reader *reader)
{
    size_t length;
    const char *text = (const char *)pz_wire_take_bytes(reader, &length);
    reader->bad |= strnlen(text, length) + 1 != length;
    return reader->bad ? "" : text;
}

bool pz_wire_accepts(struct pz_dtype dtype)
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

void pz_wire_take_array(struct pz_wire_reader *reader, struct pz_array *array)
{
    array->dtype.kind = (enum pz_kind)pz_wire_take(reader, PZ_RECORD);
    array->dtype.size = (uint32_t)pz_wire_take(reader, PZ_HDF5_ELEMENT_MAX);
    array->rank = (unsigned)pz_wire_take(reader, PZ_RANK_MAX);
    for (unsigned axis = 0; axis < array->rank; axis++)
        array->shape[axis] = pz_wire_take(reader, UINT64_MAX);
    struct pz_error ignored;
    reader->bad |= !pz_wire_accepts(array->dtype) || pz_array_check(array, &ignored) != PZ_OK;
}
