/* The encoding of records, the metadata cache, and stacks over sources of a few lines of text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/counters.h"
#include "catalog/item.h"
#include "catalog/metadata_cache.h"
#include "store/paths.h"
#include "tests/doubles/text_format.h"

#define CACHE_BYTES (128 * PZ_MIB)

static struct pz_tree *tree;
static struct pz_catalog *catalog;
static struct pz_error err;

static int set_up(void **state)
{
    (void)state;
    tree = text_tree_new(CACHE_BYTES);
    catalog = pz_tree_catalog(tree);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    text_tree_free(tree);
    return 0;
}

static struct pz_file *file_named(const char *name)
{
    char *path = pz_path_join(pz_store_root(catalog->store), name);
    struct pz_file *file = NULL;

    assert_int_equal(pz_store_file(catalog->store, path, &file, &err), PZ_OK);
    free(path);
    return file;
}

static void numbers_are_leb128(void **state)
{
    static const uint8_t expected[] = {0,    0x7f, 0xe5, 0x8e, 0x26, 0xff, 0xff, 0xff,
                                       0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1};
    static const uint64_t numbers[] = {0, 127, 624485, UINT64_MAX};
    struct pz_wire_reader reader = {expected, sizeof expected, false};
    struct pz_wire_writer writer = {0};

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(numbers); i++) {
        pz_wire_put(&writer, numbers[i]);
        assert_true(pz_wire_take(&reader, numbers[i]) == numbers[i] && !reader.bad);
    }
    assert_int_equal(writer.length, sizeof expected);
    assert_memory_equal(writer.bytes, expected, sizeof expected);
    free(writer.bytes);
}

static void a_record_is_small_and_bad_when_cut_short(void **state)
{
    struct pz_record record = {.name = "img_000123",
                               .kind = PZ_RECORD_DATASET,
                               .object = 100000000,
                               .has_array = true,
                               .array = {{PZ_UINT, 2}, 2, {2048, 2560}}};
    struct pz_wire_writer writer = {0};

    (void)state;
    pz_record_put(&writer, &record);
    assert_in_range(writer.length, 1, 40);
    for (size_t length = 0; length <= writer.length; length++) {
        struct pz_wire_reader reader = {writer.bytes, length, false};
        pz_record_take(&reader, &record);
        assert_int_equal(reader.bad, length < writer.length);
    }
    assert_string_equal(record.name, "img_000123");
    assert_true(record.object == 100000000 && pz_array_bytes(&record.array) == 10 * PZ_MIB);
    free(writer.bytes);
}

struct thing {
    struct pz_ref ref;
    struct pz_dependencies dependencies;
};

/* What the next thing is to be, and what was seen in making the last. */
static struct {
    size_t bytes;
    const char *other_file;
    enum pz_status failure;
    unsigned made;
    bool had_outdated;
    struct pz_ref **hold; /* takes the reference, which is otherwise dropped */
} maker;

static void destroy_thing(struct pz_ref *ref)
{
    struct thing *thing = PZ_CONTAINER(ref, struct thing, ref);

    pz_dependencies_clear(&thing->dependencies);
    free(thing);
}

static enum pz_status make_thing(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                 struct pz_error *failure)
{
    (void)arg;
    maker.made++;
    maker.had_outdated = outdated;
    if (maker.failure)
        return pz_fail(failure, maker.failure, "no");
    struct thing *thing = calloc(1, sizeof *thing);
    if (!thing)
        return pz_fail_memory(failure);
    pz_ref_init(&thing->ref, destroy_thing);
    if (maker.other_file) {
        struct pz_file *other = file_named(maker.other_file);
        pz_dependencies_add(&thing->dependencies, other->path, &other->version);
        PZ_DROP(other);
    }
    *out = (struct pz_metadata){&thing->ref, &thing->dependencies, maker.bytes};
    return PZ_OK;
}

/* Whether the thing had to be made. */
static bool misses_kind(pz_metadata_maker *make, uint64_t variant)
{
    struct pz_file *file = file_named("a");
    struct pz_ref *ref = NULL;
    unsigned before = maker.made;

    assert_int_equal(pz_metadata_get(catalog->metadata,
                                     &(struct pz_metadata_key){make, file, "", variant}, NULL, &ref,
                                     &err),
                     maker.failure);
    if (maker.hold)
        *maker.hold = ref;
    else if (ref)
        pz_ref_drop(ref);
    PZ_DROP(file);
    return maker.made > before;
}

static bool misses(uint64_t variant)
{
    return misses_kind(make_thing, variant);
}

static enum pz_status make_other_thing(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                       struct pz_error *failure)
{
    return make_thing(arg, outdated, out, failure);
}

static void a_result_lasts_until_a_file_behind_it_changes(void **state)
{
    (void)state;
    text_source_write("a", "");
    text_source_write("b", "");
    maker.other_file = "b";
    assert_true(misses(0) && !maker.had_outdated && !misses(0));
    text_source_write("a", "g /new\n");
    assert_true(misses(0) && maker.had_outdated && !misses(0));
    text_source_write("b", "g /new\n");
    assert_true(misses(0) && maker.had_outdated && !misses(0));
    maker.other_file = NULL;

    maker.failure = PZ_IO;
    assert_true(misses(1) && misses(1));
    maker.failure = PZ_DAMAGED;
    assert_true(misses(1) && !misses(1));
    maker.failure = PZ_OK;
}

