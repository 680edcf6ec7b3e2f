#include "catalog/stack.h"

#include <inttypes.h>

#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "catalog/missing.h"
#include "catalog/stack_section.h"
#include "store/paths.h"

/* A longer plain stack is kept in sections of this many, so a read opens few that it does not need.
 */
enum { SECTION_MEMBERS = 256 };

struct stack {
    const struct pz_group *group;
    const struct pz_series *series;
    struct pz_stack_shape shape;

    /* While it is being built */
    struct pz_parts_job job;
    struct pz_part **parts; /* one for each member, unless the series is plain */
    size_t count;           /* of the members, without those at the end that have not arrived */
    struct pz_mosaic *mosaic;
    uint64_t filled;               /* along the first axis */
    struct pz_wire_writer section; /* the members that are not in the mosaic yet */
    uint64_t section_start;
    size_t section_bytes; /* what all the sections take once they are read */
};

/* What stands for a member that is no array. It fits no stack. */
static const struct pz_array scalar;

static const char *name_at(const struct pz_group *group, const struct pz_series *series, size_t i)
{
    return pz_listing_name(group->listing, series->members[i]);
}

static uint64_t number_at(const struct stack *stack, size_t i)
{
    return pz_series_number(name_at(stack->group, stack->series, i));
}

uint64_t pz_stack_gaps(const struct pz_group *group, const struct pz_series *series)
{
    struct stack stack = {.group = group, .series = series};

    return number_at(&stack, series->count - 1) - number_at(&stack, 0) + 1 - series->count;
}

/* A file that keeps changing is still being written. */
static bool has_not_arrived(enum pz_status failure)
{
    return failure == PZ_NOT_FOUND || failure == PZ_STALE;
}

static void add_shape(struct stack *stack, size_t i, const struct pz_array *array,
                      uint64_t signature)
{
    pz_stack_shape_add(&stack->shape, number_at(stack, i) - number_at(stack, 0), array, signature);
    stack->count = i + 1;
}

static enum pz_status measure_member(void *arg, size_t i, struct pz_item *item,
                                     struct pz_error *err)
{
    struct stack *stack = arg;
    const struct pz_record *record = &item->object.record;
    struct pz_dataset *dataset;

    if (item->kind == PZ_ITEM_DANGLING) {
        if (!has_not_arrived(record->fault))
            add_shape(stack, i, NULL, 0);
    } else if (record->indirect) {
        PZ_TRY(pz_catalog_dataset(stack->group->catalog, &item->object, &dataset, err));
        const struct pz_opened *opened = &dataset->opened;
        add_shape(stack, i, opened->has_array ? &opened->array : &scalar, opened->type_signature);
        PZ_DROP(dataset);
    } else {
        add_shape(stack, i, record->has_array ? &record->array : &scalar, record->type_signature);
    }
    return PZ_OK;
}

static enum pz_status measure(struct stack *stack, struct pz_error *err)
{
    const struct pz_series *series = stack->series;
    struct pz_members_visit visit = {stack->group, series->members, series->count, .arg = stack};

    return pz_group_visit_in_order(&visit, measure_member, err);
}

enum pz_status pz_stack_listed(const struct pz_group *group, const struct pz_series *series,
                               struct pz_item *item, bool *is_listed, struct pz_error *err)
{
    struct stack stack = {.group = group, .series = series};
    struct pz_record *record = &item->object.record;

    pz_group_stack(group, series, item);
    item->in_bulk = true;
    if (!series->is_plain) {
        PZ_TRY(measure(&stack, err));
        record->has_array = pz_stack_array(&stack.shape, &record->array, err) == PZ_OK;
    }
    *is_listed =
        record->has_array &&
        (series->in_other_files || (record->array.rank > 2 && pz_array_is_image(&record->array)));
    return PZ_OK;
}

/* A part in another file goes by its name there, so it outlasts a change to the group's file. */
static struct pz_part *add_part(struct stack *stack, size_t i)
{
    struct pz_record record = pz_listing_record(stack->group->listing, stack->series->members[i]);
    if (*record.target_file)
        return pz_parts_add(&stack->job, record.target_file, record.target_path);
    char *path = pz_path_join(stack->group->place.path, record.name);
    struct pz_part *part = path ? pz_parts_add(&stack->job, ".", path) : NULL;
    free(path);
    return part;
}

static enum pz_status open_parts(struct stack *stack, struct pz_error *err)
{
    size_t count = stack->series->count;

    if (!(stack->parts = calloc(count, sizeof(struct pz_part *))))
        return pz_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        if (!(stack->parts[i] = add_part(stack, i)))
            return pz_fail_memory(err);
    PZ_TRY(pz_parts_open(&stack->job, err));

