/* A whole `.pzc` file: described, opened and read at both ends, with a tiny cache. */
#include <stdlib.h>

#include "base/arith.h"
#include "formats/format.h"
#include "tests/support/buffers.h"
#include "tests/support/input_file.h"
#include "tests/support/shared_sched.h"
#include "volume/read/reader.h"

static struct pz_format_context sources;

static void read_ends(struct pz_volume *volume)
{
    static uint8_t out[10000];
    uint64_t bytes = pz_array_bytes(&volume->array);
    struct pz_flat_read read = {.volume = volume, .length = pz_min(bytes, sizeof out), .out = out};
    struct pz_error err;

    /* The end of a delta file costs all that comes before it. */
    read.offset = pz_min(bytes, PZ_MIB) - read.length;
    (void)pz_volume_read(sources.cache, &read, &err);
    read.offset = 0;
    (void)pz_volume_read(sources.cache, &read, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pz_opened opened = {0};
    struct pz_error err;

    if (!sources.cache)
        CHECK(pz_cache_new(128 * PZ_KIB, shared_sched(1), &sources.cache, &err) == PZ_OK, "%s",
              err.text);
    struct pz_file *file = input_file(data, size);
    struct pz_query query = {file, "/", &(struct pz_member){"data", 0}, 1, PZ_WANT_ALL};
    struct pz_answer answer = {0};
    enum pz_status described = pz_format_pzc.describe(&sources, &query, &answer, &err);

    if (pz_format_pzc.open(&sources, file, "/data", NULL, &opened, &err) == PZ_OK) {
        CHECK(described == PZ_OK, "it opens, but cannot be described");
        read_ends(opened.volume);
    }
    PZ_DROP(opened.volume);
    free(answer.body.bytes);
    PZ_DROP(file);
    return 0;
}
