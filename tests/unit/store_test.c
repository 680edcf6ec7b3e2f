/* The store on a real folder. Byte `i` of each file is pattern(seed, i). */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/wait.h"
#include "store/file_state.h"
#include "store/store.h"
#include "tests/support/buffers.h"

enum { DESCRIPTORS = 128, SMALL = 100000, LARGE = (40 << 20) + 123 };

static char root[] = "/tmp/pzfs-store-XXXXXX";
static struct pz_store *store;
static struct pz_error err;

static uint8_t pattern(unsigned seed, uint64_t at)
{
    return (uint8_t)((at + seed) * 0x9e3779b97f4a7c15 >> 56);
}

static bool matches(unsigned seed, const uint8_t *bytes, struct pz_range range)
{
    for (uint64_t at = range.start; at < range.end; at++)
        if (bytes[at - range.start] != pattern(seed, at))
            return false;
    return true;
}

static void fill(const char *name, unsigned seed, uint64_t start, uint64_t end)
{
    uint8_t *bytes = malloc(end - start);
    int fd = open(name, O_WRONLY | O_CREAT, 0600);

    assert_true(bytes && fd >= 0);
    for (uint64_t at = start; bytes && at < end; at++)
        bytes[at - start] = pattern(seed, at);
    assert_int_equal(pwrite(fd, bytes, end - start, (off_t)start), end - start);
    close(fd);
    free(bytes);
}

static struct pz_file *find(const char *name)
{
    char path[PATH_MAX];
    struct pz_file *file = NULL;

    snprintf(path, sizeof path, "%s/%s", pz_store_root(store), name);
    if (pz_store_file(store, path, &file, &err) != PZ_OK)
        abort();
    return file;
}

static struct pz_file *make(const char *name, unsigned seed, uint64_t size)
{
    fill(name, seed, 0, size);
    return find(name);
}

/* Whatever it gives must be the pattern. */
static enum pz_status read_at(struct pz_file *file, unsigned seed, uint64_t at)
{
    uint8_t bytes[1000];
    enum pz_status status = pz_file_read(file, bytes, sizeof bytes, at, &err);

    assert_true(status != PZ_OK || matches(seed, bytes, (struct pz_range){at, at + sizeof bytes}));
    return status;
}

/* Reads more files than there are descriptors, which closes all those that were idle. */
static void crowd_out(void)
{
    for (unsigned i = 0; i < 2 * DESCRIPTORS; i++) {
        char name[32];
        snprintf(name, sizeof name, "crowd-%u", i);
        struct pz_file *file = find(name);
        assert_int_equal(read_at(file, i, 0), PZ_OK);
        PZ_DROP(file);
    }
}

static void many_ranges_are_read_in_any_order(void **state)
{
    static uint8_t out[600][100];
    struct pz_read reads[PZ_COUNT(out)];
    struct pz_file *file = make("ranges", 1, SMALL);
    struct rng rng = {1};
    uint64_t at = 0;

    (void)state;
    /* A run that is too long for one system call, and then short runs. Some ranges are empty. */
    for (size_t i = 0; i < PZ_COUNT(reads); i++) {
        if (i > 400 && rng_below(&rng, 3) == 0)
            at = rng_below(&rng, SMALL / 2);
        reads[i] = (struct pz_read){{at, at + rng_below(&rng, sizeof *out)}, out[i]};
        at = reads[i].range.end;
    }
    assert_int_equal(pz_file_read_many(file, reads, PZ_COUNT(reads), &err), PZ_OK);
    for (size_t i = 0; i < PZ_COUNT(reads); i++)
        assert_true(matches(1, out[i], reads[i].range));
    assert_int_equal(read_at(file, 1, SMALL - 1000), PZ_OK);
    assert_int_equal(read_at(file, 1, SMALL - 999), PZ_DAMAGED);
    assert_int_equal(read_at(file, 1, UINT64_MAX - 5), PZ_DAMAGED);
    PZ_DROP(file);
}

static void a_chmod_is_harmless_and_a_hidden_rewrite_is_not(void **state)
{
    /* In the file's head, in what was read, and in what was not. */
    static const struct {
        uint64_t rewritten;
        enum pz_status then;
    } cases[] = {{100, PZ_STALE}, {50500, PZ_STALE}, {70000, PZ_OK}};
    struct stat st;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        struct pz_file *file = make("touched", 1, SMALL);
        assert_int_equal(read_at(file, 1, 50000), PZ_OK);
        assert_int_equal(chmod("touched", 0640), 0);
        assert_int_equal(stat("touched", &st), 0);
        assert_int_equal(read_at(file, 1, 60000), PZ_OK);

        fill("touched", 2, cases[i].rewritten, cases[i].rewritten + 10);
        assert_int_equal(read_at(file, 1, 90000), PZ_STALE);
        utimensat(AT_FDCWD, "touched", (struct timespec[]){st.st_atim, st.st_mtim}, 0);
        assert_int_equal(read_at(file, 1, 90000), cases[i].then);

        struct pz_file *next = find("touched");
        assert_false(pz_version_equal(&next->version, &file->version));
        PZ_DROP(next);
        PZ_DROP(file);
    }
}

