#include "catalog/description.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"

struct description {
    struct pz_ref ref;
    struct pz_dependencies dependencies;
    char *text;
};

struct request {
    struct pz_catalog *catalog;
    const struct pz_group *group;
    const struct pz_item *item;
    struct pz_place place;
};

char *pz_json_text(json_t *object)
{
    char *text = NULL;
    size_t length;
    FILE *out = object ? open_memstream(&text, &length) : NULL;
    const char *key, *before = "{";
    json_t *value;
    bool failed = false;

    if (!out)
        return NULL;
    json_object_foreach (object, key, value) {
        fprintf(out, "%s\n  \"%s\":", before, key); /* the outermost keys are our own */
        failed |= json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0;
        before = ",";
    }
    fputs("\n}\n", out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}

/* The functions that add to an object return 0, or -1 when out of memory, as jansson does. */
static int set_text(json_t *json, const char *key, const char *text)
{
    return json_object_set_new(json, key, pz_text_json(text, strlen(text)));
}

static json_t *shape_json(unsigned rank, const uint64_t *shape)
{
    json_t *list = json_array();

    for (unsigned axis = 0; list && axis < rank; axis++) {
        if (json_array_append_new(list, json_integer((json_int_t)shape[axis])) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

static json_t *count_json(uint64_t count)
{
    return count > INT64_MAX ? json_null() : json_integer((json_int_t)count);
}

static int set_array(json_t *json, const struct pz_array *array)
{
    char name[PZ_DTYPE_NAME_MAX];

    if (!array)
        return json_object_update_new(json, json_pack("{snsnsn}", "dtype", "shape", "bytes"));
    return json_object_update_new(json,
                                  json_pack("{sssoso}", "dtype", pz_dtype_name(array->dtype, name),
                                            "shape", shape_json(array->rank, array->shape), "bytes",
                                            count_json(pz_array_bytes(array))));
}

static int set_record(json_t *json, const struct pz_record *record)
{
    json_t *chunks =
        record->chunk_rank ? shape_json(record->chunk_rank, record->chunk) : json_null();
    int failed = set_text(json, "layout", record->layout) |
                 json_object_update_new(
                     json, json_pack("{so so sb}", "chunks", chunks, "stored_bytes",
                                     count_json(record->stored_bytes), "lossy", record->lossy));

    if (record->unwritten_chunks)
        failed |=
            json_object_set_new(json, "unwritten_chunks", count_json(record->unwritten_chunks));
    if (*record->details)
        failed |=
            json_object_update_missing_new(json, json_loads(record->details, JSON_ALLOW_NUL, NULL));
    if (*record->attributes)
        failed |= json_object_set_new(json, "attributes",
                                      json_loads(record->attributes, JSON_ALLOW_NUL, NULL));
    if (record->no_raw_form)
        failed |= json_object_set_new(json, "raw_form", json_false());
    return failed;
}

static enum pz_status fill(const struct request *request, const struct pz_dataset *dataset,
                           json_t *json, struct pz_error *err)
{
    const struct pz_opened *opened = &dataset->opened;
    const struct pz_place *place = &request->place;
    int failed = set_array(json, opened->has_array ? &opened->array : NULL);

    if (dataset->error)
        failed |= set_text(json, "error", dataset->error->text);
    if (!request->item->series) {
        struct pz_answer answer = {0};
        struct pz_record record = {0};
        enum pz_status status =
            pz_catalog_record(request->catalog, place->file, place->path,
                              PZ_WANT_ALL & ~PZ_WANT_STORAGE, &answer, &record, err);
        if (status == PZ_OK && *record.layout)
            failed |= set_record(json, &record);
        else if (!dataset->error)
            failed |=
                set_text(json, "description_error", status == PZ_OK ? record.reason : err->text);
        pz_answer_clear(&answer);
        if (status != PZ_OK && !pz_status_rests_on_files(status))
            return pz_fail_in(err, "%s:%s", place->file->label, place->path);
    }
    if (opened->notes)
        failed |= json_object_update_new(json, json_deep_copy(opened->notes));
    return failed ? pz_fail_memory(err) : PZ_OK;
}

static void destroy(struct pz_ref *ref)
{
    struct description *description = PZ_CONTAINER(ref, struct description, ref);

    pz_dependencies_clear(&description->dependencies);
    free(description->text);
    free(description);
}

static enum pz_status make(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_dataset *dataset;

    PZ_TRY(pz_item_open(request->catalog, request->group, request->item, &dataset, err));
    struct description *description = calloc(1, sizeof *description);
    json_t *json = json_object();
    enum pz_status status =
        description && json ? fill(request, dataset, json, err) : pz_fail_memory(err);

    if (status == PZ_OK && !(description->text = pz_json_text(json)))
        status = pz_fail_memory(err);
    if (status == PZ_OK) {
        pz_ref_init(&description->ref, destroy);
        pz_dependencies_merge(&description->dependencies, &dataset->opened.dependencies);
        *out = (struct pz_made){&description->ref, &description->dependencies,
                                strlen(description->text) + 160 * description->dependencies.count};
    } else {
        free(description);
    }
    json_decref(json);
    PZ_DROP(dataset);
    return status;
}

static char *narrow(const char *text, const char *selection, const struct pz_array *selected)
{
    json_t *json = json_loads(text, JSON_ALLOW_NUL, NULL);
    char *result = NULL;

    if (json && json_object_set(json, "source_shape", json_object_get(json, "shape")) == 0 &&
        set_text(json, "selection", selection) == 0 && set_array(json, selected) == 0)
        result = pz_json_text(json);
    json_decref(json);
    return result;
}

enum pz_status pz_item_describe(struct pz_catalog *catalog, const struct pz_group *group,
                                const struct pz_item *item, const char *selection,
                                const struct pz_array *selected, char **out, struct pz_error *err)
{
    /* Two recipes, because a stack can have the name of a dataset. */
    static const struct pz_recipe of_dataset = {make, .exclusive = true},
                                  of_stack = {make, .exclusive = true};
    struct request request = {.catalog = catalog, .group = group, .item = item};
    struct pz_ref *ref = NULL;

    PZ_TRY(pz_item_place(group, item, &request.place, err));
    enum pz_status status =
        pz_metadata_cache_get(catalog->metadata, item->series ? &of_stack : &of_dataset,
                              request.place.file, request.place.path, &request, &ref, err);
    pz_place_clear(&request.place);
    PZ_TRY(status);

    const char *text = PZ_CONTAINER(ref, struct description, ref)->text;
    *out = selection ? narrow(text, selection, selected) : strdup(text);
    pz_ref_drop(ref);
    return *out ? PZ_OK : pz_fail_memory(err);
}
