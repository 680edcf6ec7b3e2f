/* The tree of names, without FUSE, over sources that are a few lines of text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/counters.h"
#include "tests/doubles/text_format.h"

static struct pz_tree *tree;
static struct pz_error err;

static int set_up(void **state)
{
    (void)state;
    tree = text_tree_new(16 * PZ_MIB);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    text_tree_free(tree);
    return 0;
}

/* NULL if there is none. It follows symbolic links. */
static struct pz_node *walk(const char *path)
{
    struct pz_node *root = pz_tree_root(tree), *node = NULL;

    pz_tree_walk(tree, root, path, &node, &err);
    PZ_DROP(root);
    return node;
}

static void expect_absent(const char *path, const char *reason)
{
    assert_null(walk(path));
    assert_int_equal(err.status, PZ_NOT_FOUND);
    if (!strstr(err.text, reason))
        fail_msg("%s: %s", path, err.text);
}

/* `digits` has one for each byte. */
static void expect_bytes(const char *path, const char *digits)
{
    struct pz_node *node = walk(path);
    struct pz_handle *handle = NULL;
    uint8_t bytes[64] = {0};

    if (!node || pz_handle_open(tree, node, &handle, &err) != PZ_OK)
        fail_msg("%s: %s", path, err.text);
    assert_int_equal(pz_handle_size(handle), strlen(digits));
    assert_int_equal(pz_handle_read(handle, 0, strlen(digits), bytes, NULL, &err), PZ_OK);
    for (size_t i = 0; digits[i]; i++)
        bytes[i] += '0';
    assert_string_equal((char *)bytes, digits);
    pz_handle_close(handle);
    PZ_DROP(node);
}

/* Leaves out a dataset's files but its .raw, and checks that every name can be looked up. */
static void expect_names(const char *path, const char *expected)
{
    struct pz_node *node = walk(path);
    struct pz_directory *directory = NULL;
    char names[1024] = "", *end = names;

    assert_non_null(node);
    assert_int_equal(pz_directory_open(tree, node, &directory, &err), PZ_OK);
    for (uint64_t i = 0; i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);
        struct pz_node *child = NULL;
        if (pz_tree_lookup(tree, node, name.text, &child, &err) != PZ_OK || !child)
            fail_msg("%s: %s", name.text, err.text);
        else if (!strstr(name.text, ".u8") &&
                 (name.view == PZ_VIEW_RAW || name.view == PZ_VIEW_COUNT))
            end += sprintf(end, "%s%s%s%s", end > names ? " " : "", name.text,
                           child->kind == PZ_NODE_LINK ? ">" : "",
                           child->kind == PZ_NODE_LINK ? child->target : "");
        assert_true(child && child->kind == name.kind);
        PZ_DROP(child);
    }
    assert_string_equal(names, expected);
    pz_directory_close(directory);
    PZ_DROP(node);
}

static void a_name_is_found_without_a_listing(void **state)
{
    uint64_t listed = pz_counter_value(PZ_GROUPS_LISTED);

    (void)state;
    text_source_write("a", "g /g\nd /g/x 3\nd /g/y@1 2\nl /soft . g/x\n");
    expect_bytes("a/g/x.raw", "222");
    expect_bytes("a/g/x@1:.raw", "22");
    expect_bytes("a/g/y@1.raw", "33");
    expect_bytes("a/soft.raw", "222");
    expect_absent("a/g/z.raw", "nothing is named z.raw");
    assert_int_equal(pz_counter_value(PZ_GROUPS_LISTED), listed);
}

