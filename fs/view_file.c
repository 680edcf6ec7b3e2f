#include "fs/view_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "catalog/description.h"
#include "fs/operations.h"
#include "fs/views/csv.h"

bool pz_view_file_opens(const struct pz_view_name *name)
{
    /* A header for data that cannot be read fails too, while the reader can still be told. */
    return name->view == PZ_VIEW_CSV || (name->search->opening && name->view != PZ_VIEW_JSON);
}

bool pz_view_file_is_slow(enum pz_view view, const struct pz_array *array)
{
    return view != PZ_VIEW_RAW && (view != PZ_VIEW_NPY || array->dtype.kind == PZ_RECORD);
}

/* These show the stored values in the stored shape, whatever the file's author meant by them. */
static bool shows_stored(const struct pz_view_name *name)
{
    return (name->view == PZ_VIEW_RAW || name->view == PZ_VIEW_NPY || name->view == PZ_VIEW_JSON) &&
           (!name->chain || pz_chain_only_selects(name->chain));
}

static enum pz_status get_meaning(const struct pz_view_name *name, const struct pz_array *stored,
                                  struct pz_meaning *out, struct pz_error *err)
{
    *out = (struct pz_meaning){.array = *stored};
    if (shows_stored(name) && !pz_view_file_is_slow(name->view, stored))
        return PZ_OK;
    PZ_TRY(pz_item_meaning(&name->names->group, name->shown->item, stored, out, err));
    if (shows_stored(name)) {
        if (out->array.rank != stored->rank)
            memset(out->axes, 0, sizeof out->axes);
        out->array = *stored;
    }
    return PZ_OK;
}

/* A SWMR dataset can have grown since it was listed. The file then shows the part listed. */
static enum pz_status check_readable(const struct pz_dataset *dataset,
                                     const struct pz_array *listed, struct pz_error *err)
{
    if (dataset->error) {
        /* The name exists, so ENOENT would mislead even if a missing source is the cause. */
        *err = *dataset->error;
        return err->status = err->status == PZ_DENIED ? PZ_DENIED : PZ_DAMAGED;
    }
    const struct pz_array *array = &dataset->opened.volume->array;
    bool holds = pz_dtype_equal(array->dtype, listed->dtype) && array->rank == listed->rank;

    for (unsigned axis = 0; holds && axis < listed->rank; axis++)
        holds = array->shape[axis] >= listed->shape[axis];
    return holds ? PZ_OK : pz_fail(err, PZ_STALE, "the dataset has changed since it was listed");
}

/* Makes the description of a dataset that of what a chain makes of it. Returns 0, or -1. */
static int revise_description(json_t *json, const char *chain, const struct pz_meaning *result)
{
    const struct pz_array *array = &result->array;
    char dtype[PZ_DTYPE_NAME_MAX];
    json_t *shape = json_array();
    int failed = json_object_set(json, "source_shape", json_object_get(json, "shape"));

    for (unsigned axis = 0; axis < array->rank; axis++)
        failed |= json_array_append_new(shape, json_integer((json_int_t)array->shape[axis]));
    failed |= json_object_update_new(
        json, json_pack("{so ss so sI}", "selection", pz_text_json(chain, strlen(chain)), "dtype",
                        pz_dtype_name(array->dtype, dtype), "shape", shape, "bytes",
                        (json_int_t)pz_array_bytes(array)));
    json_object_del(json, "value");
    json_object_del(json, "true_shape");
    json_object_del(json, "true_dtype");
    if (result->fields && array->dtype.kind == PZ_RECORD)
        failed |= json_object_set_new(json, "fields", json_deep_copy(result->fields));
    else
        json_object_del(json, "fields");
    return failed | pz_axes_to_json(result->axes, array->rank, json);
}

/* A lookup needs only the size, which can be remembered for any number of datasets. */
static enum pz_status describe_dataset(const struct pz_view_name *name, struct pz_found *found,
                                       struct pz_error *err)
{
    const struct pz_group *group = &name->names->group;
    struct pz_described_text text = {0};

    PZ_TRY(pz_item_describe(group, name->shown->item, name->search->opening, &text, err));
    found->wrapping.head = text.bytes;
    found->wrapping.head_bytes = text.length;
    found->stamp = pz_hash(found->stamp, &text.stamp, sizeof text.stamp);
    return PZ_OK;
}

