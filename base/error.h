/* The code that finds a fault describes it once; callers add context and pass it up. */
#ifndef PZ_BASE_ERROR_H
#define PZ_BASE_ERROR_H

#include <stdbool.h>

enum pz_status {
    PZ_OK,
    /* These hold for as long as the file keeps its version, so they may be remembered. */
    PZ_DAMAGED,
    PZ_UNSUPPORTED,
    PZ_TOO_LARGE,
    PZ_NOT_FOUND,
    /* These may be over by the next attempt. */
    PZ_DENIED,
    PZ_STALE, /* the source has changed since it was opened */
    PZ_IO,
    PZ_NO_MEMORY, /* or no descriptors or threads: nothing that one file is to blame for */
    PZ_INTERRUPTED,
    PZ_USAGE,
};

struct pz_error {
    enum pz_status status;
    char text[1020]; /* one line: where, then why */
};

#define PZ_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* `number` is an errno value whose text follows the message, or 0. */
PZ_PRINTF(4, 5)
void pz_error_set(struct pz_error *err, enum pz_status status, int number, const char *format, ...);
PZ_PRINTF(2, 3) void pz_error_prefix(struct pz_error *err, const char *format, ...);
enum pz_status pz_status_of_errno(int number);
int pz_status_errno(enum pz_status status);

static inline bool pz_status_is_lasting(enum pz_status status)
{
    return status >= PZ_DAMAGED && status <= PZ_NOT_FOUND;
}

/* Never PZ_OK, in a way that compilers and analysers can see. */
static inline enum pz_status pz_error_status(const struct pz_error *err)
{
    return err->status == PZ_OK ? PZ_IO : err->status;
}

/* Each describes a failure in `err` and yields its status: `return pz_fail(...)`. */
#define pz_fail(err, status, ...) (pz_error_set(err, status, 0, __VA_ARGS__), pz_error_status(err))
#define pz_fail_errno(err, number, ...)                                                            \
    (pz_error_set(err, pz_status_of_errno(number), number, __VA_ARGS__), pz_error_status(err))
#define pz_fail_memory(err) pz_fail(err, PZ_NO_MEMORY, "out of memory")
/* Puts "context: " before a failure that is already described. */
#define pz_fail_in(err, ...) (pz_error_prefix(err, __VA_ARGS__), pz_error_status(err))

/* Returns from the caller on failure. Only for use while nothing needs cleaning up. */
#define PZ_TRY(call)                                                                               \
    do {                                                                                           \
        enum pz_status tried = (call);                                                             \
        if (tried != PZ_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#endif
