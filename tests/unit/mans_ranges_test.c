/* Upstream's MANS files as volumes: whole against their hashes, then in random ranges. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "formats/format.h"
#include "store/file.h"
#include "tests/support/buffers.h"
#include "tests/support/memory_volume.h"
#include "tests/support/shared_sched.h"

static struct rng rng = {11};

static void expect_hash(const uint8_t *bytes, size_t length, const char *hash)
{
    char command[128];
    snprintf(command, sizeof command, "sha256sum | grep -q ^%.64s", hash);
    FILE *pipe = popen(command, "w"); /* NOLINT(cert-env33-c): the hash is from our own table */
    assert_non_null(pipe);
    assert_int_equal(fwrite(bytes, 1, length, pipe), length);
    assert_int_equal(pclose(pipe), 0);
}

static void check_file(const char *path, const char *hash, uint64_t budget)
{
    struct pz_format_context sources = {0};
    struct pz_opened opened = {0};
    struct pz_error err;
    struct stat st;
    assert_int_equal(stat(path, &st), 0);
    struct pz_version version = pz_version_of(&st);
    struct pz_file *file = pz_file_new(path, path, path, &version);
    if (pz_cache_new(budget, shared_sched(2), &sources.cache, &err) != PZ_OK ||
        pz_format_pzc.open(&sources, file, "/data", NULL, &opened, &err) != PZ_OK)
        fail_msg("%s: %s", path, err.text);

    static uint8_t whole[1 << 18], part[sizeof whole];
    size_t bytes = pz_array_bytes(&opened.array);
    assert_in_range(bytes, 1, sizeof whole);
    memory_volume_read(sources.cache, opened.volume, 0, bytes, whole);
    expect_hash(whole, bytes, hash);
    for (int i = 0; i < 12; i++) {
        size_t offset = rng_below(&rng, bytes);
        size_t length = 1 + rng_below(&rng, pz_min(bytes - offset, 9000));
        memory_volume_read(sources.cache, opened.volume, offset, length, part);
        if (memcmp(part, whole + offset, length) != 0)
            fail_msg("%s: wrong bytes in %zu from %zu", path, length, offset);
    }
    PZ_DROP(opened.volume);
    PZ_DROP(file);
    pz_cache_free(sources.cache);
}

static void check_table(uint64_t budget)
{
    FILE *table = fopen("tests/data/mans/expected.tsv", "r");
    assert_non_null(table);
    size_t checked = 0;
    for (char line[1024]; fgets(line, sizeof line, table);) {
        char name[100], hash[65], path[128];
        if (sscanf(line, "%99s - %*s %*s %*s %64[0-9a-f]", name, hash) != 2)
            continue;
        snprintf(path, sizeof path, "tests/data/mans/%s", name);
        check_file(path, hash, budget);
        checked++;
    }
    fclose(table);
    assert_int_equal(checked, 30);
}

static void reads_the_vectors_in_one_piece(void **state)
{
    (void)state;
    check_table(64 * PZ_MIB);
}

/* Pieces of 4 KiB cut through tiles, and most bands keep only some of their layers. */
static void reads_the_vectors_with_next_to_no_cache(void **state)
{
    (void)state;
    check_table(16 * PZ_KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_vectors_in_one_piece),
        cmocka_unit_test(reads_the_vectors_with_next_to_no_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
