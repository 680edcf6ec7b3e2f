/* Finds the file that a name inside a source means, in the places where libhdf5 looks. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/internal.h"
#include "store/paths.h"

#define ORIGIN "${ORIGIN}"

static const char *const prefix_variables[] = {
    [PZ_REFERENCE_LINK] = "HDF5_EXT_PREFIX",
    [PZ_REFERENCE_VIRTUAL] = "HDF5_VDS_PREFIX",
    [PZ_REFERENCE_STORAGE] = "HDF5_EXTFILE_PREFIX",
};

struct search {
    const struct pz_store *store;
    const struct pz_file *from;
    struct pz_dependencies *dependencies;
    struct pz_file **out;
    struct pz_error *err;
    enum pz_status status; /* PZ_NOT_FOUND for as long as the search goes on */
    char tried[768];       /* for the message: each path, after a space and before a comma */
};

/* `path` is consumed, and NULL when out of memory. */
static void try_path(struct search *search, char *path)
{
    char *listed = path ? pz_text_format(" %s,", path) : NULL;
    struct pz_resolved found;

    if (search->status == PZ_NOT_FOUND && !listed) {
        search->status = pz_fail_memory(search->err);
    } else if (search->status == PZ_NOT_FOUND && !strstr(search->tried, listed)) {
        size_t used = strlen(search->tried);
        snprintf(search->tried + used, sizeof search->tried - used, "%s", listed);
        search->status = pz_store_resolve(search->store, path, &found, search->err);
        pz_dependencies_add(search->dependencies, path, &found.version);
        if (search->status == PZ_OK)
            search->status = pz_store_confine(search->store, search->from, path, &found,
                                              search->out, search->err);
    }
    free(listed);
    free(path);
}

static int folder_length(const char *path)
{
    return (int)(strrchr(path, '/') - path);
}

/* Each prefix is absolute, or starts from the referring file's folder or the working directory. */
static void try_prefixes(struct search *search, const char *prefixes, const char *separators,
                         const char *name)
{
    const char *from = search->from->path, *working = search->store->working_folder;

    while (*(prefixes += strspn(prefixes, separators))) {
        int length = (int)strcspn(prefixes, separators), skip = (int)strlen(ORIGIN);
        if (strncmp(prefixes, ORIGIN, strlen(ORIGIN)) == 0)
            try_path(search, pz_text_format("%.*s/%.*s/%s", folder_length(from), from,
                                            length - skip, prefixes + skip, name));
        else if (*prefixes == '/')
            try_path(search, pz_text_format("%.*s/%s", length, prefixes, name));
        else if (working)
            try_path(search, pz_text_format("%s/%.*s/%s", working, length, prefixes, name));
        prefixes += length;
    }
}

enum pz_status pz_store_reference(const struct pz_store *store, const struct pz_file *from,
                                  enum pz_reference kind, const char *name,
                                  struct pz_dependencies *dependencies, struct pz_file **out,
                                  struct pz_error *err)
{
    struct search search = {store, from, dependencies, out, err, PZ_NOT_FOUND, ""};
    const char *relative = name[0] == '/' ? strrchr(name, '/') + 1 : name;
    const char *prefixes = getenv(prefix_variables[kind]);

    if (name[0] == '/')
        try_path(&search, strdup(name));
    /* For external storage the variable holds one folder, not a list. */
    if (prefixes)
        try_prefixes(&search, prefixes, kind == PZ_REFERENCE_STORAGE ? "" : ":", relative);
    try_path(&search, pz_text_format("%.*s/%s", folder_length(from->path), from->path, relative));
    try_path(&search,
             pz_text_format("%.*s/%s", folder_length(from->real_path), from->real_path, relative));
    /* Last, so that where a mount was started never hides a file's own neighbour. */
    if (store->working_folder)
        try_path(&search, pz_path_join(store->working_folder, relative));
    if (search.status != PZ_NOT_FOUND)
        return search.status;
    return pz_fail(err, PZ_NOT_FOUND, "%s: no such file; looked for%.*s (%s adds a folder)", name,
                   (int)strlen(search.tried) - 1, search.tried, prefix_variables[kind]);
}
