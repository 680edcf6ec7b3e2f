#include "catalog/stack.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/wait.h"
#include "catalog/missing.h"
#include "volume/mosaic/mosaic.h"

struct part {
    struct pz_dataset *dataset; /* with an array; NULL if there is `error` */
    struct pz_error *error;
};

struct stack {
    struct pz_catalog *catalog;
    const struct pz_series *series;
    struct pz_opened *out;
    struct part *parts;
    size_t count;                  /* without the absent ones at the end */
    const struct pz_opened *model; /* the first part that is there */
    bool same_length;              /* along the first axis, for all that are there */
    bool steady;                   /* there are some before the last, and they all agree in it */
    bool new_axis;
};

static enum pz_status no_stack(struct pz_error *err)
{
    return pz_fail(err, PZ_UNSUPPORTED, "the members are not arrays of one type and frame shape");
}

static enum pz_status find_part(struct stack *stack, const struct pz_place *group, const char *name,
                                struct pz_dataset **out, struct pz_error *err)
{
    char *path = pz_text_format("%s/%s", strcmp(group->path, "/") ? group->path : "", name);
    if (!path)
        return pz_fail_memory(err);
    struct pz_place place = {0};
    struct pz_record found = {0};
    enum pz_status status = pz_catalog_resolve(stack->catalog, group->file, path,
                                               &stack->out->dependencies, &place, &found, err);
    if (status == PZ_OK && found.kind == PZ_RECORD_DATASET)
        status = pz_catalog_dataset(stack->catalog, &place, 0, out, err);
    if (*out)
        pz_dependencies_merge(&stack->out->dependencies, &(*out)->opened.dependencies);
    pz_place_clear(&place);
    free(path);
    return status;
}

static bool fits(const struct pz_opened *part, const struct pz_opened *model)
{
    const struct pz_array *a = &part->array, *b = &model->array;
    return part->has_array && a->rank > 0 && a->rank == b->rank &&
           pz_dtype_equal(a->dtype, b->dtype) &&
           memcmp(a->shape + 1, b->shape + 1, (a->rank - 1) * sizeof *a->shape) == 0 &&
           (!part->volume || !model->volume ||
            pz_signatures_match(part->type_signature, model->type_signature));
}

/* A part that cannot be reached is kept with its error, since the others may still form a stack. */
static enum pz_status open_part(struct stack *stack, const struct pz_place *group, size_t index,
                                struct pz_error *err)
{
    struct part *part = &stack->parts[index];
    const char *name = stack->series->parts[index];
    enum pz_status status = pz_interrupted() ? pz_fail(err, PZ_INTERRUPTED, "interrupted")
                                             : find_part(stack, group, name, &part->dataset, err);
    if (status != PZ_NOT_FOUND)
        stack->count = index + 1;
    if (status == PZ_OK) {
        if (part->dataset && !stack->model)
            stack->model = &part->dataset->opened;
        return part->dataset && fits(&part->dataset->opened, stack->model) ? PZ_OK : no_stack(err);
    }
    pz_error_prefix(err, "%s", name);
    if (status == PZ_INTERRUPTED || status == PZ_NO_MEMORY)
        return status;
    stack->out->dependencies.unsure |= !pz_status_rests_on_files(status);
    part->error = malloc(sizeof *part->error);
    if (!part->error)
        return pz_fail_memory(err);
    *part->error = *err;
    return PZ_OK;
}

static void compare_lengths(struct stack *stack)
{
    stack->same_length = true;
    for (size_t i = 0; i < stack->count; i++) {
        const struct pz_dataset *dataset = stack->parts[i].dataset;
        if (!dataset)
            continue;
        stack->same_length &= dataset->opened.array.shape[0] == stack->model->array.shape[0];
        if (i + 1 < stack->count)
            stack->steady = stack->same_length;
    }
    /* Equal arrays of rank 2 are the frames themselves. The bytes are the same either way. */
    stack->new_axis = stack->model->array.rank == 2 && stack->same_length;
}

/* A part that is not there is taken to be as long as the first. */
static uint64_t length_of(const struct stack *stack, const struct pz_dataset *dataset)
{
    return stack->new_axis ? 1 : (dataset ? &dataset->opened : stack->model)->array.shape[0];
}

static uint64_t skipped_before(const struct stack *stack, size_t index)
{
    const uint64_t *numbers = stack->series->numbers;
    return index == 0 ? 0 : numbers[index] - numbers[index - 1] - 1;
}

static enum pz_status find_array(const struct stack *stack, struct pz_array *out,
                                 struct pz_error *err)
{
    const struct pz_array *model = &stack->model->array;
    *out = *model;
    if (stack->new_axis)
        *out = (struct pz_array){model->dtype, 3, {0, model->shape[0], model->shape[1]}};
    uint64_t total = 0;
    for (size_t i = 0; i < stack->count; i++)
        if (!pz_add(total, pz_mul_capped(skipped_before(stack, i), length_of(stack, NULL)),
                    &total) ||
            !pz_add(total, length_of(stack, stack->parts[i].dataset), &total))
            total = UINT64_MAX;
    out->shape[0] = total;
    return pz_array_check(out, err);
}

