#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/machine.h"
#include "cli/arguments/options.h"
#include "cli/arguments/parse.h"
#include "cli/arguments/paths.h"

static void apply(struct pz_options *options, const char *list)
{
    struct pz_error err;

    if (pz_options_apply(options, list, &err) != PZ_OK)
        fail_msg("%s: %s", list, err.text);
}

static void reads_sizes(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {
        {"4096", 4096},     {"100B", 100},          {"64kB", 65536},         {"512M", 536870912},
        {"2g", 2147483648}, {"1.5GiB", 1610612736}, {"1 TB", 1099511627776}, {".5mi", 524288},
    };
    static const char *const refused[] = {"",     "G",   "-1G", "1e3", "0x10",  "inf",
                                          "1,5G", "2GG", "2iB", ".",   "1.2.3", "9999999P"};
    struct pz_error err;
    uint64_t bytes;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(sizes); i++) {
        assert_int_equal(pz_parse_size(sizes[i].text, &bytes, &err), PZ_OK);
        assert_int_equal(bytes, sizes[i].bytes);
    }
    for (size_t i = 0; i < PZ_COUNT(refused); i++)
        assert_int_equal(pz_parse_size(refused[i], &bytes, &err), PZ_USAGE);
}

static void has_the_documented_defaults(void **state)
{
    struct pz_options options;

    (void)state;
    pz_options_init(&options, true);
    assert_int_equal(options.tree.sources.cache_bytes, pz_machine_memory() / 4);
    assert_int_equal(options.tree.sources.threads, pz_machine_processors());
    assert_int_equal(options.tree.sources.backend, PZ_BACKEND_CPU);
    assert_false(options.tree.sources.fill_missing);
    assert_int_equal(options.tree.listed_views, 0);
    assert_int_equal(options.mount.gid, getgid());
    assert_int_equal(options.mount.umask, 077);
    assert_false(options.mount.allow_other || options.mount.direct_io);
    pz_options_clear(&options);
}

static void sets_each_option(void **state)
{
    struct pz_options options;

    (void)state;
    pz_options_init(&options, false);
    apply(&options, "cache_size=1M,threads=9,backend=AUTO,missing=fill,views=tif+frames");
    apply(&options, "threads=3, gid=root,umask=027,,allow_other,direct_io,");
    assert_int_equal(options.tree.sources.cache_bytes, 1048576);
    assert_int_equal(options.tree.sources.threads, 3);
    assert_int_equal(options.tree.sources.backend, PZ_BACKEND_AUTO);
    assert_true(options.tree.sources.fill_missing);
    assert_int_equal(options.tree.listed_views, 1 << PZ_VIEW_TIF | 1 << PZ_VIEW_FRAMES);
    assert_int_equal(options.mount.gid, 0);
    assert_int_equal(options.mount.umask, 027);
    assert_true(options.mount.allow_other && options.mount.direct_io);
    assert_null(options.mount.fuse_options);
    pz_options_clear(&options);
}

static void collects_absolute_folders(void **state)
{
    char *here = get_current_dir_name();
    char *real = realpath(here, NULL);
    struct pz_options options;

    (void)state;
    pz_options_init(&options, false);
    apply(&options, "allow_path=tests/..,plugin_path=/,allow_path=/u\\sr/");
    assert_string_equal(options.tree.sources.allow_paths[0], real);
    assert_string_equal(options.tree.sources.allow_paths[1], "/usr");
    assert_null(options.tree.sources.allow_paths[2]);
    assert_string_equal(options.tree.sources.plugin_paths[0], "/");
    assert_null(options.tree.sources.plugin_paths[1]);
    pz_options_clear(&options);
    free(real);
    free(here);
}

static void passes_on_what_belongs_to_fuse(void **state)
{
    struct pz_options options;

    (void)state;
    pz_options_init(&options, true);
    apply(&options, "rw,nosuid,fsname=a\\,b,noauto,x-systemd.automount,io_uring,dev,suid");
    assert_string_equal(options.mount.fuse_options, "nosuid,fsname=a\\,b,io_uring");
    pz_options_clear(&options);
}

static void says_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"cachesize=1G", "did you mean cache_size?"},
        {"cache-size=1G", "did you mean cache_size?"},
        {"cache=1G", "did you mean cache_size?"},
        {"Threads=2", "did you mean threads?"},
        {"veiws=tif", "did you mean views?"},
        {"auto_umount", "did you mean auto_unmount?"},
        {"frobnicate", "unknown option \"frobnicate\""},
        {"threads", "threads needs a value, as in threads=4"},
        {"threads=0", "from 1 to 1024"},
        {"threads=-2", "from 1 to 1024"},
        {"cache_size=512", "give a unit"},
        {"cache_size=lots", "cache_size: \"lots\" is not a size"},
        {"backend=gpu", "expected auto, cpu or cuda, not \"gpu\""},
        {"views=tif+png", "not \"png\""},
        {"umask=088", "octal"},
        {"gid=no such group", "there is no group"},
        {"direct_io=1", "takes no value"},
        {"allow_path=Makefile", "is not a folder"},
        {"plugin_path=no/such", "No such file"},
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        struct pz_options options;
        struct pz_error err;

        pz_options_init(&options, false);
        assert_int_equal(pz_options_apply(&options, cases[i][0], &err), PZ_USAGE);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.text);
        pz_options_clear(&options);
    }
}

static void compares_whole_names(void **state)
{
    (void)state;
    assert_true(pz_path_holds("/", "/a"));
    assert_true(pz_path_holds("/a", "/a"));
    assert_true(pz_path_holds("/a", "/a/b"));
    assert_false(pz_path_holds("/a", "/ab"));
    assert_false(pz_path_holds("/a/b", "/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes),
        cmocka_unit_test(has_the_documented_defaults),
        cmocka_unit_test(sets_each_option),
        cmocka_unit_test(collects_absolute_folders),
        cmocka_unit_test(passes_on_what_belongs_to_fuse),
        cmocka_unit_test(says_what_is_wrong),
        cmocka_unit_test(compares_whole_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
