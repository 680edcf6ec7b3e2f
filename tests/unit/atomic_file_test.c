/* Unfinished files on a filesystem without O_TMPFILE. tests/e2e/pack.bats covers those with it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pack/atomic_file.h"

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    errno = EOPNOTSUPP;
    return (flags & O_TMPFILE) == O_TMPFILE ? -1 : openat(AT_FDCWD, path, flags, 0600);
}

static enum pz_status publish(off_t bytes, bool replace)
{
    struct pz_atomic_file pending;
    struct pz_error err;
    assert_int_equal(pz_atomic_file_open("out", &pending, &err), PZ_OK);
    assert_int_equal(access(pending.hidden_path, F_OK), 0);
    assert_int_equal(ftruncate(pending.fd, bytes), 0);
    enum pz_status status = pz_atomic_file_publish(&pending, replace, &err);
    pz_atomic_file_close(&pending);
    return status;
}

static off_t published_bytes(void)
{
    struct stat st;
    return stat("out", &st) == 0 ? st.st_size : -1;
}

static void only_the_published_file_remains(void **state)
{
    char folder[] = "/tmp/pzfs-pending-XXXXXX";
    (void)state;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(publish(1, false), PZ_OK);
    assert_int_not_equal(publish(2, false), PZ_OK);
    assert_int_equal(published_bytes(), 1);
    assert_int_equal(publish(3, true), PZ_OK);

    if (fork() == 0) {
        struct pz_atomic_file pending;
        struct pz_error err;
        if (pz_atomic_file_open("out", &pending, &err) == PZ_OK)
            raise(SIGTERM);
        _exit(1);
    }
    int status = 0;
    assert_true(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    assert_int_equal(published_bytes(), 3);
    assert_int_equal(unlink("out"), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_published_file_remains)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
