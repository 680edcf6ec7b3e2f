#include "formats/wire.h"

#include "base/grow.h"

enum { GROUP_BITS = 7, MORE = 1 << GROUP_BITS }; /* of LEB128 */

void pz_wire_put_raw(struct pz_wire_writer *writer, const void *bytes, size_t length)
{
    if (length == 0 || writer->status != PZ_OK)
        return;
    if (length > PZ_WIRE_MAX - writer->length) {
        writer->status = PZ_TOO_LARGE;
    } else if (!PZ_GROW(writer->bytes, writer->capacity, writer->length + length)) {
        writer->status = PZ_NO_MEMORY;
    } else {
        memcpy(writer->bytes + writer->length, bytes, length);
        writer->length += length;
    }
}

void pz_wire_put(struct pz_wire_writer *writer, uint64_t number)
{
    uint8_t bytes[64 / GROUP_BITS + 1];
    size_t length = 0;

    for (; number >= MORE; number >>= GROUP_BITS)
        bytes[length++] = (uint8_t)(number | MORE);
    bytes[length++] = (uint8_t)number;
    pz_wire_put_raw(writer, bytes, length);
}

void pz_wire_put_bytes(struct pz_wire_writer *writer, const void *bytes, size_t length)
{
    pz_wire_put(writer, length);
    pz_wire_put_raw(writer, bytes, length);
}

void pz_wire_put_text(struct pz_wire_writer *writer, const char *text)
{
    text = text ? text : "";
    pz_wire_put_raw(writer, text, strlen(text) + 1);
}

void pz_wire_put_shape(struct pz_wire_writer *writer, unsigned rank, const uint64_t *shape)
{
    pz_wire_put(writer, rank);
    for (unsigned axis = 0; axis < rank; axis++)
        pz_wire_put(writer, shape[axis]);
}

enum pz_status pz_wire_check(const struct pz_wire_writer *writer, struct pz_error *err)
{
    if (writer->status == PZ_TOO_LARGE)
        return pz_fail(err, PZ_TOO_LARGE, "its metadata is over the limit of %d MiB",
                       (int)(PZ_WIRE_MAX / PZ_MIB));
    return writer->status == PZ_OK ? PZ_OK : pz_fail_memory(err);
}

/* Zeros stand in for bytes that are not there. */
static const uint8_t *take_raw(struct pz_wire_reader *reader, size_t length)
{
    const uint8_t *bytes = reader->next;

    reader->bad |= length > reader->left;
    if (reader->bad || length == 0)
        return (const uint8_t *)"";
    reader->next += length;
    reader->left -= length;
    return bytes;
}

uint64_t pz_wire_take(struct pz_wire_reader *reader, uint64_t most)
{
    uint64_t number = 0;
    uint8_t byte = MORE;

    for (unsigned shift = 0; byte & MORE && shift < 64; shift += GROUP_BITS) {
        byte = *take_raw(reader, 1);
        number |= (uint64_t)(byte & (MORE - 1)) << shift;
    }
    reader->bad |= byte & MORE || number > most;
    return reader->bad ? 0 : number;
}

struct pz_wire_reader pz_wire_take_bytes(struct pz_wire_reader *reader)
{
    size_t length = pz_wire_take(reader, UINT64_MAX);
    const uint8_t *bytes = take_raw(reader, length);

    return (struct pz_wire_reader){bytes, reader->bad ? 0 : length, reader->bad};
}

const char *pz_wire_take_text(struct pz_wire_reader *reader)
{
    size_t length = reader->left ? strnlen((const char *)reader->next, reader->left) : 0;

    return (const char *)take_raw(reader, length + 1);
}

unsigned pz_wire_take_shape(struct pz_wire_reader *reader, uint64_t shape[PZ_RANK_MAX])
{
    unsigned rank = (unsigned)pz_wire_take(reader, PZ_RANK_MAX);

    for (unsigned axis = 0; axis < rank; axis++)
        shape[axis] = pz_wire_take(reader, UINT64_MAX);
    return rank;
}
