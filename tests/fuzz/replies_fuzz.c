/* A worker's reply: one byte for its kind, then the body. What passes must be safe to rely on. */
#include <stdlib.h>

#include "formats/hdf5/protocol/replies.h"
#include "tests/support/buffers.h"

static void check_members(const struct pz_reply *reply, struct pz_error *err)
{
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    if (pz_reply_check_members(reply, err) != PZ_OK)
        return;
    while (reader.left) {
        const char *name = pz_wire_take_text(&reader);
        pz_wire_take(&reader, UINT64_MAX);
        CHECK(*name && !strchr(name, '/') && !reader.bad, "an unsound member");
    }
}

static void rely_on(const struct pz_storage *storage)
{
    uint64_t bytes = pz_array_bytes(&storage->array), element = storage->element_bytes;
    CHECK(bytes % element == 0 && storage->chunk_bytes % element == 0, "part of an element");
    CHECK(!storage->swap_width || element % storage->swap_width == 0, "part of a word");
    CHECK(bytes > 0 || storage->kind == PZ_STORED_NOWHERE || storage->kind == PZ_STORED_VIRTUAL,
          "storage for nothing");
    if (storage->fill)
        guarded_free(guarded_copy(storage->fill, element));
    for (size_t i = 0; i < storage->filter_count; i++) {
        const struct pz_filter *filter = &storage->filters[i];
        guarded_free(guarded_copy(filter->values, filter->value_count * sizeof *filter->values));
    }
    uint64_t stored = 0;
    for (size_t i = 0; i < storage->part_count; i++)
        stored += storage->parts[i].bytes;
    CHECK(storage->kind != PZ_STORED_EXTERNAL ||
              stored == pz_mul_capped(bytes / element, storage->stored_element_bytes),
          "the external parts do not add up");
}

static void check_record(const struct pz_reply *reply, struct pz_error *err)
{
    struct pz_query query = {.members = &(struct pz_member){"d", 0}, .count = 1};
    struct pz_wire_reader reader = {reply->body, reply->length, false};
    struct pz_record record;
    struct pz_storage storage;
    if (pz_reply_check_records(reply, &query, err) != PZ_OK)
        return;
    pz_record_take(&reader, &record);
    CHECK(!reader.bad && reader.left == 0, "not one record");
    if (!record.has_array)
        return;
    CHECK(pz_array_check(&record.array, err) == PZ_OK, "%s", err->text);
    if (pz_storage_take(&record, &storage, err) == PZ_OK)
        rely_on(&storage);
    pz_storage_clear(&storage);
}

static void check_page(const struct pz_reply *reply, struct pz_error *err)
{
    enum { CHUNKS = 2 };
    struct pz_chunk_page *page = malloc(pz_chunk_page_bytes(CHUNKS));
    if (page && pz_reply_page(reply, CHUNKS, page, err) == PZ_OK)
        CHECK(strlen(page->problem) < sizeof page->problem &&
                  page->places[1].state <= PZ_CHUNK_LOST,
              "an unsound page");
    free(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const checks[])(const struct pz_reply *, struct pz_error *) = {
        [PZ_ASK_LIST] = check_members,
        [PZ_ASK_DESCRIBE] = check_record,
        [PZ_ASK_LOCATE] = check_page,
    };
    struct pz_error err;
    if (size > 0)
        checks[data[0] % PZ_COUNT(checks)](&(struct pz_reply){(uint8_t *)data + 1, size - 1}, &err);
    return 0;
}
