/* Decides which files a reference inside a source may reach. */
#include "store/internal.h"
#include "store/paths.h"

bool pz_store_allows(const struct pz_store *store, const char *real)
{
    bool allowed = pz_store_below_root(store, real);

    for (size_t i = 0; i < store->allowed_count; i++)
        allowed = allowed || pz_path_below(store->allowed[i], real);
    return allowed;
}

static bool is_in_bounds(const struct pz_store *store, const struct pz_file *from, const char *real)
{
    size_t folder_length = (size_t)(strrchr(from->real_path, '/') - from->real_path) + 1;

    return strncmp(real, from->real_path, folder_length) == 0 || pz_store_allows(store, real);
}

/* Whether the tree shows the file at `real` under the tidy name `path`. */
static enum pz_status find_shown(const struct pz_store *store, const char *path, const char *real,
                                 bool *shown, struct pz_error *err)
{
    struct pz_resolved again;

    *shown = pz_store_below_root(store, path);
    if (!*shown || strcmp(path, real) == 0)
        return PZ_OK;

    /* Tidying away a ".." that follows a symbolic link changes where a path leads. */
    enum pz_status status = pz_store_resolve(store, path, &again, err);
    *shown = status == PZ_OK && strcmp(again.real, real) == 0;
    return pz_status_rests_on_files(status) ? PZ_OK : status;
}

enum pz_status pz_fail_out_of_bounds(const char *real, struct pz_error *err)
{
    return pz_fail(err, PZ_DENIED,
                   "%s lies outside SOURCE and the folder of the file that refers to it; "
                   "-o allow_path=DIR allows a further folder",
                   real);
}

enum pz_status pz_store_confine(const struct pz_store *store, const struct pz_file *from,
                                char *path, const struct pz_resolved *found, struct pz_file **out,
                                struct pz_error *err)
{
    bool shown, in_bounds = is_in_bounds(store, from, found->real);
    struct pz_file *file = NULL;
    enum pz_status status = PZ_OK;

    pz_path_tidy(path);
    PZ_TRY(find_shown(store, path, found->real, &shown, err));
    if (!shown && !in_bounds)
        return pz_fail_out_of_bounds(found->real, err);
    PZ_TRY(pz_store_resolved_file(store, shown ? path : found->real, found, &file, err));
    /* Out of bounds, a symbolic link in SOURCE opens the way to a source and to nothing else. */
    if (file->is_folder)
        status = pz_fail(err, PZ_UNSUPPORTED, "%s: not a regular file", file->label);
    else if (!in_bounds && store->is_source(store, file, err) != PZ_OK)
        status = err->status == PZ_UNSUPPORTED ? pz_fail_out_of_bounds(found->real, err)
                                               : pz_fail_in(err, "%s", file->label);
    if (status == PZ_OK)
        *out = file;
    else
        PZ_DROP(file);
    return status;
}
