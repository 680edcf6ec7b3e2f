#include "tests/support/memory_volume.h"

#include <stdlib.h>

#include "tests/support/buffers.h"
#include "volume/read/reader.h"

struct memory {
    struct pz_array array;
    uint8_t values[];
};

static enum pz_status load(void *store, const struct pz_chunk_load *chunk, struct pz_error *err)
{
    const struct memory *memory = store;
    uint64_t offset;
    size_t length;
    (void)err;
    pz_stored_flat_range(&memory->array, chunk, &offset, &length);
    memcpy(chunk->out, memory->values + offset, length);
    return PZ_OK;
}

struct pz_volume *memory_volume_new(struct pz_cache *cache, const struct pz_array *array,
                                    const void *values, uint64_t chunk_bytes)
{
    static const struct pz_chunk_source_ops ops = {.load = load, .free = free};
    static uint64_t made;
    struct memory *memory = malloc(sizeof *memory + pz_array_bytes(array));
    CHECK(memory, "out of memory");
    memory->array = *array;
    memcpy(memory->values, values, pz_array_bytes(array));
    struct pz_stored_spec spec = {
        .array = *array, .origin.object = ++made, .label = "memory", .ops = &ops, .store = memory};
    pz_stored_flat_chunks(array, chunk_bytes, spec.chunk);
    struct pz_volume *volume = NULL;
    struct pz_error err;
    CHECK(pz_stored_new(cache, &spec, &volume, &err) == PZ_OK, "%s", err.text);
    return volume;
}

void memory_volume_read(struct pz_cache *cache, struct pz_volume *volume, uint64_t offset,
                        size_t length, void *out)
{
    struct pz_flat_read read = {.volume = volume, .offset = offset, .length = length, .out = out};
    struct pz_error err;
    CHECK(pz_volume_read(cache, &read, &err) == PZ_OK, "%s", err.text);
}
