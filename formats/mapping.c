#include "formats/mapping.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNLIMITED UINT64_MAX
/* No index of a selection reaches this, so sums of two cannot overflow. */
#define INDEX_END ((uint64_t)1 << 62)

/* False if it is malformed. */
static bool take_stripe(struct pz_wire_reader *reader, struct pz_mapping_side *side, unsigned axis)
{
    uint64_t start = pz_wire_take(reader, INDEX_END - 1), stride = pz_wire_take(reader, UNLIMITED);
    uint64_t count = pz_wire_take(reader, UNLIMITED), block = pz_wire_take(reader, UNLIMITED);
    struct pz_stripe *stripe = &side->slab.axes[axis];
    *stripe = pz_stripe_dense(start, 0);
    if (count == 0 || block == 0) {
        side->none = true;
        return true;
    }
    if (count > 1) {
        if (block > stride || stride >= INDEX_END)
            return false;
        stripe->stride = stride;
        stripe->block = block;
    }
    stripe->length = pz_mul_capped(count, block);
    struct pz_stripe endless = *stripe;
    endless.length = UNLIMITED;
    uint64_t room = pz_stripe_below(&endless, INDEX_END);
    if (count != UNLIMITED && block != UNLIMITED)
        return stripe->length <= room;
    stripe->length = room;
    bool first = side->open_axis == PZ_LIMITED;
    side->open_axis = axis;
    return first;
}

/* False when out of memory. */
static bool take_blocks(struct pz_wire_reader *reader, struct pz_hyperslab *slab)
{
    uint64_t count = pz_wire_take(reader, reader->left / 2 / slab->rank);
    reader->bad |= count == 0;
    if (reader->bad)
        return true;
    slab->blocks = calloc(count * slab->rank, sizeof *slab->blocks);
    slab->block_count = count;
    slab->block_rank = slab->rank;
    for (size_t i = 0; slab->blocks && i < count * slab->rank; i++) {
        uint64_t start = pz_wire_take(reader, INDEX_END - 1);
        uint64_t length = pz_wire_take(reader, INDEX_END - start);
        reader->bad |= length == 0;
        slab->blocks[i] = (struct pz_range){start, start + length};
    }
    return slab->blocks;
}

/* Likewise. */
static bool take_side(struct pz_wire_reader *reader, struct pz_mapping_side *side)
{
    uint64_t form = pz_wire_take(reader, PZ_SELECT_BLOCKS);
    side->open_axis = PZ_LIMITED;
    side->none = form == PZ_SELECT_NONE;
    side->all = form == PZ_SELECT_ALL;
    if (side->none || side->all)
        return true;
    side->slab.rank = (unsigned)pz_wire_take(reader, PZ_RANK_MAX);
    reader->bad |= side->slab.rank == 0;
    if (form == PZ_SELECT_BLOCKS && !reader->bad)
        return take_blocks(reader, &side->slab);
    for (unsigned axis = 0; axis < side->slab.rank; axis++)
        if (!take_stripe(reader, side, axis))
            reader->bad = true;
    return true;
}

static const char *take_pattern(struct pz_wire_reader *reader, bool *numbered)
{
    const char *name = pz_wire_take_text(reader);
    for (const char *at = strchr(name, '%'); at; at = reader->bad ? NULL : strchr(at + 2, '%')) {
        reader->bad |= at[1] != 'b' && at[1] != '%';
        *numbered |= at[1] == 'b';
    }
    return name;
}

enum pz_status pz_mapping_take(struct pz_wire_reader *reader, struct pz_mapping *out,
                               struct pz_error *err)
{
    *out = (struct pz_mapping){0};
    if (!take_side(reader, &out->target) || !take_side(reader, &out->source))
        return pz_fail_memory(err);
    out->file = take_pattern(reader, &out->numbered);
    out->dataset = take_pattern(reader, &out->numbered);
    /* An unlimited target takes either an unlimited source or an endless series of them. */
    int endless_sources = (out->source.open_axis != PZ_LIMITED) + out->numbered;
    if (reader->bad || endless_sources != (out->target.open_axis != PZ_LIMITED) ||
        out->source.none != out->target.none)
        return pz_fail(err, PZ_DAMAGED, "a mapping is malformed");
    return PZ_OK;
}

void pz_mapping_clear(struct pz_mapping *mapping)
{
    free(mapping->target.slab.blocks);
    free(mapping->source.slab.blocks);
}

char *pz_mapping_name(const char *pattern, uint64_t block)
{
    /* The two bytes of a "%b" become at most 20 digits. */
    char *name = malloc(10 * strlen(pattern) + 1);
    if (!name)
        return NULL;
    char *end = name;
    for (; *pattern; pattern++) {
        if (*pattern == '%' && *++pattern == 'b')
            end += snprintf(end, 21, "%" PRIu64, block);
        else
            *end++ = *pattern;
    }
    *end = '\0';
    return name;
}
