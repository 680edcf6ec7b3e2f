#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Leaves room for the cause, however long the names before it are. */
enum { CONTEXT_MAX = 400 };

void pz_error_set(struct pz_error *err, enum pz_status status, int number, const char *format, ...)
{
    char reason[128];
    size_t room = sizeof err->text - (number ? sizeof reason : 0);
    va_list args;

    va_start(args, format);
    vsnprintf(err->text, room, format, args);
    va_end(args);
    if (number) {
        size_t used = strlen(err->text);
        snprintf(err->text + used, sizeof err->text - used, ": %s",
                 strerror_r(number, reason, sizeof reason));
    }
    err->status = status;
}

void pz_error_prefix(struct pz_error *err, const char *format, ...)
{
    char context[CONTEXT_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);

    size_t length = strlen(context);
    size_t cause = strlen(err->text);
    /* When the line is full, the outermost place and the innermost cause matter most. */
    size_t room = sizeof err->text - length - sizeof ": ";
    size_t dropped = cause > room ? cause - room : 0;
    memmove(err->text + length + 2, err->text + dropped, cause - dropped + 1);
    memcpy(err->text, context, length);
    err->text[length] = ':';
    err->text[length + 1] = ' ';
    if (dropped)
        memset(err->text + length + 2, '.', 3);
}

enum pz_status pz_status_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
        return PZ_NOT_FOUND;
    case EACCES:
    case EPERM:
        return PZ_DENIED;
    case ESTALE:
        return PZ_STALE;
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case EAGAIN: /* from starting a thread or a process */
        return PZ_NO_MEMORY;
    case EINTR:
        return PZ_INTERRUPTED;
    default:
        return PZ_IO;
    }
}

int pz_status_errno(enum pz_status status)
{
    switch (status) {
    case PZ_OK:
        return 0;
    case PZ_NOT_FOUND:
        return ENOENT;
    case PZ_DENIED:
        return EACCES;
    case PZ_STALE:
        return ESTALE;
    case PZ_NO_MEMORY:
        return ENOMEM;
    case PZ_INTERRUPTED:
        return EINTR;
    default:
        return EIO;
    }
}
