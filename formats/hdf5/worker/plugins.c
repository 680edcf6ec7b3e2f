#include "formats/hdf5/worker/plugins.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "codecs/pipeline.h"
#include "formats/hdf5/filter_adapter.h"
#include "formats/hdf5/worker/driver.h"
#include "formats/hdf5/worker/shared.h"

enum {
    PLUGINS_MAX = 64,       /* more than there are registered filters */
    SEARCH_LASTS_MS = 1000, /* so a plugin that is installed meanwhile is soon found */
};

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
                 "; plugins that lie among the sources are loaded only through plugin_path");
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

/* HDF5_PLUGIN_PATH was not set with this SOURCE in mind, so it must not lead into it. */
static void try_everywhere(struct search *search)
{
    pz_heartbeat_reading(true);
    for (char *const *folder = given_folders; *folder; folder++)
        try_folder(search, *folder, strlen(*folder), true);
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

static const char *where_to_get(uint32_t id)
{
    enum { VBZ = 32020 };
    return id == VBZ ? "It comes from https://github.com/nanoporetech/vbz_compression"
                     : "Most come with the Python package hdf5plugin or from "
                       "https://github.com/HDFGroup/hdf5_plugins";
}

/* Fails unless someone can decode the filter. `stored_name` is what the file calls it. */
static enum pz_status find_decoder(uint32_t id, const char *stored_name, struct pz_error *err)
{
    const struct pz_codec *codec = pz_codec_find(id);
    if (loaded(id) || (codec ? !codec->is_partial : H5Zfilter_avail((H5Z_filter_t)id) > 0))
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
    if (!search.found && codec) /* which says itself what it cannot decode */
        return PZ_OK;
    if (!search.found)
        return pz_fail(
            err, PZ_UNSUPPORTED,
            "filter %u (%s) needs an HDF5 plugin, and none was found%s. %s; name the folder with "
            "-o plugin_path=DIR or in HDF5_PLUGIN_PATH",
            id, name, search.remark, where_to_get(id));
    if (plugin_count == PLUGINS_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "more than %d plugins are in use", PLUGINS_MAX);
    plugins[plugin_count++] = search.found;
    return PZ_OK;
}

/* The filters that any of the first chunks went through, as a mask. One page of the index is cheap.
 */
static uint32_t filters_in_use(const struct pz_h5_dataset *dataset)
{
    hsize_t corner[H5S_MAX_RANK] = {0};
    uint32_t used = 0;
    for (size_t i = 0; i < PZ_HDF5_PAGE_CHUNKS_MAX; i++) {
        struct pz_chunk_place place = {0};
        if (pz_driver_locate(dataset->id, corner, &place) >= 0)
            used |= ~place.skipped;
        unsigned axis = dataset->rank;
        for (;
             axis > 0 && (corner[axis - 1] += dataset->chunk[axis - 1]) >= dataset->shape[axis - 1];
             axis--)
            corner[axis - 1] = 0;
        if (axis == 0)
            break;
    }
    return used;
}

enum pz_status pz_plugins_check(const struct pz_h5_dataset *dataset, unsigned index,
                                const struct pz_h5_filter *stored, struct pz_error *err)
{
    struct pz_pipeline alone = {.filters = &stored->filter, .filter_count = 1};
    enum pz_status status = pz_filter_is_built_in(&stored->filter)
                                ? pz_pipeline_check(&alone, err)
                                : find_decoder(stored->filter.id, stored->name, err);
    return status != PZ_OK && filters_in_use(dataset) >> index & 1 ? status : PZ_OK;
}

/*
 * Stands between libhdf5 and the plugin whose output is the chunk. HDF5 1 reads on past an output
 * that is too short, and HDF5 2 refuses any but a whole chunk, even at the dataset's edge.
 */
static struct {
    H5Z_func_t filter;
    size_t needed;      /* up to the last element that is read */
    size_t chunk_bytes; /* 0 if another filter follows, which needs the true length */
} guard;

static size_t guarded_filter(unsigned flags, size_t value_count, const unsigned values[],
                             size_t bytes, size_t *room, void **buffer)
{
    size_t decoded = guard.filter(flags, value_count, values, bytes, room, buffer);
    if (decoded == 0)
        return 0;
    if (decoded < guard.needed) {
        H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_READERROR,
                 "the plugin gave %zu bytes for a chunk of %zu", decoded, guard.needed);
        return 0;
    }
    if (decoded < guard.chunk_bytes) {
        void *whole = realloc(*buffer, guard.chunk_bytes);
        if (!whole)
            return 0;
        *buffer = whole;
        *room = guard.chunk_bytes;
    }
    return guard.chunk_bytes ? guard.chunk_bytes : decoded;
}

enum pz_status pz_plugins_prepare(const struct pz_h5_dataset *dataset, const hsize_t *corner,
                                  const hsize_t *count, struct pz_error *err)
{
    int filter_count = dataset->layout == H5D_CHUNKED ? H5Pget_nfilters(dataset->creation) : 0;
    struct pz_chunk_place place = {0};
    if (filter_count <= 0 || pz_driver_locate(dataset->id, corner, &place) < 0)
        return PZ_OK; /* H5Dread() runs no filter, or says what is wrong */

    size_t last = 0, chunk_bytes = dataset->element.stored_bytes;
    for (unsigned axis = 0; axis < dataset->rank; axis++) {
        last = last * dataset->chunk[axis] + count[axis] - 1;
        chunk_bytes *= dataset->chunk[axis];
    }
    bool sees_whole_chunk = true;
    for (int i = 0; i < filter_count; i++) {
        struct pz_h5_filter stored;
        if (place.skipped >> i & 1)
            continue;
        PZ_TRY(pz_h5_dataset_filter(dataset, (unsigned)i, &stored, err));
        uint32_t id = stored.filter.id;
        PZ_TRY(find_decoder(id, stored.name, err));
        if (loaded(id)) {
            H5Z_class2_t filter = *loaded(id);
            if (sees_whole_chunk) {
                guard.filter = filter.filter;
                guard.needed = (last + 1) * dataset->element.stored_bytes;
                guard.chunk_bytes = chunk_bytes;
                filter.filter = guarded_filter;
            }
            if (H5Zregister(&filter) < 0)
                return pz_h5_fail(err, "cannot use a plugin");
        }
        sees_whole_chunk &= id == PZ_FILTER_SHUFFLE || id == PZ_FILTER_FLETCHER32;
        chunk_bytes = 0;
    }
    return PZ_OK;
}
