#include "store/store.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/table.h"
#include "sched/sched.h"
#include "store/growing.h"
#include "store/internal.h"
#include "store/paths.h"

enum pz_status pz_store_refuse_url(const char *path, struct pz_error *err)
{
    const char *colon = path + strcspn(path, ":/");

    if (colon == path || strncmp(colon, "://", 3) != 0)
        return PZ_OK;
    return pz_fail(err, PZ_UNSUPPORTED,
                   "%s: pzfs reads files, not URLs; mount it with rclone first, as \"S3 and HTTP\" "
                   "in docs/recipes.md shows",
                   path);
}

static enum pz_status find_root(struct pz_store *store, const char *source, struct pz_error *err)
{
    struct stat st;

    if (stat(source, &st) != 0)
        return pz_fail_errno(err, errno, "%s", source);
    if (S_ISDIR(st.st_mode)) {
        store->root = realpath(source, NULL);
    } else if (S_ISREG(st.st_mode)) {
        /* The file keeps the name that it was given by, even if that is a symbolic link. */
        const char *slash = strrchr(source, '/');
        char *folder = slash ? pz_path_parent(source) : strdup(".");
        store->only_name = strdup(slash ? slash + 1 : source);
        store->root = folder && store->only_name ? realpath(folder, NULL) : NULL;
        free(folder);
    } else {
        return pz_fail(err, PZ_UNSUPPORTED, "%s: neither a folder nor a regular file", source);
    }
    return store->root ? PZ_OK : pz_fail_errno(err, errno, "%s", source);
}

enum pz_status pz_store_new(const char *source, const char *const *allowed, const char *mountpoint,
                            pz_source_test *is_source, struct pz_store **out, struct pz_error *err)
{
    char working[PATH_MAX];
    size_t count = 0;

    while (allowed && allowed[count])
        count++;
    struct pz_store *store = calloc(1, sizeof *store + count * sizeof(char *));
    if (!store)
        return pz_fail_memory(err);
    store->is_source = is_source;
    /* Under `sudo -u` it may be closed to us, and then absent files would look forbidden. */
    if (getcwd(working, sizeof working) && access(working, X_OK) == 0)
        store->working_folder = strdup(working);

    enum pz_status status = find_root(store, source, err);
    if (status == PZ_OK && mountpoint && !(store->mountpoint = strdup(mountpoint)))
        status = pz_fail_memory(err);
    for (size_t i = 0; status == PZ_OK && i < count; i++)
        if (!(store->allowed[store->allowed_count++] = realpath(allowed[i], NULL)))
            status = pz_fail_errno(err, errno, "allow_path %s", allowed[i]);
    if (status == PZ_OK)
        *out = store;
    else
        pz_store_free(store);
    return status;
}

void pz_store_free(struct pz_store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->allowed_count; i++)
        free(store->allowed[i]);
    free(store->root);
    free(store->only_name);
    free(store->mountpoint);
    free(store->working_folder);
    free(store);
}

const char *pz_store_root(const struct pz_store *store)
{
    return store->root;
}

const char *pz_store_only_name(const struct pz_store *store)
{
    return store->only_name;
}

const char *pz_store_below_root(const struct pz_store *store, const char *path)
{
    const char *below = pz_path_below(store->root, path);

    return below && store->only_name && strcmp(below, store->only_name) != 0 ? NULL : below;
}

static const char *label_of(const struct pz_store *store, const char *path)
{
    const char *below = pz_path_below(store->root, path);

    return below && *below ? below : path;
}

enum pz_status pz_store_resolve(const struct pz_store *store, const char *path,
                                struct pz_resolved *out, struct pz_error *err)
{
    pz_sched_pause_if_slow();
    int error = pz_path_resolve(path, store->mountpoint, out->real, &out->st);
    pz_sched_resume();

    out->version = (struct pz_version){0};
    if (error)
        return pz_fail_errno(err, error, "%s", label_of(store, path));
    out->version = pz_growing_version(&out->st);
    out->version.place = pz_hash_text(0, out->real);
    return PZ_OK;
}

enum pz_status pz_store_stat(const struct pz_store *store, const char *path, struct stat *st,
                             char **real_path, struct pz_error *err)
{
    struct pz_resolved found;

    PZ_TRY(pz_store_resolve(store, path, &found, err));
    *st = found.st;
    return real_path && !(*real_path = strdup(found.real)) ? pz_fail_memory(err) : PZ_OK;
}

enum pz_status pz_store_list(const struct pz_store *store, const char *path,
                             pz_entry_visitor *visit, void *arg, struct pz_error *err)
{
    struct pz_resolved found;
    struct dirent **entries;
    enum pz_status status = PZ_OK;

    PZ_TRY(pz_store_resolve(store, path, &found, err));
    pz_sched_pause_if_slow();
    int count = scandir(found.real, &entries, NULL, NULL), error = errno;
    pz_sched_resume();
    if (count < 0)
        return pz_fail_errno(err, error, "%s", path);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == PZ_OK && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            status = visit(arg, name, entries[i]->d_type == DT_REG, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

enum pz_status pz_store_resolved_file(const struct pz_store *store, const char *path,
                                      const struct pz_resolved *found, struct pz_file **out,
                                      struct pz_error *err)
{
    if (!S_ISREG(found->st.st_mode) && !S_ISDIR(found->st.st_mode))
        return pz_fail(err, PZ_UNSUPPORTED, "%s: not a regular file", label_of(store, path));
    if (!(*out = pz_file_new(path, found->real, label_of(store, path), &found->version)))
        return pz_fail_memory(err);
    (*out)->is_folder = S_ISDIR(found->st.st_mode);
    *out = pz_file_share(*out);
    return PZ_OK;
}

enum pz_status pz_store_file(const struct pz_store *store, const char *path, struct pz_file **out,
                             struct pz_error *err)
{
    struct pz_resolved found;

    PZ_TRY(pz_store_resolve(store, path, &found, err));
    return pz_store_resolved_file(store, path, &found, out, err);
}

static bool file_holds(const struct pz_store *store, const struct pz_dependency *item)
{
    struct pz_resolved now;
    struct pz_error ignored;
    enum pz_status status = pz_store_resolve(store, item->path, &now, &ignored);

    return (status == PZ_OK || pz_status_rests_on_files(status)) &&
           pz_version_equal(&now.version, &item->version);
}

bool pz_store_confirms(const struct pz_store *store, const struct pz_dependencies *dependencies)
{
    for (size_t i = 0; i < dependencies->count; i++) {
        const struct pz_dependency *item = &dependencies->items[i];
        if (!(item->holds ? item->holds(&item->version) : file_holds(store, item)))
            return false;
    }
    return true;
}
