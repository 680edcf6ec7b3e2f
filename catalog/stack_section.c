#include "catalog/stack_section.h"

struct section {
    struct pz_volume volume;
    struct pz_source *source;
    /* Once set it stays, since visitors keep the volumes in it without a reference. */
    struct pz_volume *_Atomic opened;
    struct pz_wire_writer members;
    uint8_t bytes[]; /* of `members` */
};

enum pz_status pz_stack_place(struct pz_mosaic *stack, uint64_t start, bool new_axis,
                              struct pz_volume *volume, const struct pz_array *array,
                              struct pz_error *err)
{
    struct pz_stripe stripes[PZ_RANK_MAX + 1] = {pz_stripe_dense(0, 1)}, from[PZ_RANK_MAX];
    struct pz_stripe *to = new_axis ? stripes : stripes + 1;

    for (unsigned axis = 0; axis < array->rank; axis++)
        stripes[axis + 1] = from[axis] = pz_stripe_dense(0, array->shape[axis]);
    to->start = start;
    return pz_mosaic_add(stack, to, volume, from, err);
}

void pz_stack_section_put(struct pz_wire_writer *members, const struct pz_object *member,
                          const struct pz_array *shown, uint64_t start)
{
    struct pz_record record = member->record;

    record.name = member->place.path;
    pz_record_put(members, &record);
    pz_wire_put(members, start);
    pz_wire_put_shape(members, shown->rank, shown->shape);
}

static enum pz_status open_member(const struct section *section, struct pz_wire_reader *reader,
                                  struct pz_mosaic *mosaic, struct pz_error *err)
{
    const struct pz_source *source = section->source;
    struct pz_record record;

    pz_record_take(reader, &record);
    struct pz_opened opened = {.has_array = true, .array = record.array};
    struct pz_array shown = record.array;
    uint64_t start = pz_wire_take(reader, UINT64_MAX);
    shown.rank = pz_wire_take_shape(reader, shown.shape);

    enum pz_status status =
        source->format->open(source->context, source->file, record.name, &record, &opened, err);
    if (status == PZ_OK)
        status = pz_stack_place(mosaic, start, shown.rank < section->volume.array.rank,
                                opened.volume, &shown, err);
    PZ_DROP(opened.volume);
    pz_dependencies_clear(&opened.dependencies);
    json_decref(opened.json_keys);
    return status;
}

static enum pz_status open_members(const struct section *section, struct pz_volume **out,
                                   struct pz_error *err)
{
    struct pz_wire_reader reader = pz_wire_read(&section->members);
    struct pz_mosaic *mosaic;
    enum pz_status status = PZ_OK;

    PZ_TRY(pz_mosaic_new(&section->volume.array, NULL, &mosaic, err));
    while (status == PZ_OK && reader.left > 0)
        status = open_member(section, &reader, mosaic, err);
    return pz_mosaic_finish(mosaic, status, out, err);
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    struct section *section = PZ_CONTAINER(volume, struct section, volume);
    struct pz_volume *opened = section->opened, *none = NULL;

    if (!opened) {
        PZ_TRY(open_members(section, &opened, err));
        if (!atomic_compare_exchange_strong(&section->opened, &none, opened))
            PZ_DROP(opened); /* another reader was faster */
        opened = section->opened;
    }
    return opened->visit(opened, box, visitor, err);
}

static void destroy(struct pz_ref *ref)
{
    struct section *section = PZ_CONTAINER(ref, struct section, volume.ref);
    struct pz_volume *opened = section->opened;

    PZ_DROP(opened);
    PZ_DROP(section->source);
    free(section);
}

enum pz_status pz_stack_section_new(struct pz_source *source, const struct pz_wire_writer *members,
                                    const struct pz_array *array, struct pz_volume **out,
                                    struct pz_error *err)
{
    struct pz_volume *model;

    PZ_TRY(pz_wire_check(members, err));
    struct section *section = malloc(sizeof *section + members->length);
    if (!section)
        return pz_fail_memory(err);
    *section = (struct section){.volume = {.array = *array, .visit = visit},
                                .source = PZ_HOLD(source),
                                .members = {.bytes = section->bytes, .length = members->length}};
    memcpy(section->bytes, members->bytes, members->length);
    pz_ref_init(&section->volume.ref, destroy);

    /* The planner must know how the chunks lie before any is read. */
    if (open_members(section, &model, err) != PZ_OK) {
        destroy(&section->volume.ref);
        return pz_error_status(err);
    }
    section->volume.identity = model->identity;
    section->volume.chunking = model->chunking;
    section->volume.overdraw = model->overdraw;
    section->volume.table_bytes = model->table_bytes + members->length;
    PZ_DROP(model);
    *out = &section->volume;
    return PZ_OK;
}
