/* NAME.nhdr: a detached NRRD header, for teem, ITK, VTK and the programs built on them. */
#include <inttypes.h>

#include "fs/axes.h"
#include "fs/views/detached.h"

enum {
    RANK_MAX = 16,        /* teem's NRRD_DIM_MAX */
    FILE_NAME_MAX = 1024, /* the longest name that the kernel passes to FUSE */
};

static const struct pz_view_type types[] = {
    {{PZ_UINT, 1}, .name = "uint8"},
    {{PZ_INT, 1}, .name = "int8"},
    {{PZ_UINT, 2}, .name = "uint16"},
    {{PZ_INT, 2}, .name = "int16"},
    {{PZ_UINT, 4}, .name = "uint32"},
    {{PZ_INT, 4}, .name = "int32"},
    {{PZ_UINT, 8}, .name = "uint64"},
    {{PZ_INT, 8}, .name = "int64"},
    {{PZ_FLOAT, 4}, .name = "float"},
    {{PZ_FLOAT, 8}, .name = "double"},
    {.name = NULL},
};

/* ITK makes the pixel of the one axis that is no domain, and refuses a second such axis. */
static const char *kind_of(const struct pz_meaning *meaning, unsigned axis)
{
    switch (meaning->axes[axis].role) {
    case 's':
        return meaning->array.shape[axis] == 3 ? "RGB-color" : "list";
    case 'c':
        return pz_axis_find(meaning, 's') < meaning->array.rank ? "domain" : "list";
    case 't':
        return "time";
    case '\0':
        return "domain";
    default:
        return "space";
    }
}

/* Every list starts with the fastest axis. */
static void write_axes(const struct pz_meaning *meaning, FILE *head)
{
    const struct pz_axis *axes = meaning->axes;
    unsigned rank = meaning->array.rank;
    bool has_spacing = false, has_role = false, has_name = false;
    char word[PZ_HEAD_WORD_MAX];

    fputs("sizes:", head);
    for (unsigned i = rank; i-- > 0;) {
        fprintf(head, " %" PRIu64, meaning->array.shape[i]);
        has_spacing |= axes[i].spacing > 0;
        has_role |= axes[i].role != '\0';
        has_name |= axes[i].name[0] != '\0';
    }
    if (has_spacing) {
        fputs("\nspacings:", head);
        for (unsigned i = rank; i-- > 0;)
            if (axes[i].spacing > 0 && !pz_axis_is_channel(&axes[i]))
                fprintf(head, " %.15g", axes[i].spacing);
            else
                fputs(" nan", head);
        fputs("\nunits:", head);
        for (unsigned i = rank; i-- > 0;)
            fprintf(head, " \"%s\"", pz_head_word(axes[i].unit, word));
    }
    if (has_role) {
        fputs("\nkinds:", head);
        for (unsigned i = rank; i-- > 0;)
            fprintf(head, " %s", kind_of(meaning, i));
    }
    if (has_role || has_name) {
        fputs("\nlabels:", head);
        for (unsigned i = rank; i-- > 0;)
            fprintf(
                head, " \"%s\"",
                pz_head_word(*axes[i].name ? axes[i].name : (char[]){axes[i].role, '\0'}, word));
    }
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    FILE *head = pz_head_open(out);

    if (!head)
        return pz_fail_memory(err);
    fprintf(head, "NRRD0004\ntype: %s\ndimension: %u\n", input->type->name,
            input->meaning->array.rank);
    write_axes(input->meaning, head);
    fputs("\nendian: little\nencoding: raw\ndata file: ", head);
    size_t name_length = pz_detached_write_name(input->context->raw_name, head);
    fputc('\n', head);
    PZ_TRY(pz_head_close(head, err));
    return name_length > FILE_NAME_MAX
               ? pz_fail(err, PZ_UNSUPPORTED, "the name is too long for NRRD")
               : PZ_OK;
}

const struct pz_view_format pz_view_nrrd = {
    .name = "NRRD", .types = types, .rank_min = 2, .rank_max = RANK_MAX, .wrap = wrap};
