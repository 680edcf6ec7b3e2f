/*
 * The metadata of an array, and the file of a chunk or a shard that it describes. The input is:
 *
 *   1 byte   the kind: '0' for Zarr 3, '1' for Zarr 2 and '2' for N5
 *   the metadata, up to a zero byte
 *   the file, whose first and last chunks are loaded
 */
#include <stdlib.h>

#include "base/arith.h"
#include "formats/zarr/chunk.h"
#include "formats/zarr/describe.h"
#include "formats/zarr/shard.h"
#include "tests/support/buffers.h"
#include "tests/support/input_file.h"
#include "tests/support/shared_sched.h"

static struct pz_cache *cache;

/* NULL on failure. Whatever is left unwritten keeps the value `junk`. */
static uint8_t *load(const struct pz_zarr_array *array, struct pz_file *file,
                     struct pz_chunk_load *chunk, int junk)
{
    struct pz_error err;

    chunk->out = memset(guarded_new(chunk->bytes), junk, chunk->bytes);
    if (pz_zarr_chunk_load(array, file, chunk, &err) == PZ_OK)
        return chunk->out;
    guarded_free(chunk->out);
    return NULL;
}

static void load_ends(const struct pz_zarr_array *array, const uint8_t *data, size_t size)
{
    const struct pz_zarr_layout *layout = &array->layout;
    struct pz_chunk_load chunk = {.cache = cache, .bytes = array->array.dtype.size};
    struct pz_error err;
    size_t index_bytes;

    for (unsigned axis = 0; axis < array->array.rank; axis++)
        chunk.bytes *= pz_zarr_load_shape(layout)[axis];
    if (chunk.bytes > pz_cache_budget(cache) ||
        pz_zarr_index_bytes(layout, cache, &index_bytes, &err) != PZ_OK)
        return;

    struct pz_file *file = input_file(data, size);
    for (int end = 0; end < 2; end++) {
        uint8_t *first = load(array, file, &chunk, 0), *second = load(array, file, &chunk, 0xFF);
        CHECK(!first == !second && (!first || memcmp(first, second, chunk.bytes) == 0),
              "the bytes are not certain");
        guarded_free(first);
        guarded_free(second);
        for (unsigned axis = 0; axis < array->array.rank; axis++)
            chunk.corner[axis] = layout->file_shape[axis] - pz_zarr_load_shape(layout)[axis];
    }
    PZ_DROP(file);
}

/* Zarr 2 keeps its attributes in another file, and so is described as if it were Zarr 3. */
static void describe(enum pz_zarr_kind kind, json_t *metadata)
{
    struct pz_zarr_node node = {kind == PZ_N5 ? PZ_N5 : PZ_ZARR_3, true, NULL, metadata};
    struct pz_answer answer = {0};
    struct pz_record record = {.name = "data"};
    struct pz_error err;

    CHECK(pz_zarr_describe(NULL, &node, PZ_WANT_ALL, record, &answer, &err) == PZ_OK, "%s",
          err.text);
    struct pz_wire_reader reader = pz_wire_read(&answer.body);
    pz_record_take(&reader, &record);
    CHECK(!reader.bad, "the record makes no sense");
    free(answer.body.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pz_zarr_array array;
    struct pz_error err;
    json_t *metadata;

    if (!cache)
        CHECK(pz_cache_new(128 * PZ_KIB, shared_sched(1), &cache, &err) == PZ_OK, "%s", err.text);
    if (size == 0)
        return 0;
    enum pz_zarr_kind kind = data[0] % PZ_ZARR_KINDS;
    size_t length = strnlen((const char *)data + 1, size - 1), taken = pz_min(length + 2, size);
    if (pz_zarr_parse_json((const char *)data + 1, length, &metadata, &err) != PZ_OK)
        return 0;
    describe(kind, metadata);
    if (pz_zarr_array_parse(kind, metadata, &array, &err) == PZ_OK)
        load_ends(&array, data + taken, size - taken);
    pz_zarr_array_clear(&array);
    json_decref(metadata);
    return 0;
}
