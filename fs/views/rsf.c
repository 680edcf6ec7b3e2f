/* NAME.rsf: Madagascar's format, as its programs write it to a pipe: the header, then the values.
 */
#include <inttypes.h>

#include "base/arith.h"
#include "fs/views/format.h"

enum { RANK_MAX = 9 }; /* Madagascar's SF_MAX_DIM */

/* float comes before int, since most of Madagascar's programs take nothing else. */
static const struct pz_view_type types[] = {
    {{PZ_UINT, 1}, .name = "uchar"},      {{PZ_FLOAT, 4}, .name = "float"},
    {{PZ_INT, 2}, .name = "short"},       {{PZ_INT, 4}, .name = "int"},
    {{PZ_FLOAT, 8}, .name = "double"},    {{PZ_INT, 8}, .name = "long"},
    {{PZ_COMPLEX, 8}, .name = "complex"}, {.name = NULL},
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    return pz_view_limit_extents("RSF", array, INT32_MAX, err);
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    static const char end_of_header[] = "\n\f\f\4";
    const struct pz_array *array = &input->meaning->array;
    char word[PZ_HEAD_WORD_MAX];
    FILE *head = pz_head_open(out);

    if (!head)
        return pz_fail_memory(err);
    for (unsigned n = 1; n <= array->rank; n++) {
        const struct pz_axis *axis = &input->meaning->axes[array->rank - n];
        const char role[] = {axis->role, '\0'}, *label = *axis->name ? axis->name : role;

        fprintf(head, "n%u=%" PRIu64 "\nd%u=%.15g\no%u=0\n", n, array->shape[array->rank - n], n,
                axis->spacing > 0 ? axis->spacing : 1, n);
        if (*label)
            fprintf(head, "label%u=\"%s\"\n", n, pz_head_word(label, word));
        if (*axis->unit)
            fprintf(head, "unit%u=\"%s\"\n", n, pz_head_word(axis->unit, word));
    }
    fprintf(head, "esize=%" PRIu32 "\ndata_format=\"native_%s\"\nin=\"stdin\"\n", array->dtype.size,
            input->type->name);
    /* Nine axes with the longest words take less than half of the page. */
    fprintf(head, "%*s", (int)(PZ_VIEW_ALIGNMENT - ftell(head)), end_of_header);
    out->value_bytes = pz_array_bytes(array);
    return pz_head_close(head, err);
}

const struct pz_view_format pz_view_rsf = {.name = "RSF",
                                           .types = types,
                                           .rank_min = 1,
                                           .rank_max = RANK_MAX,
                                           .suits = suits,
                                           .wrap = wrap};