    for (size_t i = 0; i < count; i++) {
        const struct pz_part *part = stack->parts[i];
        const struct pz_opened *opened = part->dataset ? &part->dataset->opened : NULL;
        pz_parts_depend(&stack->job, part);
        if (opened && opened->has_array)
            add_shape(stack, i, &opened->array, opened->type_signature);
        else if (!has_not_arrived(part->failure))
            add_shape(stack, i, part->failure ? NULL : &scalar, 0);
    }
    return PZ_OK;
}

/* `err` says what is absent. */
static enum pz_status leave_hole(struct stack *stack, uint64_t parts, struct pz_error *err)
{
    const struct pz_catalog *catalog = stack->group->catalog;
    bool new_axis = pz_stack_has_new_axis(&stack->shape);

    stack->filled += parts * (new_axis ? 1 : stack->shape.model.shape[0]);
    if (stack->shape.steady || new_axis || !catalog->settings.fill_missing)
        return pz_missing_report(catalog, &stack->job.whole->opened, err);
    return pz_fail_in(err, "the other members do not show how many frames to fill in");
}

static enum pz_status skip_numbers(struct stack *stack, size_t i, struct pz_error *err)
{
    uint64_t next = i ? number_at(stack, i - 1) + 1 : number_at(stack, 0);

    if (next == number_at(stack, i))
        return PZ_OK;
    pz_error_set(err, PZ_NOT_FOUND, 0, "number %" PRIu64 " is missing between %s and %s", next,
                 name_at(stack->group, stack->series, i - 1),
                 name_at(stack->group, stack->series, i));
    return leave_hole(stack, number_at(stack, i) - next, err);
}

/* Makes room for a part at the end. */
static enum pz_status admit(struct stack *stack, const struct pz_dataset *part,
                            struct pz_error *err)
{
    const struct pz_opened *opened = &part->opened;
    struct pz_opened *whole = &stack->job.whole->opened;

    if (part->error) {
        *err = *part->error;
        return pz_error_status(err);
    }
    stack->filled += pz_stack_has_new_axis(&stack->shape) ? 1 : opened->array.shape[0];
    whole->lossy |= opened->lossy;
    return pz_missing_inherit(whole, opened, err);
}

static enum pz_status append(struct stack *stack, const struct pz_dataset *part,
                             struct pz_error *err)
{
    uint64_t start = stack->filled;

    PZ_TRY(admit(stack, part, err));
    return pz_stack_place(stack->mosaic, start, pz_stack_has_new_axis(&stack->shape),
                          part->opened.volume, &part->opened.array, err);
}

static enum pz_status end_section(struct stack *stack, struct pz_error *err)
{
    struct pz_array array = stack->job.whole->opened.array;
    struct pz_source *source;
    struct pz_volume *section;

    array.shape[0] = stack->filled - stack->section_start;
    PZ_TRY(pz_catalog_source(stack->group->catalog, stack->group->place.file, &source, err));
    enum pz_status status = pz_stack_section_new(source, &stack->section, &array, &section, err);
    PZ_DROP(source);
    PZ_TRY(status);
    status = pz_stack_place(stack->mosaic, stack->section_start, false, section, &array, err);
    stack->section_bytes += section->table_bytes;
    stack->section_start = stack->filled;
    stack->section.length = 0;
    PZ_DROP(section);
    return status;
}

static enum pz_status append_to_section(struct stack *stack, size_t i,
                                        const struct pz_object *member,
                                        const struct pz_dataset *part, struct pz_error *err)
{
    uint64_t start = stack->filled - stack->section_start;
    struct pz_object full = {0};

    PZ_TRY(admit(stack, part, err));
    enum pz_status status =
        pz_object_complete(stack->group->catalog, member, PZ_WANT_STORAGE, &full, err);
    if (status == PZ_OK && (full.record.indirect || !full.record.has_array || full.record.fault))
        status = pz_fail(err, PZ_STALE, "a member changed while it was being opened");
    if (status == PZ_OK)
        pz_stack_section_put(&stack->section, &full, &part->opened.array, start);
    pz_object_clear(&full);
    bool is_last = (i + 1) % SECTION_MEMBERS == 0 || i + 1 == stack->series->count;
    return status == PZ_OK && is_last ? end_section(stack, err) : status;
}

static enum pz_status fail_part(const struct stack *stack, size_t i, struct pz_error *err)
{
    return pz_fail(err, stack->parts[i]->failure, "%s: %s", name_at(stack->group, stack->series, i),
                   stack->parts[i]->message);
}

static enum pz_status append_parts(struct stack *stack, struct pz_error *err)
{
    for (size_t i = 0; i < stack->count; i++) {
        PZ_TRY(skip_numbers(stack, i, err));
        if (stack->parts[i]->dataset)
            PZ_TRY(append(stack, stack->parts[i]->dataset, err));
        else if (fail_part(stack, i, err) == PZ_NOT_FOUND)
            PZ_TRY(leave_hole(stack, 1, err));
        else
            return pz_error_status(err);
    }
    return PZ_OK;
}

