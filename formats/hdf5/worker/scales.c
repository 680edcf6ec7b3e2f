/*
 * DIMENSION_LIST holds addresses, and to find the path of one libhdf5 walks the whole file each
 * time. So a scale is first looked for under its NAME, and otherwise in the result of one walk.
 */
#include "formats/hdf5/worker/scales.h"

#include <stdlib.h>

#include "base/grow.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/hdf5/worker/shared.h"
#include "formats/hdf5/worker/values.h"

#define PLACEHOLDER_NAME "This is a netCDF dimension but not a netCDF variable."

enum {
    LINKS_WALKED_MAX = 200000, /* a few seconds, and about 10 MB */
    SCALES_OF_AXIS_MAX = 64,
};

struct link {
    uint64_t address;
    char *path; /* without the first slash */
};

static struct {
    bool is_done;
    struct pz_version version; /* of the file */
    struct link *links;        /* by address */
    size_t count, capacity;
} walk;

void pz_scales_release(void)
{
    for (size_t i = 0; i < walk.count; i++)
        free(walk.links[i].path);
    free(walk.links);
    memset(&walk, 0, sizeof walk);
}

static herr_t keep_link(hid_t group, const char *path, const pz_h5_link *link, void *starved)
{
    (void)group;
    pz_heartbeat_step();
    if (link->type != H5L_TYPE_HARD)
        return 0;
    char *copy = PZ_GROW(walk.links, walk.capacity, walk.count + 1) ? strdup(path) : NULL;
    if (copy)
        walk.links[walk.count++] = (struct link){pz_h5_link_address(link), copy};
    *(bool *)starved = !copy;
    return !copy || walk.count == LINKS_WALKED_MAX;
}

static int by_address(const void *a, const void *b)
{
    const struct link *x = a, *y = b;

    return (x->address > y->address) - (x->address < y->address);
}

static json_t *path_by_walking(hid_t object, const struct pz_version *version, uint64_t address)
{
    if (!walk.is_done || memcmp(&walk.version, version, sizeof *version) != 0) {
        PZ_H5_SCOPED hid_t root = H5Gopen2(object, "/", H5P_DEFAULT);
        bool starved = false;

        pz_scales_release();
        pz_h5_visit_links(root, H5_INDEX_NAME, H5_ITER_NATIVE, keep_link, &starved);
        if (starved)
            return NULL;
        if (walk.links)
            qsort(walk.links, walk.count, sizeof *walk.links, by_address);
        memcpy(&walk.version, version, sizeof *version);
        walk.is_done = true;
    }
    const struct link *found = walk.links ? bsearch(&(struct link){address, NULL}, walk.links,
                                                    walk.count, sizeof *walk.links, by_address)
                                          : NULL;
    json_t *path = found ? json_sprintf("/%s", found->path) : NULL; /* which must be UTF-8 */
    return path ? path : json_null();
}

/* netCDF keeps a scale in the variable's group or in one above it. NULL if it is in none. */
static json_t *path_by_name(hid_t scale, uint64_t address, const char *group)
{
    json_t *attribute = pz_json_attribute(scale, "NAME"), *path = NULL;
    const char *name = json_string_value(attribute);

    for (const char *end = name && *name && !strchr(name, '/') ? strchr(group, '\0') : NULL;
         end && !path; end = memrchr(group, '/', (size_t)(end - group))) {
        pz_h5_link link;
        path = json_sprintf("%.*s/%s", group[1] ? (int)(end - group) : 0, group, name);
        if (!path || pz_h5_get_link(scale, json_string_value(path), &link, H5P_DEFAULT) < 0 ||
            link.type != H5L_TYPE_HARD || pz_h5_link_address(&link) != address) {
            json_decref(path);
            path = NULL;
        }
    }
    json_decref(attribute);
    return path;
}

static json_t *path_json(hid_t dataset, hobj_ref_t address, const struct pz_request *request)
{
    PZ_H5_SCOPED hid_t scale = address ? pz_h5_open_address(dataset, address) : H5I_INVALID_HID;
    json_t *path = scale < 0 ? json_null() : path_by_name(scale, address, request->path);

    return path ? path : path_by_walking(dataset, &request->version, address);
}

bool pz_scales_add(json_t *details, const struct pz_h5_dataset *dataset,
                   const struct pz_request *request)
{
    if (dataset->rank == 0 || H5Aexists(dataset->id, "DIMENSION_LIST") <= 0)
        return true;
    PZ_H5_SCOPED hid_t attribute = H5Aopen(dataset->id, "DIMENSION_LIST", H5P_DEFAULT);
    PZ_H5_SCOPED hid_t space = H5Aget_space(attribute);
    PZ_H5_SCOPED hid_t type = H5Tvlen_create(H5T_STD_REF_OBJ);
    hvl_t lists[H5S_MAX_RANK] = {0};
    if (H5Sget_simple_extent_npoints(space) != dataset->rank || H5Aread(attribute, type, lists) < 0)
        return true;

    json_t *json = json_array();
    for (const hvl_t *list = lists; list < lists + dataset->rank; list++) {
        json_t *paths = json_array();
        for (size_t i = 0; list->p && i < pz_min(list->len, SCALES_OF_AXIS_MAX); i++)
            paths =
                pz_json_append(paths, path_json(dataset->id, ((hobj_ref_t *)list->p)[i], request));
        json = pz_json_append(json, paths);
    }
    pz_h5_reclaim(type, space, lists);
    return pz_json_set(details, "dimension_scales", json);
}

bool pz_scales_is_placeholder(const struct pz_h5_dataset *dataset)
{
    if (dataset->rank != 1 || H5Aexists(dataset->id, "NAME") <= 0)
        return false;
    json_t *name = pz_json_attribute(dataset->id, "NAME");
    bool is_placeholder = json_is_string(name) && strncmp(json_string_value(name), PLACEHOLDER_NAME,
                                                          strlen(PLACEHOLDER_NAME)) == 0;
    json_decref(name);
    return is_placeholder;
}
