#include "catalog/description.h"

#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "catalog/values.h"
#include "volume/mosaic/mosaic.h"

#define STACK_LAYOUT "stack"

/* A listing's word for a plain member: these flags, and above them the size of its text or 0. */
enum {
    OPENED = 1,
    LOSSY = 2,
    UNREADABLE = 4,
    SAYS_NOTHING = 8, /* it means just its stored array */
    SAYS_COMMON = 16, /* it means that, with the listing's `common_axes` */
    CLAIMED = 32,
    SIZE_SHIFT = 6,
};

enum {
    /* So many sizes of one listing are found alone: describing a neighbour can take long. */
    LONE_MISSES = 2,
    /* After that each miss finds twice as many as the last, from and up to these counts. */
    BATCH_MIN = 16,
    BATCH_DOUBLINGS = 8,
};

/* `last_value` is the text of a further "value", or NULL. */
static char *write_text(json_t *object, const char *last_value)
{
    char *text = NULL;
    size_t length;
    FILE *out = object ? open_memstream(&text, &length) : NULL;
    const char *key, *before = "";
    json_t *value;
    bool failed = false;

    if (!out)
        return NULL;
    __fsetlocking(out, FSETLOCKING_BYCALLER); /* jansson writes each token by itself */
    fputc('{', out);
    json_object_foreach (object, key, value) {
        fprintf(out, "%s\n  ", before);
        failed |= pz_json_write_member(key, value, out) != 0;
        before = ",";
    }
    if (last_value)
        fprintf(out, ",\n  \"value\":%s", last_value);
    fputs("\n}\n", out);
    if (fclose(out) != 0 || failed) {
        free(text);
        return NULL;
    }
    return text;
}

char *pz_json_text(json_t *object)
{
    return write_text(object, NULL);
}

static json_t *count_json(uint64_t count)
{
    return count > INT64_MAX ? json_null() : json_integer((json_int_t)count);
}

/* The functions that add to an object return 0, or -1 when out of memory, as jansson does. */
static int set_array(json_t *json, const struct pz_array *array)
{
    char name[PZ_DTYPE_NAME_MAX];

    if (!array)
        return json_object_update_new(json, json_pack("{snsnsn}", "dtype", "shape", "bytes"));
    return json_object_update_new(json,
                                  json_pack("{sssoso}", "dtype", pz_dtype_name(array->dtype, name),
                                            "shape", pz_json_shape(array->rank, array->shape),
                                            "bytes", count_json(pz_array_bytes(array))));
}

