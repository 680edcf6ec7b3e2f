#include "formats/mapping.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNLIMITED UINT64_MAX
/* No index of a selection reaches this, so sums of two cannot overflow. */
#define INDEX_END ((uint64_t)1 << 62)

static bool take_word(const char **text, const char *word)
{
    if (strncmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    return true;
}

static bool take_number(const char **text, uint64_t *out)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *out = strtoull(*text, &end, 10);
    *text = end;
    return take_word(text, " ");
}

static bool take_stripe(const char **text, struct pz_mapping_side *side, unsigned axis)
{
    uint64_t start, stride, count, block;
    if (!take_number(text, &start) || !take_number(text, &stride) || !take_number(text, &count) ||
        !take_number(text, &block) || start >= INDEX_END)
        return false;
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

static enum pz_status malformed(struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED, "a mapping is malformed");
}

static enum pz_status take_blocks(const char **text, struct pz_hyperslab *slab,
                                  struct pz_error *err)
{
    uint64_t count;
    if (!take_number(text, &count) || count == 0 || count > strlen(*text) / 4 / slab->rank)
        return malformed(err);
    slab->blocks = calloc(count * slab->rank, sizeof *slab->blocks);
    if (!slab->blocks)
        return pz_fail_memory(err);
    slab->block_count = count;
    slab->block_rank = slab->rank;
    for (size_t i = 0; i < count * slab->rank; i++) {
        uint64_t start, length;
        if (!take_number(text, &start) || !take_number(text, &length) || start >= INDEX_END ||
            length == 0 || length > INDEX_END - start)
            return malformed(err);
        slab->blocks[i] = (struct pz_range){start, start + length};
    }
    return PZ_OK;
}

static enum pz_status take_side(const char **text, struct pz_mapping_side *side,
                                struct pz_error *err)
{
    side->open_axis = PZ_LIMITED;
    side->none = take_word(text, "none ");
    side->all = !side->none && take_word(text, "all ");
    if (side->none || side->all)
        return PZ_OK;
    bool regular = take_word(text, "regular ");
    uint64_t rank;
    if ((!regular && !take_word(text, "blocks ")) || !take_number(text, &rank) || rank == 0 ||
        rank > PZ_RANK_MAX)
        return malformed(err);
    side->slab.rank = (unsigned)rank;
    if (!regular)
        return take_blocks(text, &side->slab, err);
    for (unsigned axis = 0; axis < rank; axis++)
        if (!take_stripe(text, side, axis))
            return malformed(err);
    return PZ_OK;
}

static enum pz_status take_name(const char **text, char **out, bool *numbered, struct pz_error *err)
{
    size_t digits = strspn(*text, "0123456789abcdef");
    if (digits % 2 != 0 || (*text)[digits] != ';')
        return malformed(err);
    char *name = *out = calloc(digits / 2 + 1, 1);
    if (!name)
        return pz_fail_memory(err);
    for (size_t i = 0; i < digits; i += 2)
        name[i / 2] = (char)strtoul((char[]){(*text)[i], (*text)[i + 1], 0}, NULL, 16);
    *text += digits + 1;
    for (const char *at = strchr(name, '%'); at; at = strchr(at + 2, '%')) {
        if (at[1] != 'b' && at[1] != '%')
            return malformed(err);
        *numbered |= at[1] == 'b';
    }
    return PZ_OK;
}

enum pz_status pz_mapping_parse(const char *text, struct pz_mapping *out, struct pz_error *err)
{
    *out = (struct pz_mapping){0};
    if (!text)
        return malformed(err);
    PZ_TRY(take_side(&text, &out->target, err));
    PZ_TRY(take_side(&text, &out->source, err));
    PZ_TRY(take_name(&text, &out->file, &out->numbered, err));
    PZ_TRY(take_name(&text, &out->dataset, &out->numbered, err));
    /* An endless target takes either an endless source or an endless series of them. */
    int endless_sources = (out->source.open_axis != PZ_LIMITED) + out->numbered;
    bool sound = endless_sources == (out->target.open_axis != PZ_LIMITED) &&
                 out->source.none == out->target.none;
    return sound && !*text ? PZ_OK : malformed(err);
}

void pz_mapping_clear(struct pz_mapping *mapping)
{
    free(mapping->target.slab.blocks);
    free(mapping->source.slab.blocks);
    free(mapping->file);
    free(mapping->dataset);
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
