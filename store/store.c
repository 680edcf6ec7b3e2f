#include "store/store.h"

#include <errno.h>
#include <stdlib.h>

#include "base/table.h"
#include "formats/probe.h"
#include "store/growing.h"
#include "store/paths.h"

struct pz_store {
    char *root, *only_name, *mountpoint;
    size_t allowed_count;
    char *allowed[]; /* real paths */
};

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
                            struct pz_store **out, struct pz_error *err)
{
    size_t count = 0;

    while (allowed && allowed[count])
        count++;
    struct pz_store *store = calloc(1, sizeof *store + count * sizeof(char *));
    if (!store)
        return pz_fail_memory(err);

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

static enum pz_status resolve(const struct pz_store *store, const char *path, char real[PATH_MAX],
                              struct stat *st, struct pz_error *err)
{
    int error = pz_path_resolve(path, store->mountpoint, real, st);

    return error ? pz_fail_errno(err, error, "%s", label_of(store, path)) : PZ_OK;
}

enum pz_status pz_store_stat(const struct pz_store *store, const char *path, struct stat *st,
                             char **real_path, struct pz_error *err)
{
    char real[PATH_MAX];

    PZ_TRY(resolve(store, path, real, st, err));
    return real_path && !(*real_path = strdup(real)) ? pz_fail_memory(err) : PZ_OK;
}

static struct pz_version version_at(const char *real, const struct stat *st)
{
    struct pz_version version = pz_growing_version(st);

    version.place = pz_hash_text(0, real);
    return version;
}

static enum pz_status make_file(const struct pz_store *store, const char *path, const char *real,
                                const struct stat *st, struct pz_file **out, struct pz_error *err)
{
    struct pz_version version = version_at(real, st);

    if (!S_ISREG(st->st_mode))
        return pz_fail(err, PZ_UNSUPPORTED, "%s: not a regular file", label_of(store, path));
    *out = pz_file_new(path, real, label_of(store, path), &version);
    return *out ? PZ_OK : pz_fail_memory(err);
}

enum pz_status pz_store_file(const struct pz_store *store, const char *path, struct pz_file **out,
                             struct pz_error *err)
{
    char real[PATH_MAX];
    struct stat st;

    PZ_TRY(resolve(store, path, real, &st, err));
    return make_file(store, path, real, &st, out, err);
}

static bool is_in_bounds(const struct pz_store *store, const struct pz_file *from, const char *real)
{
    size_t folder_length = (size_t)(strrchr(from->real_path, '/') - from->real_path) + 1;
    bool allowed =
        pz_store_below_root(store, real) || strncmp(real, from->real_path, folder_length) == 0;

    for (size_t i = 0; i < store->allowed_count; i++)
        allowed = allowed || pz_path_below(store->allowed[i], real);
    return allowed;
}

/* Tidies `path`, and tells whether the tree shows the file at `real` under that name. */
static enum pz_status find_shown(const struct pz_store *store, char *path, const char *real,
                                 bool *shown, struct pz_error *err)
{
    char again[PATH_MAX];
    struct stat st;

    pz_path_tidy(path);
    *shown = pz_store_below_root(store, path);
    if (!*shown || strcmp(path, real) == 0)
        return PZ_OK;

    enum pz_status status = resolve(store, path, again, &st, err);
    *shown = status == PZ_OK && strcmp(again, real) == 0;
    return pz_status_rests_on_files(status) ? PZ_OK : status;
}

static enum pz_status fail_out_of_bounds(const char *real, struct pz_error *err)
{
    return pz_fail(err, PZ_DENIED,
                   "%s lies outside SOURCE and the folder of the file that refers to it; "
                   "-o allow_path=DIR allows a further folder",
                   real);
}

/* Out of bounds, a symbolic link in SOURCE opens the way to a source file and to nothing else. */
static enum pz_status require_source(struct pz_file *file, struct pz_error *err)
{
    const struct pz_format *format;
    enum pz_status status = pz_recognise(file, &format, err);

    if (status == PZ_UNSUPPORTED)
        return fail_out_of_bounds(file->real_path, err);
    return status == PZ_OK ? PZ_OK : pz_fail_in(err, "%s", file->label);
}

static enum pz_status try_path(const struct pz_store *store, const struct pz_file *from, char *path,
                               struct pz_dependencies *dependencies, struct pz_file **out,
                               struct pz_error *err)
{
    char real[PATH_MAX];
    struct stat st;
    struct pz_file *file = NULL;
    enum pz_status status = resolve(store, path, real, &st, err);
    struct pz_version version = status == PZ_OK ? version_at(real, &st) : (struct pz_version){0};

    pz_dependencies_add(dependencies, path, &version);
    PZ_TRY(status);

    bool shown, in_bounds = is_in_bounds(store, from, real);
    PZ_TRY(find_shown(store, path, real, &shown, err));
    if (!shown && !in_bounds)
        return fail_out_of_bounds(real, err);
    PZ_TRY(make_file(store, shown ? path : real, real, &st, &file, err));
    if (in_bounds || (status = require_source(file, err)) == PZ_OK)
        *out = file;
    else
        PZ_DROP(file);
    return status;
}

/* `name` is taken as it is if `beside` is NULL. */
static enum pz_status try_name(const struct pz_store *store, const struct pz_file *from,
                               const char *beside, const char *name,
                               struct pz_dependencies *dependencies, struct pz_file **out,
                               struct pz_error *err)
{
    char *folder = beside ? pz_path_parent(beside) : NULL;
    char *path = !beside ? strdup(name) : folder ? pz_path_join(folder, name) : NULL;
    enum pz_status status =
        path ? try_path(store, from, path, dependencies, out, err) : pz_fail_memory(err);

    free(folder);
    free(path);
    return status;
}

enum pz_status pz_store_reference(const struct pz_store *store, const struct pz_file *from,
                                  const char *name, struct pz_dependencies *dependencies,
                                  struct pz_file **out, struct pz_error *err)
{
    const char *relative = name[0] == '/' ? strrchr(name, '/') + 1 : name;
    enum pz_status status = PZ_NOT_FOUND;

    if (name[0] == '/')
        status = try_name(store, from, NULL, name, dependencies, out, err);
    if (status == PZ_NOT_FOUND)
        status = try_name(store, from, from->path, relative, dependencies, out, err);
    if (status == PZ_NOT_FOUND && strcmp(from->path, from->real_path) != 0)
        status = try_name(store, from, from->real_path, relative, dependencies, out, err);
    return status == PZ_NOT_FOUND ? pz_fail(err, PZ_NOT_FOUND, "%s: no such file", name) : status;
}

bool pz_store_confirms(const struct pz_store *store, const struct pz_dependencies *dependencies)
{
    for (size_t i = 0; i < dependencies->count; i++) {
        char real[PATH_MAX];
        struct stat st;
        int error = pz_path_resolve(dependencies->items[i].path, store->mountpoint, real, &st);
        if (error && !pz_status_rests_on_files(pz_status_of_errno(error)))
            return false;
        struct pz_version now = error ? (struct pz_version){0} : version_at(real, &st);
        if (!pz_version_equal(&now, &dependencies->items[i].version))
            return false;
    }
    return true;
}
