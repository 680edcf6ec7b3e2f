/* NAME.mhd: a MetaImage header, for ITK, VTK and the programs built on them. */
#include <inttypes.h>

#include "fs/axes.h"
#include "fs/views/detached.h"

/* The sizes of the MetaIO library's fixed arrays. */
enum { RANK_MAX = 10, FILE_NAME_MAX = 254 };

static const struct pz_view_type types[] = {
    {{PZ_UINT, 1}, .name = "UCHAR"},
    {{PZ_INT, 1}, .name = "CHAR"},
    {{PZ_UINT, 2}, .name = "USHORT"},
    {{PZ_INT, 2}, .name = "SHORT"},
    {{PZ_UINT, 4}, .name = "UINT"},
    {{PZ_INT, 4}, .name = "INT"},
    {{PZ_UINT, 8}, .name = "ULONG_LONG"},
    {{PZ_INT, 8}, .name = "LONG_LONG"},
    {{PZ_FLOAT, 4}, .name = "FLOAT"},
    {{PZ_FLOAT, 8}, .name = "DOUBLE"},
    {.name = NULL},
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    return pz_view_limit_extents("MetaImage", array, INT32_MAX, err);
}

/* The format has no units, so a comment gives them. */
static void write_spacing(const struct pz_axis *axes, unsigned rank, FILE *head)
{
    char word[PZ_HEAD_WORD_MAX];
    bool known = false;

    for (unsigned i = 0; i < rank; i++)
        known |= axes[i].spacing > 0;
    if (!known)
        return;
    fputs("\nElementSpacing =", head);
    for (unsigned i = rank; i-- > 0;)
        fprintf(head, " %.15g", axes[i].spacing > 0 ? axes[i].spacing : 1);
    fputs("\nComment = units:", head);
    for (unsigned i = rank; i-- > 0;) /* MetaIO keeps 255 characters of it */
        fprintf(head, " %.20s", *axes[i].unit ? pz_head_word(axes[i].unit, word) : "-");
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    const struct pz_meaning *meaning = input->meaning;
    unsigned last = meaning->array.rank - 1;
    /* Channels can only be the fastest axis, which is then part of the pixel. */
    bool has_channels = last >= 2 && pz_axis_is_channel(&meaning->axes[last]);
    unsigned rank = meaning->array.rank - has_channels;
    FILE *head = pz_head_open(out);

    if (!head)
        return pz_fail_memory(err);
    fprintf(head, "ObjectType = Image\nNDims = %u\nDimSize =", rank);
    for (unsigned i = rank; i-- > 0;)
        fprintf(head, " %" PRIu64, meaning->array.shape[i]);
    write_spacing(meaning->axes, rank, head);
    if (has_channels)
        fprintf(head, "\nElementNumberOfChannels = %" PRIu64, meaning->array.shape[last]);
    fprintf(head, "\nElementType = MET_%s\nElementByteOrderMSB = False\nElementDataFile = ",
            input->type->name);
    size_t name_length = pz_detached_write_name(input->context->raw_name, head);
    fputc('\n', head);
    PZ_TRY(pz_head_close(head, err));
    return name_length > FILE_NAME_MAX
               ? pz_fail(err, PZ_UNSUPPORTED, "the name is too long for MetaImage")
               : PZ_OK;
}

const struct pz_view_format pz_view_metaimage = {.name = "MetaImage",
                                                 .types = types,
                                                 .rank_min = 2,
                                                 .rank_max = RANK_MAX,
                                                 .suits = suits,
                                                 .wrap = wrap};