static void memory_is_bounded_and_charged_but_one_huge_thing_of_a_kind_stays(void **state)
{
    (void)state;
    text_source_write("a", "");
    maker.bytes = PZ_MIB;
    for (uint64_t i = 0; i < 100; i++)
        assert_true(misses(i));
    assert_in_range(pz_cache_bytes(catalog->cache), CACHE_BYTES / 4 - 2 * PZ_MIB, CACHE_BYTES / 4);
    assert_true(!misses(99) && misses(0));

    maker.bytes = PZ_GIB;
    for (uint64_t i = 0; i < 6; i++)
        assert_int_equal(misses_kind(i % 2 ? make_thing : make_other_thing, 100), i < 2);
    assert_int_equal(pz_cache_bytes(catalog->cache), CACHE_BYTES / 2);
    assert_true(misses(101) && misses(100) && !misses_kind(make_other_thing, 100));

    struct pz_ref *held = NULL;
    maker.hold = &held;
    assert_false(misses(100));
    maker.hold = NULL;
    assert_true(misses(101) && !misses(100) && !misses(101));
    pz_ref_drop(held);
    maker.bytes = 1;
    assert_true(misses(102) && !misses(101) && misses(100));
}

/* Of the one series in the root of "a": 0 without a stack, and -1 if it cannot be read. */
static int64_t stack_length(void)
{
    struct pz_file *file = file_named("a");
    struct pz_group group;
    struct pz_dataset *stack = NULL;
    int64_t length = 0;

    assert_int_equal(pz_group_open(catalog, file, "/", &group, &err), PZ_OK);
    assert_int_equal(pz_group_load(&group, &err), PZ_OK);
    if (group.listing->series.count > 0)
        assert_int_equal(pz_stack_open(&group, group.listing->series.items, &stack, &err), PZ_OK);
    if (stack && stack->opened.has_array)
        length = stack->error ? -1 : (int64_t)stack->opened.array.shape[0];
    PZ_DROP(stack);
    pz_group_close(&group);
    PZ_DROP(file);
    return length;
}

static void members_form_stacks_as_documented(void **state)
{
    static const struct {
        const char *lines;
        int64_t length;
    } cases[] = {
        {"d /d_01 5 2 2\nd /d_02 3 2 2\n", 8},
        {"d /f9 5 2\nd /f10 5 2\nd /f11 5 2\n", 3},
        {"d /rows0 5 2\nd /rows1 4 2\n", 9},
        {"d /d_01 5 2 2\nd /d_02 5 2 2\nd /d_04 5 2 2\n", -1},
        {"d /run_2019 5\nd /run_2021 5\n", 0},
        {"d /s_000 5\nd /s_100 5\n", 0},
        {"d /t1 5\nd /t01 5\n", 0},
        {"d /d1 5 2 2\nd /d2 5 2 3\n", 0},
        {"d /d1\nd /d2\n", 0},
        {"d /d_01 5 2 2\n", 0},
        {"l /d_01 p /data\n", 5},
        {"l /d1 p /data\nd /d2 1 2 2\nl /d3 gone /data\n", 6},
        {"l /d1 gone /data\nl /d2 p /data\n", -1},
        {"l /d1 p /data\nl /d2 p /\n", 0},
    };

    (void)state;
    text_source_write("p", "d /data 5 2 2\n");
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        text_source_write("a", cases[i].lines);
        if (stack_length() != cases[i].length)
            fail_msg("%s", cases[i].lines);
    }
}

static void a_stack_opens_only_the_parts_that_are_new(void **state)
{
    (void)state;
    text_source_write("p", "d /data 1\n");
    text_source_write("q", "d /data 2\n");
    text_source_write("a", "l /d1 p /data\nl /d2 q /data\nl /d3 r /data\n");
    assert_int_equal(stack_length(), 3);

    uint64_t opened = pz_counter_value(PZ_DATASETS_OPENED);
    text_source_write("r", "d /data 4\n");
    assert_int_equal(stack_length(), 7);
    text_source_write("p", "d /data 10\n");
    assert_int_equal(stack_length(), 16);
    text_source_write("a", "l /d1 p /data\nl /d2 q /data\nl /d3 r /data\nl /d4 p /data\n");
    assert_int_equal(stack_length(), 26);
    assert_int_equal(unlink("r"), 0);
    assert_int_equal(stack_length(), -1);
    assert_int_equal(pz_counter_value(PZ_DATASETS_OPENED), opened + 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_leb128),
        cmocka_unit_test(a_record_is_small_and_bad_when_cut_short),
        TEST(a_result_lasts_until_a_file_behind_it_changes),
        TEST(memory_is_bounded_and_charged_but_one_huge_thing_of_a_kind_stays),
        TEST(members_form_stacks_as_documented),
        TEST(a_stack_opens_only_the_parts_that_are_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