static int set_record(json_t *json, const struct pz_record *record)
{
    int failed =
        json_object_set_new(json, "chunks",
                            record->chunk_rank ? pz_json_shape(record->chunk_rank, record->chunk)
                                               : json_null()) |
        json_object_set_new(json, "stored_bytes", count_json(record->stored_bytes));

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

static json_t *description_json(const struct pz_description *description)
{
    const struct pz_record *record = &description->object.record;
    json_t *json = json_object();
    int failed = set_array(json, record->has_array ? &record->array : NULL);

    if (description->error && !record->is_text)
        failed |= pz_text_json_set(json, "error", description->error);
    if (*record->layout)
        failed |= pz_text_json_set(json, "layout", record->layout) |
                  json_object_set_new(json, "lossy", json_boolean(record->lossy));
    else if (!description->error)
        failed |= pz_text_json_set(json, "description_error", record->reason);
    if (*record->layout && !description->is_stack)
        failed |= set_record(json, record);
    if (description->error && !record->no_raw_form)
        json_object_del(json, "value");
    if (description->json_keys)
        failed |= json_object_update_new(json, json_deep_copy(description->json_keys));
    if (!failed)
        return json;
    json_decref(json);
    return NULL;
}

json_t *pz_description_json(const struct pz_description *description)
{
    if (description->value &&
        json_object_set_new(description->json, "value",
                            json_loads(description->value, JSON_DECODE_ANY, NULL)) != 0)
        return NULL;
    return json_incref(description->json);
}

void pz_description_clear(struct pz_description *description)
{
    pz_object_clear(&description->object);
    json_decref(description->json_keys);
    json_decref(description->json);
    pz_interpretation_clear(&description->interpretation);
    PZ_DROP(description->dataset);
}

/* The word of a plain member of a listed group, or NULL. */
static _Atomic uint32_t *word_of(const struct pz_group *group, const struct pz_item *item)
{
    return item->is_listed && !item->is_link && item->kind == PZ_ITEM_DATASET &&
                   pz_item_is_plain(item)
               ? &group->listing->described[item->index]
               : NULL;
}

static enum pz_status open_item(const struct pz_group *group, const struct pz_item *item,
                                struct pz_dataset **out, struct pz_error *err)
{
    _Atomic uint32_t *word = word_of(group, item);

    PZ_TRY(pz_item_open(group->catalog, group, item, out, err));
    if (word)
        *word |= OPENED | (*out)->opened.lossy * LOSSY | ((*out)->error ? UNREADABLE : 0);
    return PZ_OK;
}

static enum pz_status try_opening(void *group, size_t position, struct pz_item *item,
                                  struct pz_error *err)
{
    struct pz_dataset *dataset = NULL;

    (void)position;
    PZ_TRY(open_item(group, item, &dataset, err));
    PZ_DROP(dataset);
    return PZ_OK;
}

static enum pz_status find_size(void *group, size_t position, struct pz_item *item,
                                struct pz_error *err);

/* The flags of all the members of a plain series together. It opens those that have not been. */
static enum pz_status series_flags(const struct pz_group *group, const struct pz_series *series,
                                   uint32_t *flags, struct pz_error *err)
{
    _Atomic uint32_t *words = group->listing->described;
    uint32_t *members = calloc(series->count, sizeof *members);
    /* In a walk over the group, their sizes will be wanted too. */
    bool sizing = group->listing->misses > LONE_MISSES;
    struct pz_members_visit visit = {group,
                                     members,
                                     0,
                                     sizing ? PZ_WANT_ALL : PZ_WANT_STORAGE,
                                     sizing ? find_size : try_opening,
                                     (void *)group};

    if (!members)
        return pz_fail_memory(err);
    for (size_t i = 0; i < series->count; i++)
        if (!(words[series->members[i]] & OPENED))
            members[visit.count++] = series->members[i];
    enum pz_status status = pz_group_visit(&visit, err);
    free(members);
    for (size_t i = 0; i < series->count; i++)
        *flags |= words[series->members[i]];
    return status;
}

static enum pz_status gather(const struct pz_group *group, const struct pz_item *item,
                             unsigned wanted, struct pz_description *out, struct pz_error *err)
{
    const struct pz_series *series = item->series;
    struct pz_record *record = &out->object.record;
    uint32_t flags = UNREADABLE;

    if (series) {
        out->is_stack = true;
        *record = item->object.record;
        record->layout = STACK_LAYOUT;
        record->codec = "";
    } else {
        PZ_TRY(pz_object_complete(group->catalog, &item->object, wanted | PZ_WANT_SUMMARY,
                                  &out->object, err));
    }
    /* A stack that is sure to open need not be built. */
    if (series && series->is_plain && series->count <= PZ_MOSAIC_TILES_MAX &&
        pz_stack_gaps(group, series) == 0) {
        flags = 0;
        PZ_TRY(series_flags(group, series, &flags, err));
    }
    if (!(flags & UNREADABLE)) {
        record->lossy = flags & LOSSY;
        out->json_keys = pz_stack_json_keys(group, series, series->count);
        return out->json_keys ? PZ_OK : pz_fail_memory(err);
    }

    PZ_TRY(open_item(group, item, &out->dataset, err));
    const struct pz_opened *opened = &out->dataset->opened;
    record->has_array = opened->has_array;
    record->array = opened->array;
    record->lossy |= opened->lossy;
    out->error = out->dataset->error ? out->dataset->error->text : NULL;
    out->json_keys = json_incref(opened->json_keys);
    return PZ_OK;
}

enum pz_status pz_item_description(const struct pz_group *group, const struct pz_item *item,
                                   unsigned wanted, struct pz_description *out,
                                   struct pz_error *err)
{
    const struct pz_record *record = &out->object.record;
    json_t *value = NULL;

    PZ_TRY(gather(group, item, wanted & (PZ_WANT_DETAILS | PZ_WANT_ATTRIBUTES), out, err));
    if (!(wanted & PZ_WANT_DETAILS))
        return PZ_OK;
    if (!(out->json = description_json(out)))
        return pz_fail_memory(err);
    if (!record->has_array)
        return PZ_OK;
    out->value = !item->series && !out->error && *record->value ? record->value : NULL;
    if (!item->series && !out->value && !json_object_get(out->json, "value"))
        PZ_TRY(pz_dataset_value(group->catalog, out->dataset, &value, err));
    if (value && json_object_set_new(out->json, "value", value) != 0)
        return pz_fail_memory(err);
    PZ_TRY(pz_interpret(group, item, &record->array, out->json, out->value, &out->interpretation,
                        err));
    if (json_object_get(out->interpretation.keys, "value"))
        out->value = NULL;
    return pz_interpretation_to_json(&out->interpretation, &record->array, out->json) == 0
               ? PZ_OK
               : pz_fail_memory(err);
}

struct text {
    struct pz_ref ref;
    struct pz_dependencies dependencies; /* of the record; the key stands for the dataset's */
    char *bytes;
    bool is_borrowed;           /* some of it comes from other files, which may change alone */
    struct pz_array stored;     /* what the meaning was found for */
    struct pz_meaning *meaning; /* NULL if the file says nothing */
};

static void destroy_text(struct pz_ref *ref)
{
    struct text *text = PZ_CONTAINER(ref, struct text, ref);

    pz_dependencies_clear(&text->dependencies);
    if (text->meaning)
        json_decref(text->meaning->fields);
    free(text->meaning);
    free(text->bytes);
    free(text);
}

struct request {
    const struct pz_group *group;
    const struct pz_item *item;
};

static enum pz_status make_text(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_description description = {0};
    struct text *text = calloc(1, sizeof *text);

    (void)outdated;
    if (!text)
        return pz_fail_memory(err);
    pz_ref_init(&text->ref, destroy_text);
    enum pz_status status = pz_item_description(
        request->group, request->item, PZ_WANT_DETAILS | PZ_WANT_ATTRIBUTES, &description, err);
    struct pz_interpretation *found = &description.interpretation;
    if (found->says_anything && (text->meaning = malloc(sizeof *text->meaning))) {
        *text->meaning = found->meaning;
        json_incref(found->meaning.fields);
    }
    if (status == PZ_OK && found->says_anything == (text->meaning != NULL))
        text->bytes = write_text(description.json, description.value);
    text->stored = description.object.record.array;
    text->is_borrowed = found->dependencies.unsure;
    for (size_t i = 0; i < found->dependencies.count; i++)
        text->is_borrowed |=
            strcmp(found->dependencies.items[i].path, request->group->place.file->path) != 0;
    pz_dependencies_merge(&text->dependencies, &found->dependencies);
    if (description.object.records)
        pz_dependencies_merge(&text->dependencies,
                              &description.object.records->answer.dependencies);
    text->dependencies.unsure |=
        description.dataset && description.dataset->opened.dependencies.unsure;
    pz_dependencies_seal(&text->dependencies);
    pz_description_clear(&description);
    if (!text->bytes) {
        PZ_DROP(text);
        return status == PZ_OK ? pz_fail_memory(err) : status;
    }
    *out = (struct pz_metadata){&text->ref, &text->dependencies,
                                sizeof *text + strlen(text->bytes) +
                                    (text->meaning ? sizeof *text->meaning : 0)};
    return PZ_OK;
}

/* The members of a large group mostly mean the same, so the listing keeps the first one's axes. */
static uint32_t meaning_flag(struct pz_listing *listing, const struct text *text)
{
    const struct pz_meaning *meaning = text->meaning;
    struct pz_axis *common = listing->common_axes, *copy;

    if (!meaning)
        return SAYS_NOTHING;
    if (meaning->fields || !pz_array_equal(&meaning->array, &text->stored))
        return 0;
    if (!common && (copy = malloc(sizeof meaning->axes))) {
        memcpy(copy, meaning->axes, sizeof meaning->axes);
        if (atomic_compare_exchange_strong(&listing->common_axes, &common, copy))
            return SAYS_COMMON;
        free(copy);
    }
    for (size_t i = 0; common && i < PZ_RANK_MAX; i++)
        if (!pz_axis_equal(&common[i], &meaning->axes[i]))
            return 0;
    return common ? SAYS_COMMON : 0;
}

/* Other threads may add flags meanwhile, and a stack's description rests on them. */
static void store_size(_Atomic uint32_t *word, size_t size, uint32_t flag)
{
    uint32_t added = (size <= UINT32_MAX >> SIZE_SHIFT ? (uint32_t)size << SIZE_SHIFT : 0) | flag;

    for (uint32_t old = *word;
         !atomic_compare_exchange_weak(word, &old, old % (1 << SIZE_SHIFT) | added);)
        continue;
}

static enum pz_status get_text(const struct pz_group *group, const struct pz_item *item,
                               struct text **out, struct pz_error *err)
{
    /* The group in which a dataset is shown bears on its meaning, so that is what the key names. */
    struct pz_metadata_key key = {make_text, group->place.file, group->place.path, 0};
    struct request request = {group, item};
    struct pz_metadata made = {0};
    struct pz_facts facts;

    if (item->in_bulk) {
        PZ_TRY(make_text(&request, NULL, &made, err));
    } else {
        PZ_TRY(pz_item_facts(group->catalog, group, item, &facts, NULL, err));
        key.variant = pz_hash_text(facts.stamp, item->name);
        PZ_TRY(pz_metadata_get(group->catalog->metadata, &key, &request, &made.object, err));
    }
    *out = PZ_CONTAINER(made.object, struct text, ref);

    /* In SWMR mode the text can change while the listing stays, so the latest size replaces it. */
    _Atomic uint32_t *word = word_of(group, item);
    if (word && !(*out)->is_borrowed)
        store_size(word, strlen((*out)->bytes), meaning_flag(group->listing, *out));
    return PZ_OK;
}

static enum pz_status find_size(void *group, size_t position, struct pz_item *item,
                                struct pz_error *err)
{
    struct text *text = NULL;

    (void)position;
    /* If only describing it crashes libhdf5, it must be opened from a record of its own. */
    item->in_bulk = *item->object.record.layout;
    item->object.parts *= item->in_bulk;
    PZ_TRY(get_text(group, item, &text, err));
    PZ_DROP(text);
    return PZ_OK;
}

void pz_group_find_sizes(const struct pz_group *group, size_t *next, size_t count)
{
    const struct pz_listing *listing = group->listing;
    size_t first = *next, end = *next = pz_min(first + count, listing->count);
    uint32_t *members = calloc(count, sizeof *members);
    struct pz_members_visit visit = {group, members, 0, PZ_WANT_ALL, find_size, (void *)group};
    struct pz_error ignored;

    for (size_t index = first; members && index < end; index++) {
        if (atomic_fetch_or(&listing->described[index], CLAIMED) >= CLAIMED)
            continue;
        struct pz_record record = pz_listing_record(listing, index);
        if (record.kind == PZ_RECORD_DATASET && !record.indirect)
            members[visit.count++] = (uint32_t)index;
    }
    (void)pz_group_visit(&visit, &ignored); /* a failure recurs for whoever asks about the member */
    free(members);
}

/* The item's word, or 0. If it is one of many that are unknown, this describes a batch of them. */
static uint32_t load_word(const struct pz_group *group, const struct pz_item *item)
{
    _Atomic uint32_t *word = word_of(group, item);
    size_t next = item->index;

    if (!word)
        return 0;
    if (*word < CLAIMED) {
        unsigned misses = group->listing->misses++;
        if (misses >= LONE_MISSES)
            pz_group_find_sizes(group, &next,
                                (size_t)BATCH_MIN << pz_min(misses - LONE_MISSES, BATCH_DOUBLINGS));
    } else if (*word == CLAIMED) {
        /* Another thread has it in a request. By the time the next one is done, so is that. */
        pz_group_find_sizes(group, &next, 2 * (size_t)PZ_RECORDS_PER_REQUEST);
    }
    return *word;
}

enum pz_status pz_item_meaning(const struct pz_group *group, const struct pz_item *item,
                               const struct pz_array *stored, struct pz_meaning *out,
                               struct pz_error *err)
{
    struct text *text = NULL;

    *out = (struct pz_meaning){.array = *stored};
    if (item->series || !pz_item_needs_record(item)) {
        struct pz_interpretation found = {0};
        enum pz_status status = pz_interpret(group, item, stored, NULL, NULL, &found, err);
        if (status == PZ_OK) {
            *out = found.meaning;
            json_incref(out->fields);
        }
        pz_interpretation_clear(&found);
        return status;
    }
    uint32_t word = load_word(group, item);
    if (word & SAYS_COMMON)
        memcpy(out->axes, group->listing->common_axes, sizeof out->axes);
    if (word & (SAYS_NOTHING | SAYS_COMMON))
        return PZ_OK;
    PZ_TRY(get_text(group, item, &text, err));
    if (text->meaning) {
        *out = *text->meaning;
        json_incref(out->fields);
    }
    /* A SWMR dataset may have grown since `stored` was found, or since it was described. */
    if (text->meaning && out->array.rank == stored->rank &&
        pz_array_bytes(&out->array) == pz_array_bytes(&text->stored))
        memcpy(out->array.shape, stored->shape, sizeof stored->shape);
    PZ_DROP(text);
    return PZ_OK;
}

enum pz_status pz_item_describe(const struct pz_group *group, const struct pz_item *item,
                                bool with_bytes, struct pz_described_text *out,
                                struct pz_error *err)
{
    size_t known = with_bytes ? 0 : load_word(group, item) >> SIZE_SHIFT;
    struct text *text = NULL;

    *out = (struct pz_described_text){NULL, known, known};
    if (known)
        return PZ_OK;
    PZ_TRY(get_text(group, item, &text, err));
    out->bytes = with_bytes ? strdup(text->bytes) : NULL;
    out->length = strlen(text->bytes);
    out->stamp = text->is_borrowed ? pz_hash_text(0, text->bytes) : out->length;
    PZ_DROP(text);
    return out->bytes || !with_bytes ? PZ_OK : pz_fail_memory(err);
}
