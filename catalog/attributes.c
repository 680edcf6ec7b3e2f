#include "catalog/attributes.h"

#include "catalog/links.h"
#include "catalog/metadata_cache.h"
#include "store/paths.h"

enum { PARSED_BYTES_PER_BYTE = 8 }; /* jansson allocates each number and each string by itself */

struct request {
    struct pz_catalog *catalog;
    struct pz_place place;
    bool is_group; /* and its path passes through no link */
};

static void destroy(struct pz_ref *ref)
{
    struct pz_attributed *attributed = PZ_CONTAINER(ref, struct pz_attributed, ref);

    pz_dependencies_clear(&attributed->dependencies);
    pz_object_clear(&attributed->object);
    json_decref(attributed->attributes);
    free(attributed);
}

static enum pz_status fetch(const struct request *request, struct pz_attributed *out,
                            struct pz_error *err)
{
    struct pz_file *file = request->place.file;
    struct pz_object found = {0};

    if (request->is_group)
        return pz_catalog_member(request->catalog, &request->place, "", PZ_WANT_ATTRIBUTES,
                                 &out->object, err);
    enum pz_status status = pz_catalog_resolve(request->catalog, file, request->place.path,
                                               &out->dependencies, &found, err);
    if (status == PZ_OK)
        status = pz_object_complete(
            request->catalog, &found,
            found.record.has_attributes || file->is_folder ? PZ_WANT_ATTRIBUTES : 0, &out->object,
            err);
    pz_object_clear(&found);
    if (!pz_status_rests_on_files(status))
        return status;
    pz_object_clear(&out->object);
    out->object.record = (struct pz_record){.attributes = ""};
    if (!file->is_folder)
        return PZ_OK;

    /* A store keeps its version when a member appears deep inside it. */
    char *path = pz_path_join(file->path, request->place.path);
    if (path)
        pz_dependencies_add(&out->dependencies, path, &(struct pz_version){0});
    free(path);
    return path ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status make(void *request, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    struct pz_attributed *made = calloc(1, sizeof *made);

    (void)outdated;
    if (!made)
        return pz_fail_memory(err);
    pz_ref_init(&made->ref, destroy);
    enum pz_status status = fetch(request, made, err);
    const char *text = status == PZ_OK ? made->object.record.attributes : "";
    made->attributes = json_loads(*text ? text : "{}", JSON_ALLOW_NUL, NULL);
    if (status != PZ_OK || !made->attributes) {
        destroy(&made->ref);
        return status == PZ_OK ? pz_fail_memory(err) : status;
    }
    if (made->object.records)
        pz_dependencies_merge(&made->dependencies, &made->object.records->answer.dependencies);
    pz_dependencies_seal(&made->dependencies);
    *out = (struct pz_metadata){&made->ref, &made->dependencies,
                                sizeof *made + PARSED_BYTES_PER_BYTE * strlen(text)};
    return PZ_OK;
}

static enum pz_status get(struct request request, struct pz_attributed **out, struct pz_error *err)
{
    struct pz_metadata_key key = {make, request.place.file, request.place.path, request.is_group};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(request.catalog->metadata, &key, &request, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_attributed, ref);
    return PZ_OK;
}

enum pz_status pz_group_attributes(struct pz_catalog *catalog, const struct pz_place *group,
                                   struct pz_attributed **out, struct pz_error *err)
{
    return get((struct request){catalog, *group, true}, out, err);
}

enum pz_status pz_path_attributes(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_attributed **out,
                                  struct pz_error *err)
{
    return get((struct request){catalog, {file, (char *)path}, false}, out, err);
}