static enum pz_status describe_result(const struct pz_view_name *name,
                                      const struct pz_meaning *result, struct pz_found *found,
                                      struct pz_error *err)
{
    const struct pz_group *group = &name->names->group;
    struct pz_described_text whole = {0};

    PZ_TRY(pz_item_describe(group, name->shown->item, true, &whole, err));
    json_t *json = json_loads(whole.bytes, JSON_ALLOW_NUL, NULL);
    free(whole.bytes);
    char *text =
        json && revise_description(json, name->chain, result) == 0 ? pz_json_text(json) : NULL;
    json_decref(json);
    return pz_found_text(found, text, err);
}

/*
 * The raw file that a detached header refers to. That of a plain selection starts from the stored
 * shape, so it must be cut to the true one first. False if the name is too long.
 */
static bool name_raw_file(const struct pz_view_name *name, const struct pz_array *stored,
                          const struct pz_array *meant, char out[PZ_NAME_ROOM])
{
    const char *chain = name->chain ? name->chain : "";
    char crop[PZ_RANK_MAX * sizeof "@..18446744073709551615"] = "", *end = crop;

    if (pz_array_bytes(meant) != pz_array_bytes(stored) && pz_chain_only_selects(chain))
        for (unsigned axis = 0; axis < meant->rank; axis++)
            end += sprintf(end, "%c0..%" PRIu64, axis ? ',' : '@', meant->shape[axis]);
    if (snprintf(out, PZ_NAME_ROOM, "%s%s%s.raw", name->shown->text, crop, chain) >= PZ_NAME_ROOM)
        return false;
    if (*crop || *chain)
        pz_names_give_way(name->names, out);
    return true;
}

static enum pz_status make(const struct pz_view_name *name, const struct pz_facts *facts,
                           struct pz_operand *operand, struct pz_found *found, struct pz_error *err)
{
    const struct pz_array *array = &operand->meaning.array;
    struct pz_wrapping *wrapping = &found->wrapping;
    char raw_name[PZ_NAME_ROOM];

    if (!name_raw_file(name, &facts->array, array, raw_name))
        return pz_fail(err, PZ_TOO_LARGE, "the name is too long");
    if (name->chain) {
        PZ_TRY(pz_chain_apply(name->chain, operand, err));
        if (name->view == PZ_VIEW_JSON)
            return describe_result(name, &operand->meaning, found, err);
    }

    found->stamp = pz_hash(found->stamp, array->shape, array->rank * sizeof *array->shape);
    const struct pz_view_context context = {raw_name, name->search->tree->catalog,
                                            name->names->group.place.file, found->stamp};
    PZ_TRY(pz_view_wrap(name->view, operand, &context, wrapping, err));
    /* The meaning in a header can come from a file that the values do not depend on. */
    if (wrapping->head)
        found->stamp = pz_hash(found->stamp, wrapping->head, wrapping->head_bytes);
    found->array = *array;
    found->volume = operand->volume ? PZ_HOLD(operand->volume) : NULL;
    return PZ_OK;
}

enum pz_status pz_view_file_make(const struct pz_view_name *name, const struct pz_facts *facts,
                                 const struct pz_dataset *dataset, struct pz_found *found,
                                 struct pz_error *err)
{
    struct pz_meaning meaning;
    struct pz_operand operand;

    found->stamp = pz_hash_text(facts->stamp, name->chain ? name->chain : "");
    if (name->view == PZ_VIEW_JSON && !name->chain)
        return describe_dataset(name, found, err);
    if (!facts->has_array)
        return pz_csv_wrap_strings(name->search->tree->catalog, &name->shown->item->object,
                                   found->stamp, &found->wrapping, err);
    if (dataset) {
        PZ_TRY(check_readable(dataset, &facts->array, err));
        pz_files_keep(&found->kept, &dataset->opened.dependencies);
    }
    PZ_TRY(get_meaning(name, &facts->array, &meaning, err));
    pz_operand_init(&operand, &meaning, dataset ? dataset->opened.volume : NULL);
    enum pz_status status = make(name, facts, &operand, found, err);
    pz_operand_clear(&operand);
    json_decref(meaning.fields);
    return status;
}
