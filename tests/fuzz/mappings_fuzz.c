/* A worker's mappings, laid out over sources in memory and then read. */
#include <stdlib.h>

#include "base/arith.h"
#include "catalog/virtual.h"
#include "catalog/virtual_sources.h"
#include "tests/support/buffers.h"
#include "tests/support/memory_volume.h"
#include "tests/support/shared_sched.h"

static const struct pz_array shapes[] = {{{PZ_UINT, 2}, 3, {4, 6, 8}},
                                         {{PZ_UINT, 2}, 2, {6, 8}},
                                         {{PZ_UINT, 2}, 1, {100}},
                                         {{PZ_UINT, 2}, 0, {0}}};
static struct pz_cache *cache;
static struct pz_volume *volumes[PZ_COUNT(shapes)];

/* These four stand in for virtual_sources.c. A name's first letter picks the source. */
enum pz_status pz_virtual_source_get(const struct pz_parts_job *job, const char *file_pattern,
                                     const char *path_pattern, uint64_t block,
                                     struct pz_virtual_source **out, struct pz_error *err)
{
    static struct pz_error absent = {PZ_NOT_FOUND, "absent"};
    static struct pz_virtual_source source;
    size_t index = (size_t)file_pattern[0] % (PZ_COUNT(shapes) + 1);
    (void)job, (void)path_pattern, (void)err;
    source = (struct pz_virtual_source){.absent = true, .error = &absent};
    if (index < PZ_COUNT(shapes) && block < 3)
        source = (struct pz_virtual_source){.array = shapes[index], .volume = volumes[index]};
    *out = &source;
    return PZ_OK;
}

enum pz_status pz_virtual_source_expect(const struct pz_parts_job *job, const char *file_pattern,
                                        const char *path_pattern, uint64_t block,
                                        struct pz_error *err)
{
    (void)job, (void)file_pattern, (void)path_pattern, (void)block, (void)err;
    return PZ_OK;
}

void pz_virtual_sources_clear(const struct pz_parts_job *job)
{
    (void)job;
}

enum pz_status pz_virtual_source_blame(const struct pz_virtual_source *source, struct pz_error *err)
{
    (void)source;
    return pz_error_status(err);
}

static void set_up(void)
{
    uint16_t ones[256];
    struct pz_error err;
    memset(ones, 1, sizeof ones);
    CHECK(pz_cache_new(16 * PZ_MIB, shared_sched(1), &cache, &err) == PZ_OK, "%s", err.text);
    for (size_t i = 0; i < PZ_COUNT(shapes); i++)
        volumes[i] = memory_volume_new(cache, &shapes[i], ones, 100);
}

/* Every byte must have been written, with a source's value or with the fill value. */
static void check_ends(struct pz_volume *volume)
{
    uint8_t buffer[1000];
    uint64_t bytes = pz_array_bytes(&volume->array), length = pz_min(bytes, sizeof buffer);
    for (int end = 0; end < 2 && length > 0; end++) {
        memset(buffer, 0xEE, length);
        memory_volume_read(cache, volume, end ? bytes - length : 0, length, buffer);
        for (size_t i = 0; i < length; i++)
            CHECK(buffer[i] <= 1, "byte %zu", i);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!cache)
        set_up();
    struct pz_catalog catalog = {.settings.fill_missing = true};
    struct pz_dataset whole = {.opened = {.virtual = {.rank = 3, .mappings = {data, size, false}},
                                          .array = {{PZ_UINT, 2}, 3, {8, 6, 8}}}};
    struct pz_error err;
    if (pz_virtual_open(&(struct pz_parts_job){.catalog = &catalog, .whole = &whole}, &err) ==
        PZ_OK)
        check_ends(whole.opened.volume);
    PZ_DROP(whole.opened.volume);
    json_decref(whole.opened.json_keys);
    return 0;
}
