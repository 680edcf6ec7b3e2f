#include "cli/arguments/paths.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "store/store.h"

enum pz_status pz_path_folder(const char *path, char **out, struct pz_error *err)
{
    struct stat st;

    if (stat(path, &st) != 0)
        return pz_fail_errno(err, errno, "%s", path);
    if (!S_ISDIR(st.st_mode))
        return pz_fail(err, PZ_NOT_FOUND, "%s is not a folder", path);
    *out = realpath(path, NULL);
    return *out ? PZ_OK : pz_fail_errno(err, errno, "%s", path);
}

enum pz_status pz_path_beside(const char *path, char **out, struct pz_error *err)
{
    char head[PATH_MAX];
    char tail[PATH_MAX];
    char folder[PATH_MAX];

    if (strlen(path) >= PATH_MAX)
        return pz_fail_errno(err, ENAMETOOLONG, "%s", path);
    snprintf(head, sizeof head, "%s", path);
    snprintf(tail, sizeof tail, "%s", path);
    if (!realpath(dirname(head), folder))
        return pz_fail_errno(err, errno, "%s", path);
    *out = pz_text_format("%s/%s", folder[1] ? folder : "", basename(tail));
    return *out ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status check_source(const char *source, const char *typed, bool *is_folder,
                                   struct pz_error *err)
{
    struct stat st;

    if (stat(source, &st) != 0 || access(source, S_ISDIR(st.st_mode) ? X_OK : R_OK) != 0)
        return pz_fail_errno(err, errno, "%s", typed);
    *is_folder = S_ISDIR(st.st_mode);
    if (!*is_folder && !S_ISREG(st.st_mode))
        return pz_fail(err, PZ_UNSUPPORTED, "%s is neither a folder nor a regular file", typed);
    return PZ_OK;
}

/* A file's name may end in a slash, since the tree shows the file as a directory. */
enum pz_status pz_path_source(const char *path, char **out, struct pz_error *err)
{
    PZ_TRY(pz_store_refuse_url(path, err));
    char *source;
    bool is_folder = false;

    if (!*path)
        return pz_fail(err, PZ_USAGE, "the path is empty");
    PZ_TRY(pz_path_beside(path, &source, err));
    enum pz_status status = check_source(source, path, &is_folder, err);
    if (status == PZ_OK && !is_folder) {
        *out = source;
        return PZ_OK;
    }
    free(source);
    return status == PZ_OK ? pz_path_folder(path, out, err) : status;
}

size_t pz_path_trimmed_length(const char *path, size_t length)
{
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

bool pz_path_holds(const char *folder, const char *path)
{
    size_t length = folder[1] ? strlen(folder) : 0;

    return strncmp(folder, path, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
