#include "store/keys.h"

#include <errno.h>
#include <stdio.h>

#include "sched/sched.h"
#include "store/internal.h"
#include "store/paths.h"

enum { TRIES = 4 }; /* for a file that appears while its absence is being confirmed */

static enum pz_status confine(const struct pz_key_folder *folder, const char *real,
                              struct pz_error *err)
{
    return pz_path_below(folder->source->real_path, real) || pz_store_allows(folder->store, real)
               ? PZ_OK
               : pz_fail_out_of_bounds(real, err);
}

/* `path` leads nowhere. Succeeds if its last name is not in the folder `real` at all. */
static enum pz_status confirm_no_entry(const struct pz_store *store, const char *real,
                                       const char *path, struct pz_error *err)
{
    char entry[PATH_MAX];
    struct stat st;

    if (snprintf(entry, sizeof entry, "%s%s", real, strrchr(path, '/')) >= PATH_MAX)
        return pz_fail_errno(err, ENAMETOOLONG, "%s", path);
    if (store->mountpoint && strcmp(entry, store->mountpoint) == 0)
        return pz_fail(err, PZ_DAMAGED, "%s is the mount point", path);
    pz_sched_pause_if_slow();
    int error = lstat(entry, &st) == 0 ? 0 : errno;
    pz_sched_resume();
    if (error)
        return error == ENOENT ? PZ_OK : pz_fail_errno(err, error, "%s", path);
    return S_ISLNK(st.st_mode) ? pz_fail(err, PZ_DAMAGED, "%s is a dangling symbolic link", path)
                               : pz_fail(err, PZ_STALE, "%s keeps changing", path);
}

/* The same for the first name of the key that leads nowhere. It cuts `path` down to that name. */
static enum pz_status confirm_absence(const struct pz_key_folder *folder, char *path,
                                      struct pz_error *err)
{
    const char *key_slash = path + strlen(folder->path);
    struct pz_resolved parent;
    enum pz_status status;
    char *slash;

    do {
        *(slash = strrchr(path, '/')) = '\0';
        status = pz_store_resolve(folder->store, path, &parent, err);
    } while (status == PZ_NOT_FOUND && slash > key_slash);
    *slash = '/';
    PZ_TRY(status);
    if (slash > key_slash)
        PZ_TRY(confine(folder, parent.real, err));
    return confirm_no_entry(folder->store, parent.real, path, err);
}

enum pz_status pz_store_key(const struct pz_key_folder *folder, const char *key,
                            struct pz_dependencies *dependencies, struct pz_file **out,
                            struct pz_error *err)
{
    char path[PATH_MAX], cut[PATH_MAX];
    struct pz_resolved found;
    enum pz_status status = PZ_STALE;

    *out = NULL;
    if (snprintf(path, sizeof path, "%s/%s", folder->path, key) >= PATH_MAX)
        return pz_fail_errno(err, ENAMETOOLONG, "%s", folder->path);
    for (int turn = 0; turn < TRIES && status == PZ_STALE; turn++) {
        status = pz_store_resolve(folder->store, path, &found, err);
        if (status == PZ_NOT_FOUND) {
            stpcpy(cut, path);
            status = confirm_absence(folder, cut, err);
        } else if (status == PZ_OK && (status = confine(folder, found.real, err)) == PZ_OK) {
            status = S_ISDIR(found.st.st_mode)
                         ? pz_fail(err, PZ_DAMAGED, "%s is a folder", path)
                         : pz_store_resolved_file(folder->store, path, &found, out, err);
        }
    }
    if (dependencies) {
        pz_dependencies_add(dependencies, path, &found.version);
        /* A dangling link has the version of no file at all, so its removal would go unseen. */
        dependencies->unsure |= status != PZ_OK;
    }
    return status;
}
