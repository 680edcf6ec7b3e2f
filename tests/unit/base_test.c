/* Paths, text, errors and limits, against the C library and against literal values. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "store/paths.h"
#include "tests/support/buffers.h"

static void paths_resolve_as_realpath_does(void **state)
{
    static const char *const names[] = {"a",  "b",    "..",   ".", "up",
                                        "in", "loop", "file", "",  "gone"};
    char root[] = "/tmp/pzfs-paths-XXXXXX", path[PATH_MAX], ours[PATH_MAX], theirs[PATH_MAX];
    char *before = getcwd(NULL, 0);
    struct rng rng = {3};
    struct stat st;

    (void)state;
    assert_true(mkdtemp(root) && chdir(root) == 0 && mkdir("a", 0700) == 0 &&
                mkdir("a/b", 0700) == 0);
    snprintf(path, sizeof path, "%s/a/b", root);
    assert_true(symlink("..", "a/up") == 0 && symlink(path, "in") == 0 &&
                symlink("loop", "loop") == 0);
    assert_int_equal(fclose(fopen("file", "w")), 0);

    for (int turn = 0; turn < 5000; turn++) {
        char *end = stpcpy(path, root);
        for (uint64_t parts = rng_below(&rng, 6); parts > 0; parts--)
            end += sprintf(end, "/%s", names[rng_below(&rng, PZ_COUNT(names))]);
        int error = realpath(path, theirs) ? 0 : errno;
        assert_int_equal(pz_path_resolve(path, NULL, ours, &st), error);
        if (!error)
            assert_string_equal(ours, theirs);
    }

    assert_non_null(realpath("a", theirs));
    snprintf(path, sizeof path, "%s/in", root);
    assert_int_equal(pz_path_resolve(path, theirs, ours, &st), ENOENT);

    static const char *const made[] = {"a/up", "a/b", "a", "in", "loop", "file"};
    for (size_t i = 0; i < PZ_COUNT(made); i++)
        assert_int_equal(remove(made[i]), 0);
    assert_true(chdir(before) == 0 && rmdir(root) == 0);
    free(before);
}

static void paths_are_tidied_and_compared_by_component(void **state)
{
    char path[] = "//a/./b/../../../c//d/.";

    (void)state;
    pz_path_tidy(path);
    assert_string_equal(path, "/c/d");
    assert_string_equal(pz_path_below("/c", "/c/d"), "d");
    assert_string_equal(pz_path_below("/", "/c"), "c");
    assert_string_equal(pz_path_below("/c", "/c"), "");
    assert_null(pz_path_below("/c", "/cd"));
}

static void any_bytes_become_text(void **state)
{
    char *line = pz_text_line("µ\n\xff\xc2\x9b\xed\xa0\x80");
    json_t *string = pz_text_json("a\0\xe9µ\xf4\x90\x80\x80", 6);

    (void)state;
    assert_string_equal(line, "µ\\x0a\\xff\\xc2\\x9b\\xed\\xa0\\x80");
    assert_int_equal(json_string_length(string), 10);
    assert_memory_equal(json_string_value(string), "a\0\xef\xbf\xbdµ\xef\xbf\xbd", 10);
    free(line);
    json_decref(string);
}

static void a_full_message_keeps_its_file_and_its_cause(void **state)
{
    struct pz_error err;

    (void)state;
    assert_int_equal(pz_fail_errno(&err, EACCES, "cannot open"), PZ_DENIED);
    for (int depth = 0; depth < 100; depth++)
        pz_error_prefix(&err, "source number %d", depth);
    assert_memory_equal(err.text, "source number 99: ...", 21);
    assert_non_null(strstr(err.text, "source number 0: cannot open: Permission denied"));
}

static void a_slurm_task_gets_its_share_of_the_memory(void **state)
{
    static const char *const names[] = {"SLURM_MEM_PER_NODE",        "SLURM_MEM_PER_CPU",
                                        "SLURM_CPUS_ON_NODE",        "SLURM_TASKS_PER_NODE",
                                        "SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID"};
    static const struct {
        const char *values[PZ_COUNT(names)];
        uint64_t mib;
    } jobs[] = {
        {{"240"}, 240},
        {{"240", NULL, "8", "4"}, 60},
        {{"240", NULL, "8", "4", "1"}, 240},
        {{"240", NULL, "8", "2(x3),5,6(x2)", NULL, "2"}, 120},
        {{"240", NULL, "8", "2(x3),5,6(x2)", NULL, "3"}, 48},
        {{"240", NULL, "8", "2(x3),5,6(x2)", NULL, "5"}, 40},
        {{"240", NULL, "8", ",,(x", NULL, "9"}, 240},
        {{NULL, "30"}, 30},
        {{NULL, "30", "8", "2"}, 120},
        {{"1G", "30", "8"}, 240},
    };

    (void)state;
    for (size_t job = 0; job < PZ_COUNT(jobs); job++) {
        for (size_t i = 0; i < PZ_COUNT(names); i++) {
            const char *value = jobs[job].values[i];
            assert_int_equal(value ? setenv(names[i], value, 1) : unsetenv(names[i]), 0);
        }
        assert_int_equal(pz_machine_memory(), jobs[job].mib * PZ_MIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_resolve_as_realpath_does),
        cmocka_unit_test(paths_are_tidied_and_compared_by_component),
        cmocka_unit_test(any_bytes_become_text),
        cmocka_unit_test(a_full_message_keeps_its_file_and_its_cause),
        cmocka_unit_test(a_slurm_task_gets_its_share_of_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