static void names_that_collide_give_way_alike_with_and_without_a_listing(void **state)
{
    static const char lines[] = "d /x 1\ng /x.raw\ng /x.raw~\nd /x.raw/in 1\nd /a\tb 1\n"
                                "d /a%09b 1\nd /n1 1 1\nd /n2 1 1\nd /n_stack 1\n";

    (void)state;
    text_source_write("listed", lines);
    expect_names("listed", "a%09b~.raw a%09b.raw n1.raw n2.raw n_stack.raw x.raw x.raw~~ x.raw~ "
                           "n_stack~.raw");
    static const char *const files[][2] = {{"x.raw", "1"},       {"x.raw~~/in.raw", "4"},
                                           {"a%09b~.raw", "5"},  {"a%09b.raw", "6"},
                                           {"n_stack.raw", "9"}, {"n_stack~.raw", "78"}};
    for (size_t i = 0; i < 2 * PZ_COUNT(files); i++) {
        char path[64];
        text_source_write("fresh", lines);
        sprintf(path, "%s/%s", i % 2 ? "listed" : "fresh", files[i / 2][0]);
        expect_bytes(path, files[i / 2][1]);
    }
}

static void only_images_and_parts_in_other_files_are_listed_as_stacks(void **state)
{
    (void)state;
    text_source_write("p", "d /data 2\n");
    text_source_write("a", "d /ch1 2\nd /ch2 2\nd /a2x1 2 1\nd /a2x2 2 2\nd /im1 1 2\nd /im2 1 2\n"
                           "l /far1 p /data\nl /far2 p /data\n");
    expect_names("a", "a2x1.raw a2x2.raw ch1.raw ch2.raw far1.raw>../p/data.raw "
                      "far2.raw>../p/data.raw im1.raw im2.raw im_stack.raw far_stack.raw");
    expect_bytes("a/ch_stack.raw", "1122");
    expect_absent("a/a2x_stack.raw", "nothing is named");
}

static void links_lead_on_or_say_why_not(void **state)
{
    (void)state;
    text_source_write("b", "g /g\nd /g/x 1\n");
    text_source_write("a", "g /g\nh /g/up /\nl /far b /g\nl /gone c /x\nl /loop . loop\n");
    expect_names("a", "far>../b/g g gone loop");
    expect_names("a/g", "up>..");
    expect_bytes("a/g/up/far/x.raw", "2");
    expect_absent("a/gone.raw", "a:/gone is a dangling link to c:/x");
    expect_absent("a/loop", "the links loop");
}

static void hard_links_share_an_identity(void **state)
{
    (void)state;
    text_source_write("a", "d /x 1\nd /other 1\nh /y /x\nh /z /x\n");
    struct pz_node *x = walk("a/x.raw"), *y = walk("a/y.raw"), *other = walk("a/other.raw");
    assert_true(x && y && other && x->identity == y->identity && x->identity != other->identity);
    assert_true(x && y && other && x->links == 3 && y->links == 3 && other->links == 1);
    PZ_DROP(x);
    PZ_DROP(y);
    PZ_DROP(other);
}

static void an_open_tells_of_a_newer_version(void **state)
{
    struct pz_node *newer = NULL;
    struct pz_handle *handle = NULL;

    (void)state;
    text_source_write("a", "d /x 1\n");
    struct pz_node *node = walk("a/x.raw");
    for (uint64_t size = 1; size <= 2; size++) {
        assert_int_equal(pz_handle_open_latest(tree, node, &handle, &newer, &err), PZ_OK);
        assert_int_equal(pz_handle_size(handle), size);
        assert_true(size == 1 ? !newer : newer && newer->size == size);
        pz_handle_close(handle);
        text_source_write("a", "d /x 2\n");
    }
    PZ_DROP(newer);
    PZ_DROP(node);
}

static void a_broken_source_shows_only_why(void **state)
{
    (void)state;
    text_source_write("a", "d /x 1\noops\n");
    expect_names("a", "ERROR.txt");
    expect_absent("a/x.raw", "line 2 has no path");
    text_source_write("a", "d /x 1\n");
    expect_names("a", "x.raw");
    expect_absent("a/ERROR.txt", "nothing is named");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_name_is_found_without_a_listing),
        TEST(names_that_collide_give_way_alike_with_and_without_a_listing),
        TEST(only_images_and_parts_in_other_files_are_listed_as_stacks),
        TEST(links_lead_on_or_say_why_not),
        TEST(hard_links_share_an_identity),
        TEST(an_open_tells_of_a_newer_version),
        TEST(a_broken_source_shows_only_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