static void only_a_kept_file_survives_a_renamed_folder(void **state)
{
    (void)state;
    assert_int_equal(mkdir("before", 0700), 0);
    struct pz_file *kept = make("before/kept", 1, SMALL), *idle = make("before/idle", 2, SMALL);
    struct pz_dependencies dependencies = {0};
    struct pz_kept_files handle = {0};

    pz_dependencies_add(&dependencies, kept->path, &kept->version);
    pz_files_keep(&handle, &dependencies);
    assert_int_equal(read_at(idle, 2, 0), PZ_OK);
    assert_true(pz_store_confirms(store, &dependencies));
    assert_int_equal(rename("before", "after"), 0);
    assert_false(pz_store_confirms(store, &dependencies));
    crowd_out();
    assert_int_equal(read_at(kept, 1, 0), PZ_OK);
    assert_int_equal(read_at(idle, 2, 0), PZ_STALE);
    pz_files_release(&handle);
    crowd_out();
    assert_int_equal(read_at(kept, 1, 0), PZ_STALE);
    pz_dependencies_clear(&dependencies);
    PZ_DROP(kept);
    PZ_DROP(idle);
}

static void a_new_file_with_the_inode_of_a_growing_one_is_not_its_growth(void **state)
{
    struct pz_file *file = make("live", 1, SMALL);
    struct statx st = {0};

    (void)state;
    pz_file_allow_growth(file, 1, 0);
    assert_int_equal(read_at(file, 1, 0), PZ_OK);
    fill("live", 1, SMALL, SMALL + 5000);
    assert_int_equal(read_at(file, 1, SMALL + 1000), PZ_OK);
    crowd_out();
    /* ext4 and XFS give the next file the number that has just become free. */
    assert_int_equal(unlink("live"), 0);
    fill("live", 2, 0, SMALL + 9000);
    statx(AT_FDCWD, "live", 0, STATX_BTIME, &st);
    if (st.stx_mask & STATX_BTIME)
        assert_int_equal(read_at(file, 1, 0), PZ_STALE);
    PZ_DROP(file);
}

struct pass {
    struct pz_file *file;
    size_t length;
    atomic_size_t next;
    atomic_bool wrong;
};

static void *take_part(void *arg)
{
    struct pass *pass = arg;
    uint8_t *bytes = malloc(pass->length);
    struct pz_error why;

    for (uint64_t at; bytes && (at = pass->next++ * pass->length) < LARGE;) {
        struct pz_range range = {at, pz_min(at + pass->length, LARGE)};
        if (pz_file_read(pass->file, bytes, pz_range_length(range), at, &why) != PZ_OK ||
            !matches(3, bytes, range))
            pass->wrong = true;
    }
    free(bytes);
    return NULL;
}

static void threads_get_the_right_bytes_from_remote_blocks(void **state)
{
    static const size_t lengths[] = {5001, 300001, 3000001};
    struct pz_file *file = make("remote", 3, LARGE);
    pthread_t threads[8];
    int fd;

    (void)state;
    assert_int_equal(pz_file_borrow(file, &fd, &err), PZ_OK);
    for (size_t i = 0; i < 2 * PZ_COUNT(lengths); i++) {
        struct pass pass = {.file = file, .length = lengths[i / 2]};
        PZ_CONTAINER(file, struct pz_file_state, file)->filesystem =
            i % 2 ? PZ_FILESYSTEM_STREAMED : PZ_FILESYSTEM_REMOTE;
        for (size_t j = 0; j < PZ_COUNT(threads); j++)
            assert_int_equal(pz_start_thread(&threads[j], take_part, &pass), 0);
        for (size_t j = 0; j < PZ_COUNT(threads); j++)
            pthread_join(threads[j], NULL);
        assert_false(pass.wrong);
    }
    pz_file_give_back(file);
    PZ_DROP(file);
}

static enum pz_status count_entry(void *arg, const char *name, bool is_regular,
                                  struct pz_error *why)
{
    (void)why;
    assert_true(strcmp(name, "file") == 0 || (strcmp(name, "folder") == 0 && !is_regular));
    ++*(int *)arg;
    return PZ_OK;
}

static void folders_are_listed_and_are_no_references(void **state)
{
    struct pz_dependencies dependencies = {0};
    struct pz_file *target = NULL;
    int count = 0;

    (void)state;
    assert_true(mkdir("listed", 0700) == 0 && mkdir("listed/folder", 0700) == 0);
    struct pz_file *file = make("listed/file", 1, 10), *folder = find("listed");
    assert_true(folder->is_folder && !file->is_folder);
    assert_int_equal(pz_store_list(store, folder->path, count_entry, &count, &err), PZ_OK);
    assert_int_equal(count, 2);
    assert_int_equal(
        pz_store_reference(store, file, PZ_REFERENCE_LINK, "folder", &dependencies, &target, &err),
        PZ_UNSUPPORTED);
    pz_dependencies_clear(&dependencies);
    PZ_DROP(file);
    PZ_DROP(folder);
}

static int set_up(void **state)
{
    struct rlimit limit;

    (void)state;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = DESCRIPTORS;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || !mkdtemp(root) || chdir(root) != 0)
        return -1;
    for (unsigned i = 0; i < 2 * DESCRIPTORS; i++) {
        char name[32];
        snprintf(name, sizeof name, "crowd-%u", i);
        fill(name, i, 0, 1000);
    }
    return pz_store_new(root, NULL, NULL, NULL, &store, &err) == PZ_OK ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st, (void)type, (void)where;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    pz_store_free(store);
    return nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_ranges_are_read_in_any_order),
        cmocka_unit_test(a_chmod_is_harmless_and_a_hidden_rewrite_is_not),
        cmocka_unit_test(only_a_kept_file_survives_a_renamed_folder),
        cmocka_unit_test(a_new_file_with_the_inode_of_a_growing_one_is_not_its_growth),
        cmocka_unit_test(threads_get_the_right_bytes_from_remote_blocks),
        cmocka_unit_test(folders_are_listed_and_are_no_references),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