/* Each member of a plain series is opened, so that a failure shows now, but little is kept. */
static enum pz_status append_member(void *arg, size_t i, struct pz_item *item, struct pz_error *err)
{
    struct stack *stack = arg;
    struct pz_dataset *dataset;

    PZ_TRY(skip_numbers(stack, i, err));
    PZ_TRY(pz_catalog_part(stack->group->catalog, &item->object, 0, &dataset, err));
    /* In SWMR mode it may have grown since it was listed. The stack shows what was listed. */
    dataset->opened.array = pz_listing_record(stack->group->listing, item->index).array;
    enum pz_status status = stack->series->count > SECTION_MEMBERS
                                ? append_to_section(stack, i, &item->object, dataset, err)
                                : append(stack, dataset, err);
    PZ_DROP(dataset);
    return status;
}

json_t *pz_stack_json_keys(const struct pz_group *group, const struct pz_series *series,
                           size_t count)
{
    const char *first = name_at(group, series, 0), *last = name_at(group, series, count - 1);

    return json_pack("{sI so so sb}", "members", (json_int_t)count, "first_member",
                     pz_text_json(first, strlen(first)), "last_member",
                     pz_text_json(last, strlen(last)), "truncated", count < series->count);
}

static enum pz_status add_json_keys(const struct stack *stack, struct pz_opened *out,
                                    struct pz_error *err)
{
    struct pz_error note;

    if (!(out->json_keys = pz_stack_json_keys(stack->group, stack->series, stack->count)))
        return pz_fail_memory(err);
    if (stack->count == stack->series->count)
        return PZ_OK;
    (void)fail_part(stack, stack->count, &note);
    pz_error_prefix(&note, "the series is incomplete and ends after %zu of its %zu members",
                    stack->count, stack->series->count);
    return pz_opened_note(out, "note", pz_text_json(note.text, strlen(note.text)), err);
}

static enum pz_status build(struct stack *stack, struct pz_error *err)
{
    const struct pz_series *series = stack->series;
    struct pz_opened *out = &stack->job.whole->opened;
    struct pz_members_visit visit = {stack->group, series->members, series->count, PZ_WANT_STORAGE,
                                     .arg = stack};

    PZ_TRY(series->is_plain ? measure(stack, err) : open_parts(stack, err));
    PZ_TRY(pz_stack_array(&stack->shape, &out->array, err));
    out->has_array = true;
    out->type_signature = stack->shape.signature;
    PZ_TRY(add_json_keys(stack, out, err));
    if (series->is_plain && stack->count > PZ_MOSAIC_TILES_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it is made of more than %d pieces", PZ_MOSAIC_TILES_MAX);
    PZ_TRY(pz_mosaic_new(&out->array, NULL, &stack->mosaic, err));
    enum pz_status status = series->is_plain ? pz_group_visit_in_order(&visit, append_member, err)
                                             : append_parts(stack, err);
    return pz_mosaic_finish(stack->mosaic, status, &out->volume, err);
}

static enum pz_status make(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    struct stack *stack = arg;
    const struct pz_place *place = &stack->group->place;
    struct pz_dataset *dataset = pz_dataset_new();

    if (!dataset)
        return pz_fail_memory(err);
    stack->job = (struct pz_parts_job){
        .catalog = stack->group->catalog,
        .file = place->file,
        .kind = PZ_REFERENCE_LINK,
        .open = pz_catalog_part,
        .whole = dataset,
        .outdated = outdated ? PZ_CONTAINER(outdated, struct pz_dataset, ref) : NULL};
    pz_dependencies_merge(&dataset->opened.dependencies,
                          &stack->group->listing->records.answer.dependencies);
    enum pz_status status = build(stack, err);
    free(stack->parts);
    free(stack->section.bytes);
    if (status != PZ_OK)
        pz_error_prefix(err, "%s:%s/%s", place->file->label, place->path[1] ? place->path : "",
                        stack->series->name);
    PZ_TRY(pz_dataset_finish(dataset, place->file, status, err));
    *out = (struct pz_metadata){&dataset->ref, &dataset->opened.dependencies,
                                pz_dataset_bytes(dataset) + stack->section_bytes};
    return PZ_OK;
}

enum pz_status pz_stack_open(const struct pz_group *group, const struct pz_series *series,
                             struct pz_dataset **out, struct pz_error *err)
{
    struct stack stack = {.group = group, .series = series};
    char *first = pz_path_join(group->place.path, name_at(group, series, 0));
    struct pz_metadata_key key = {make, group->place.file, first, 0};
    struct pz_ref *ref = NULL;
    enum pz_status status = first
                                ? pz_metadata_get(group->catalog->metadata, &key, &stack, &ref, err)
                                : pz_fail_memory(err);

    free(first);
    if (status == PZ_OK)
        *out = PZ_CONTAINER(ref, struct pz_dataset, ref);
    return status;
}
