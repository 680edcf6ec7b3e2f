/*
 * libhdf5 decodes all the attributes in an object's header before it shows any, so one that is too
 * new hides the rest. Then the header is walked here, and each attribute is shown to libhdf5 alone,
 * in a header made for it. The layouts are in the HDF5 File Format Specification, "Object Headers".
 */
#include "formats/hdf5/worker/attributes.h"

#include "base/arith.h"
#include "base/grow.h"
#include "base/range.h"
#include "formats/hdf5/worker/driver.h"

enum { DATATYPE_MESSAGE = 0x03, ATTRIBUTE_MESSAGE = 0x0C, CONTINUATION_MESSAGE = 0x10 };
enum { SHARED_FLAG = 0x02 }; /* of a message: it only points to the real one */
enum { V1_PREFIX = 16, V1_MESSAGE_HEAD = 8, V2_SIGNATURE = 4, V2_CHECKSUM = 4 };
enum { BLOCKS_MAX = 65536 }; /* ends a cycle of continuations */

struct header {
    hid_t object;
    const struct pz_attribute_visitor *visitor;
    bool is_v1, has_attributes;
    size_t message_head;     /* the bytes before each message's body */
    struct pz_range *blocks; /* where the messages lie in the file */
    size_t block_count, block_capacity;
};

static bool add_block(struct header *header, uint64_t start, uint64_t bytes)
{
    if (header->block_count == BLOCKS_MAX || start > INT64_MAX || bytes > UINT32_MAX ||
        !PZ_GROW(header->blocks, header->block_capacity, header->block_count + 1))
        return false;
    header->blocks[header->block_count++] = (struct pz_range){start, start + bytes};
    return true;
}

static bool read_prefix(struct header *header)
{
    enum { SIZE_FIELD = 0x03, HAS_ORDER = 0x04, HAS_LIMITS = 0x10, HAS_TIMES = 0x20 };
    PZ_H5_SCOPED hid_t file = H5Iget_file_id(header->object);
    PZ_H5_SCOPED hid_t creation = H5Fget_create_plist(file);
    size_t address_bytes, length_bytes;
    pz_h5_header info;
    uint64_t bytes = 0;
    uint8_t prefix[34]; /* the longest there is */

    if (H5Pget_sizes(creation, &address_bytes, &length_bytes) < 0 || address_bytes != 8 ||
        length_bytes != 8 || pz_h5_get_header(header->object, &info, H5O_INFO_BASIC) < 0)
        return false;
    uint64_t address = pz_h5_header_address(&info);
    if (!pz_driver_read(header->object, address, prefix, sizeof prefix))
        return false;
    header->is_v1 = prefix[0] == 1;
    header->message_head = V1_MESSAGE_HEAD;
    if (header->is_v1)
        return add_block(header, address + V1_PREFIX, pz_load_le32(prefix + 8));

    unsigned flags = prefix[5], width = 1U << (flags & SIZE_FIELD);
    size_t size_at = 6 + (flags & HAS_TIMES ? 16 : 0) + (flags & HAS_LIMITS ? 4 : 0);
    memcpy(&bytes, prefix + size_at, width);
    header->message_head = flags & HAS_ORDER ? 6 : 4;
    return add_block(header, address + size_at + width, bytes);
}

static const char *name_in(const uint8_t *message, size_t bytes, unsigned flags)
{
    size_t at = bytes > 0 && message[0] >= 3 ? 9 : 8; /* version 3 adds the name's encoding */
    return !(flags & SHARED_FLAG) && bytes > at && memchr(message + at, 0, bytes - at)
               ? (const char *)message + at
               : NULL;
}

