/* NAME.mrc: MRC2014, for IMOD, ChimeraX and the other programs of electron microscopy. */
#include <float.h>
#include <stdlib.h>

#include "base/arith.h"
#include "fs/axes.h"
#include "fs/views/format.h"
#include "fs/views/stacking.h"

/* Triples are in the order x, y, z. */
struct header {
    int32_t extent[3], mode, start[3], cell_extent[3];
    float cell_angstroms[3], cell_angles[3];
    int32_t axis_order[3];
    float min, max, mean;
    int32_t space_group, extended_header_bytes;
    char unused[12];
    int32_t version;
    char unused_too[84];
    float origin[3];
    char magic[4];
    uint8_t byte_order[4];
    float rms;
    int32_t label_count;
    char labels[10][80];
};
_Static_assert(sizeof(struct header) == 1024, "the header has no gaps");

enum space_group { IMAGE_STACK = 0, VOLUME = 1, VOLUME_STACK = 401 };

static const struct pz_view_type types[] = {
    {{PZ_INT, 1}, .code = 0},
    {{PZ_UINT, 2}, .code = 6},
    {{PZ_INT, 2}, .code = 1},
    {{PZ_FLOAT, 2}, .code = 12},
    {{PZ_FLOAT, 4}, .code = 2},
    {{PZ_COMPLEX, 8}, .code = 4},
    {.name = NULL},
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    const uint64_t *frame = array->shape + array->rank - 2;
    const struct pz_array stack = {.rank = 3,
                                   .shape = {pz_array_frame_count(array), frame[0], frame[1]}};

    return pz_view_limit_extents("MRC", &stack, INT32_MAX, err);
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    const struct pz_meaning *meaning = input->meaning;
    bool is_volume = pz_axis_find(meaning, 'z') < meaning->array.rank;

    PZ_TRY(suits(&meaning->array, err)); /* again, since the axes may have moved */
    struct header *header = malloc(sizeof *header);
    if (!header)
        return pz_fail_memory(err);
    *header = (struct header){
        .mode = input->type->code,
        .cell_angles = {90, 90, 90},
        .axis_order = {1, 2, 3},
        /* The format's way to say that the statistics are unknown. They would take a whole pass. */
        .min = 0,
        .max = -1,
        .mean = -2,
        .rms = -1,
        .space_group = !is_volume                ? IMAGE_STACK
                       : meaning->array.rank > 3 ? VOLUME_STACK
                                                 : VOLUME,
        .version = 20140,
        .magic = {'M', 'A', 'P', ' '},
        .byte_order = {0x44, 0x44},
    };
    for (int i = 0; i < 3; i++) {
        uint64_t extent = pz_stacking_extent(meaning, "xyz"[i]);
        double angstroms =
            10 * pz_axis_spacing_in(pz_stacking_axis(meaning, "xyz"[i]), "nm") * (double)extent;
        header->extent[i] = header->cell_extent[i] = (int32_t)extent;
        header->cell_angstroms[i] = angstroms < FLT_MAX ? (float)angstroms : 0;
    }
    header->extent[2] = (int32_t)pz_array_frame_count(&meaning->array);

    *out = (struct pz_wrapping){.head = (char *)header,
                                .head_bytes = sizeof *header,
                                .value_bytes = pz_array_bytes(&meaning->array)};
    return PZ_OK;
}

const struct pz_view_format pz_view_mrc = {.name = "MRC",
                                           .types = types,
                                           .rank_min = 2,
                                           .rank_max = PZ_RANK_MAX,
                                           .widens = true,
                                           .order = "tczyx",
                                           .suits = suits,
                                           .wrap = wrap};