/* `err` says what is absent. */
static enum pz_status leave_hole(const struct stack *stack, struct pz_error *err)
{
    if (stack->steady || stack->new_axis || !stack->catalog->settings.fill_missing)
        return pz_missing_report(stack->catalog, stack->out, err);
    return pz_fail_in(err, "the other members do not show how many frames to fill in");
}

static enum pz_status add_part(const struct stack *stack, const struct part *part, uint64_t at,
                               struct pz_mosaic *mosaic, struct pz_error *err)
{
    if (!part->dataset || part->dataset->error) {
        const struct pz_error *error = part->dataset ? part->dataset->error : part->error;
        *err = *error;
        bool absent = !part->dataset && err->status == PZ_NOT_FOUND;
        return absent ? leave_hole(stack, err) : pz_error_status(err);
    }
    const struct pz_opened *opened = &part->dataset->opened;
    struct pz_stripe stripes[PZ_RANK_MAX + 1] = {pz_stripe_dense(at, 1)}, from[PZ_RANK_MAX];
    for (unsigned axis = 0; axis < opened->array.rank; axis++)
        stripes[axis + 1] = from[axis] = pz_stripe_dense(0, opened->array.shape[axis]);
    struct pz_stripe *to = stack->new_axis ? stripes : stripes + 1;
    to->start = at;
    stack->out->lossy |= opened->lossy;
    PZ_TRY(pz_missing_inherit(stack->out, opened, err));
    return pz_mosaic_add(mosaic, to, opened->volume, from, err);
}

static enum pz_status add_parts(const struct stack *stack, struct pz_mosaic *mosaic,
                                struct pz_error *err)
{
    uint64_t at = 0;
    for (size_t i = 0; i < stack->count; i++) {
        if (skipped_before(stack, i) > 0) {
            pz_error_set(err, PZ_NOT_FOUND, 0, "number %" PRIu64 " is missing between %s and %s",
                         stack->series->numbers[i - 1] + 1, stack->series->parts[i - 1],
                         stack->series->parts[i]);
            PZ_TRY(leave_hole(stack, err));
            at += skipped_before(stack, i) * length_of(stack, NULL);
        }
        PZ_TRY(add_part(stack, &stack->parts[i], at, mosaic, err));
        at += length_of(stack, stack->parts[i].dataset);
    }
    return PZ_OK;
}

static json_t *name_json(const struct pz_series *series, size_t index)
{
    return pz_text_json(series->parts[index], strlen(series->parts[index]));
}

static enum pz_status describe(const struct stack *stack, struct pz_error *err)
{
    const struct pz_series *series = stack->series;
    struct pz_opened *out = stack->out;
    out->notes =
        json_pack("{ss sI so so sb}", "layout", "stack", "members", (json_int_t)stack->count,
                  "first_member", name_json(series, 0), "last_member",
                  name_json(series, stack->count - 1), "truncated", stack->count < series->count);
    if (!out->notes)
        return pz_fail_memory(err);
    if (stack->count == series->count)
        return PZ_OK;
    struct pz_error note = *stack->parts[stack->count].error;
    pz_error_prefix(&note, "the series is incomplete and ends after %zu of its %zu members",
                    stack->count, series->count);
    return pz_opened_note(out, "note", pz_text_json(note.text, strlen(note.text)), err);
}

static enum pz_status join(struct stack *stack, const struct pz_place *group, struct pz_error *err)
{
    struct pz_opened *out = stack->out;
    for (size_t i = 0; i < stack->series->count; i++)
        PZ_TRY(open_part(stack, group, i, err));
    if (!stack->model)
        return no_stack(err);
    compare_lengths(stack);
    PZ_TRY(find_array(stack, &out->array, err));
    out->has_array = true;
    PZ_TRY(describe(stack, err));
    struct pz_mosaic *mosaic = NULL;
    PZ_TRY(pz_mosaic_new(&out->array, NULL, &mosaic, err));
    PZ_TRY(pz_mosaic_finish(mosaic, add_parts(stack, mosaic, err), &out->volume, err));
    return pz_opened_note(out, "lossy", json_boolean(out->lossy), err);
}

enum pz_status pz_stack_open(struct pz_catalog *catalog, const struct pz_place *group,
                             const struct pz_series *series, struct pz_opened *out,
                             struct pz_error *err)
{
    struct stack stack = {.catalog = catalog, .series = series, .out = out};
    stack.parts = calloc(series->count, sizeof *stack.parts);
    if (!stack.parts)
        return pz_fail_memory(err);
    enum pz_status status = join(&stack, group, err);
    for (size_t i = 0; i < series->count; i++) {
        PZ_DROP(stack.parts[i].dataset);
        free(stack.parts[i].error);
    }
    free(stack.parts);
    return status;
}
