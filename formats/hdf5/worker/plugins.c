#include "formats/hdf5/worker/plugins.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "formats/hdf5/filter_adapter.h"
#include "formats/hdf5/worker/shared.h"

enum { PLUGINS_MAX = 64, SEARCH_LASTS_MS = 1000 };

static const char *source_path;
static char *const *given_folders;

static const H5Z_class2_t *plugins[PLUGINS_MAX];
static size_t plugin_count;

struct search {
    uint32_t id;
    uint64_t until_ms;
    const H5Z_class2_t *found;
    char remark[400]; /* on the last candidate that was passed over */
};

bool pz_plugins_init(const char *source, char *const *folders)
{
    source_path = source;
    given_folders = folders;
    struct pz_error ignored;
    return H5PLset_loading_state(0) >= 0 && pz_hdf5_register_codecs(&ignored) == PZ_OK;
}

/* Below SOURCE, or beside it if it is one file. */
static bool is_in_source(const char *path)
{
    struct stat st;
    size_t same = 0;
    while (path[same] && path[same] == source_path[same])
        same++;
    if (stat(source_path, &st) == 0 && !S_ISDIR(st.st_mode))
        return !strchr(source_path + same, '/') && !strchr(path + same, '/');
    return !source_path[same] && (same == 1 || path[same] == '/');
}

static void try_library(struct search *search, const char *path, bool trusted)
{
    char real[PATH_MAX];
    struct stat st;
    if (!realpath(path, real) || stat(real, &st) != 0 || !S_ISREG(st.st_mode))
        return;
    if (!trusted && is_in_source(real)) {
        snprintf(search->remark, sizeof search->remark,
                 "; plugins that lie among the sources are never loaded");
        return;
    }
    void *library = dlopen(real, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        snprintf(search->remark, sizeof search->remark, "; one plugin would not load: %s",
                 dlerror());
        return;
    }
    H5PL_type_t (*get_type)(void) = dlsym(library, "H5PLget_plugin_type");
    const void *(*get_info)(void) = dlsym(library, "H5PLget_plugin_info");
    const H5Z_class2_t *filter =
        get_type && get_info && get_type() == H5PL_TYPE_FILTER ? get_info() : NULL;
    if (filter && filter->version == H5Z_CLASS_T_VERS && (uint32_t)filter->id == search->id)
        search->found = filter;
    else
        dlclose(library);
}

static int looks_like_library(const struct dirent *entry)
{
    return strncmp(entry->d_name, "lib", 3) == 0 && strstr(entry->d_name, ".so");
}

/* An empty or relative name would mean the working directory. */
static void try_folder(struct search *search, const char *folder, size_t length, bool trusted)
{
    char path[PATH_MAX];
    if (search->found || folder[0] != '/' || length >= sizeof path)
        return;
    snprintf(path, sizeof path, "%.*s", (int)length, folder);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, looks_like_library, alphasort);
    for (int i = 0; i < count; i++) {
        size_t room = sizeof path - length;
        if (!search->found &&
            (size_t)snprintf(path + length, room, "/%s", entries[i]->d_name) < room)
            try_library(search, path, trusted);
        free(entries[i]);
    }
    free(entries);
}

static void try_everywhere(struct search *search)
{
    pz_heartbeat_reading(true);
    for (char *const *folder = given_folders; *folder; folder++)
        try_folder(search, *folder, strlen(*folder), false);
    for (const char *list = getenv("HDF5_PLUGIN_PATH"); list && *list; list += *list == ':') {
        size_t length = strcspn(list, ":");
        try_folder(search, list, length, false);
        list += length;
    }
    try_folder(search, H5_DEFAULT_PLUGINDIR, strlen(H5_DEFAULT_PLUGINDIR), true);
    pz_heartbeat_reading(false);
}

static const H5Z_class2_t *loaded(uint32_t id)
{
    for (size_t i = 0; i < plugin_count; i++) {
        if ((uint32_t)plugins[i]->id == id)
            return plugins[i];
    }
    return NULL;
}

enum pz_status pz_plugins_need(uint32_t id, const char *stored_name, struct pz_error *err)
{
    if (pz_codec_find(id) || loaded(id) || H5Zfilter_avail((H5Z_filter_t)id) > 0)
        return PZ_OK;
    const char *name = pz_filter_name(id);
    name = name ? name : *stored_name ? stored_name : "unnamed";
    if (id < H5Z_FILTER_RESERVED)
        return pz_fail(err, PZ_UNSUPPORTED, "filter %u (%s) is not in this build of libhdf5", id,
                       name);

    /* A search loads every plugin, which is too slow to repeat for each dataset of a group. */
    static struct search search;
    if (search.id != id || pz_now_ms() >= search.until_ms) {
        search = (struct search){.id = id};
        try_everywhere(&search);
        search.until_ms = pz_now_ms() + SEARCH_LASTS_MS;
    }
    if (!search.found)
        return pz_fail(err, PZ_UNSUPPORTED,
                       "filter %u (%s) needs an HDF5 plugin, and none was found%s. Most come with "
                       "the Python package hdf5plugin or from "
                       "https://github.com/HDFGroup/hdf5_plugins; name the folder with "
                       "-o plugin_path=DIR or in HDF5_PLUGIN_PATH",
                       id, name, search.remark);
    if (plugin_count == PLUGINS_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "more than %d plugins are in use", PLUGINS_MAX);
    plugins[plugin_count++] = search.found;
    return PZ_OK;
}

/* libhdf5 takes a filter's output for a whole chunk, and reads on past a shorter one. */
static struct {
    H5Z_func_t filter;
    size_t bytes;
} guard;

static size_t guarded_filter(unsigned flags, size_t value_count, const unsigned values[],
                             size_t bytes, size_t *room, void **buffer)
{
    size_t decoded = guard.filter(flags, value_count, values, bytes, room, buffer);
    if (decoded == 0 || decoded >= guard.bytes)
        return decoded;
    H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_READERROR,
             "the plugin gave %zu bytes for a chunk of %zu", decoded, guard.bytes);
    return 0;
}

enum pz_status pz_plugins_prepare(const struct pz_h5_dataset *dataset, struct pz_error *err)
{
    int count = dataset->layout == H5D_CHUNKED ? H5Pget_nfilters(dataset->creation) : 0;
    bool sees_whole_chunk = true;
    for (int i = 0; i < count; i++) {
        struct pz_h5_filter stored;
        PZ_TRY(pz_h5_dataset_filter(dataset, (unsigned)i, &stored, err));
        uint32_t id = stored.filter.id;
        PZ_TRY(pz_plugins_need(id, stored.name, err));
        if (loaded(id)) {
            H5Z_class2_t filter = *loaded(id);
            if (sees_whole_chunk) {
                guard.filter = filter.filter;
                guard.bytes = dataset->element.stored_bytes;
                for (unsigned axis = 0; axis < dataset->rank; axis++)
                    guard.bytes *= dataset->chunk[axis];
                filter.filter = guarded_filter;
            }
            if (H5Zregister(&filter) < 0)
                return pz_h5_fail(err, "cannot use a plugin");
        }
        sees_whole_chunk &= id == PZ_FILTER_SHUFFLE || id == PZ_FILTER_FLETCHER32;
    }
    return PZ_OK;
}