/* The new header is that of a named datatype, and of version 1, which needs no checksum. */
static herr_t visit_alone(const struct header *header, const uint8_t *message, size_t bytes,
                          unsigned flags)
{
    /* clang-format off */
    static const uint8_t start[] = {
        1, 0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,    /* two messages; the size comes below */
        DATATYPE_MESSAGE, 0, 16, 0, 0, 0, 0, 0,
        0x10, 0, 0, 0, 1, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, /* uint8 */
    };
    /* clang-format on */
    static uint8_t image[sizeof start + V1_MESSAGE_HEAD + UINT16_MAX + 1];
    const struct pz_attribute_visitor *visitor = header->visitor;
    size_t padded = pz_round_up(bytes, 8), length = sizeof start + V1_MESSAGE_HEAD + padded;

    memcpy(image, start, sizeof start);
    pz_store_le32(image + 8, (uint32_t)(length - V1_PREFIX));
    pz_store_le32(image + sizeof start, ATTRIBUTE_MESSAGE | (uint32_t)padded << 16);
    pz_store_le32(image + sizeof start + 4, flags & SHARED_FLAG);
    memcpy(image + sizeof start + V1_MESSAGE_HEAD, message, bytes);

    PZ_H5_SCOPED hid_t holder = pz_driver_open_header(header->object, image, length);
    herr_t result = holder < 0 ? -1
                               : H5Aiterate2(holder, H5_INDEX_NAME, H5_ITER_NATIVE, NULL,
                                             visitor->readable, visitor->arg);
    return result < 0 ? visitor->unreadable(name_in(message, bytes, flags), visitor->arg) : result;
}

static herr_t visit_block(struct header *header, struct pz_range block)
{
    size_t length = pz_range_length(block), type_bytes = header->is_v1 ? 2 : 1;
    uint8_t *messages = malloc(pz_max(length, 1));
    herr_t result =
        messages && pz_driver_read(header->object, block.start, messages, length) ? 0 : -1;

    for (size_t at = 0; result == 0 && length - at >= header->message_head;) {
        const uint8_t *head = messages + at, *body = head + header->message_head;
        size_t bytes = head[type_bytes] | (size_t)head[type_bytes + 1] << 8;
        size_t before = header->is_v1 ? 0 : V2_SIGNATURE, after = header->is_v1 ? 0 : V2_CHECKSUM;

        at += header->message_head + bytes;
        bool sound = at <= length;
        if (sound && head[0] == CONTINUATION_MESSAGE)
            sound = bytes >= 16 && add_block(header, pz_load_le64(body) + before,
                                             pz_load_le64(body + 8) - before - after);
        if (!sound) {
            result = -1;
        } else if (head[0] == ATTRIBUTE_MESSAGE) {
            header->has_attributes = true;
            result = visit_alone(header, body, bytes, head[type_bytes + 2]);
        }
    }
    free(messages);
    return result;
}

struct counted {
    const struct pz_attribute_visitor *visitor;
    hsize_t next;
};

static herr_t count_and_visit(hid_t object, const char *name, const H5A_info_t *info, void *arg)
{
    struct counted *counted = arg;
    counted->next++;
    return counted->visitor->readable(object, name, info, counted->visitor->arg);
}

/* Numerous attributes lie in a heap instead. In its own order, libhdf5 can step over one. */
static herr_t visit_heap(hid_t object, const struct pz_attribute_visitor *visitor)
{
    struct counted counted = {visitor, 0};
    hsize_t count = pz_h5_attribute_count(object);
    herr_t result;
    do {
        hsize_t first = counted.next;
        result =
            H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, &first, count_and_visit, &counted);
        if (result < 0)
            result = visitor->unreadable(NULL, visitor->arg);
    } while (result == 0 && ++counted.next < count);
    return result;
}

herr_t pz_attributes_visit(hid_t object, const struct pz_attribute_visitor *visitor)
{
    herr_t result =
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL, visitor->readable, visitor->arg);
    if (result >= 0)
        return result;

    struct header header = {.object = object, .visitor = visitor};
    result = read_prefix(&header) ? 0 : -1;
    for (size_t i = 0; result == 0 && i < header.block_count; i++)
        result = visit_block(&header, header.blocks[i]);
    free(header.blocks);
    if (!header.has_attributes)
        return visit_heap(object, visitor);
    return result < 0 ? visitor->unreadable(NULL, visitor->arg) : result;
}
