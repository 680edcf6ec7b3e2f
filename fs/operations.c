#include "fs/operations.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/arith.h"
#include "fs/axes.h"
#include "fs/fields.h"
#include "fs/selection.h"
#include "volume/transform/bin.h"
#include "volume/transform/convert.h"
#include "volume/transform/field.h"

#define refuse(err, ...) pz_fail(err, PZ_NOT_FOUND, __VA_ARGS__)

/* What may follow an operation, besides the end of the chain. */
#define NEXT_STEP "@["

void pz_operand_init(struct pz_operand *operand, const struct pz_meaning *meaning,
                     struct pz_volume *volume)
{
    *operand = (struct pz_operand){.meaning = *meaning};
    if (volume && volume->array.rank == meaning->array.rank)
        operand->volume = PZ_HOLD(volume);
    pz_selection_all(&meaning->array, &operand->selection);
}

void pz_operand_clear(struct pz_operand *operand)
{
    PZ_DROP(operand->volume);
    operand->volume = NULL;
}

/* Takes `volume` over. It holds all of the operand's array. */
static void replace_volume(struct pz_operand *operand, struct pz_volume *volume)
{
    PZ_DROP(operand->volume);
    operand->volume = volume;
    pz_selection_all(&operand->meaning.array, &operand->selection);
}

static bool selects_all(const struct pz_selection *selection, const struct pz_array *array)
{
    bool all = selection->rank == array->rank;

    for (unsigned i = 0; all && i < array->rank; i++)
        all = selection->axes[i].source_axis == i && selection->axes[i].step == 1 &&
              selection->axes[i].count == array->shape[i];
    return all;
}

enum pz_status pz_operand_settle(struct pz_operand *operand, struct pz_error *err)
{
    struct pz_volume *selected = NULL;

    if (!operand->volume || selects_all(&operand->selection, &operand->volume->array))
        return PZ_OK;
    PZ_TRY(pz_select_new(operand->volume, &operand->selection, &selected, err));
    replace_volume(operand, selected);
    return PZ_OK;
}

/* Prepares for a step that computes `result`. Any volume that remains is the step's source. */
static enum pz_status begin_computing(struct pz_operand *operand, const struct pz_array *result,
                                      struct pz_error *err)
{
    PZ_TRY(pz_array_check(result, err));
    if (pz_array_bytes(result) == 0)
        pz_operand_clear(operand);
    PZ_TRY(pz_operand_settle(operand, err));
    operand->meaning.array = *result;
    return PZ_OK;
}

static double stretch_of(const struct pz_axis *axis)
{
    return axis->stretch > 0 ? axis->stretch : 1;
}

static void stretch(struct pz_axis *axis, double factor)
{
    axis->stretch = stretch_of(axis) * factor;
    axis->spacing = isfinite(axis->spacing * factor) ? axis->spacing * factor : 0;
}

void pz_operand_select(struct pz_operand *operand, const struct pz_selection *selection)
{
    struct pz_meaning *meaning = &operand->meaning;
    struct pz_axis axes[PZ_RANK_MAX] = {0};

    for (unsigned i = 0; i < selection->rank; i++) {
        struct pz_select_axis axis = selection->axes[i];
        if (axis.source_axis != PZ_NEW_AXIS)
            axes[i] = meaning->axes[axis.source_axis];
        stretch(&axes[i], fabs((double)axis.step));
    }
    memcpy(meaning->axes, axes, sizeof axes);
    pz_selection_array(selection, meaning->array.dtype, &meaning->array);
    pz_selection_compose(&operand->selection, selection);
}

enum pz_status pz_operand_convert(struct pz_operand *operand, struct pz_dtype dtype,
                                  struct pz_error *err)
{
    struct pz_array result = operand->meaning.array;
    const struct pz_conversion how = {.from = result.dtype, .to = dtype, .rounds = true};
    struct pz_volume *converted = NULL;

    if (pz_dtype_equal(how.from, how.to))
        return PZ_OK;
    PZ_TRY(pz_conversion_check(&how, err));
    result.dtype = dtype;
    PZ_TRY(begin_computing(operand, &result, err));
    if (operand->volume)
        PZ_TRY(pz_convert_new(operand->volume, &how, &converted, err));
    replace_volume(operand, converted);
    operand->meaning.fields = NULL;
    return PZ_OK;
}

/* Each apply_*() reads its argument from `*at`, and moves past it. */

static enum pz_status apply_selection(const char **at, bool permutes, struct pz_operand *operand,
                                      struct pz_error *err)
{
    struct pz_selection selection;

    PZ_TRY(pz_selection_parse(at, permutes, &operand->meaning.array, &selection, err));
    pz_operand_select(operand, &selection);
    operand->transposed |= permutes;
    return PZ_OK;
}

static enum pz_status apply_axes(const char **at, struct pz_operand *operand, struct pz_error *err)
{
    return apply_selection(at, true, operand, err);
}

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " ");
}

/* The rest of a step, without the spaces around it. A word that is too long is cut. */
enum { WORD_MAX = 64 };
static void take_word(const char **at, char out[WORD_MAX])
{
    skip_spaces(at);
    const char *start = *at, *end = *at += strcspn(*at, NEXT_STEP);

    while (end > start && end[-1] == ' ')
        end--;
    snprintf(out, WORD_MAX, "%.*s", (int)(end - start), start);
}

static bool take_comma(const char **at)
{
    skip_spaces(at);
    if (**at != ',' && **at != '_')
        return false;
    ++*at;
    skip_spaces(at);
    return true;
}

static enum pz_status apply_dtype(const char **at, struct pz_operand *operand, struct pz_error *err)
{
    char word[WORD_MAX];
    struct pz_dtype dtype;

    take_word(at, word);
    if (!pz_dtype_parse(word, &dtype))
        return refuse(err, "dtype= takes a name such as uint8, int16 or float32, not \"%s\"", word);
    return pz_operand_convert(operand, dtype, err);
}

static enum pz_status take_bin_factors(const char **at, const struct pz_meaning *meaning,
                                       uint64_t factors[PZ_RANK_MAX], struct pz_error *err)
{
    unsigned rank = meaning->array.rank, count = 0, frame[2];

    skip_spaces(at);
    do {
        char *end = NULL;
        uint64_t factor = isdigit((unsigned char)**at) ? strtoull(*at, &end, 10) : 0;
        if (factor == 0)
            return refuse(err, "bin= takes whole numbers from 1 up");
        factors[count++] = factor;
        *at = end;
    } while (take_comma(at) && count < PZ_RANK_MAX);

    if (count == rank)
        return PZ_OK;
    if (count > 1 || rank == 0)
        return refuse(err, "bin= takes one number, or one for each of the %u axes", rank);
    uint64_t factor = factors[0];
    pz_axes_find_frame(meaning, true, frame);
    for (unsigned axis = 0; axis < rank; axis++)
        factors[axis] = axis == frame[0] || axis == frame[1] ? factor : 1;
    return PZ_OK;
}

static enum pz_status apply_bin(const char **at, struct pz_operand *operand, struct pz_error *err)
{
    struct pz_array result = operand->meaning.array;
    uint64_t factors[PZ_RANK_MAX];
    struct pz_volume *binned = NULL;

    PZ_TRY(take_bin_factors(at, &operand->meaning, factors, err));
    PZ_TRY(pz_bin_check(result.dtype, err));
    for (unsigned axis = 0; axis < result.rank; axis++) {
        result.shape[axis] /= factors[axis];
        stretch(&operand->meaning.axes[axis], (double)factors[axis]);
    }
    PZ_TRY(begin_computing(operand, &result, err));
    if (operand->volume)
        PZ_TRY(pz_bin_new(operand->volume, &result, factors, &binned, err));
    replace_volume(operand, binned);
    return PZ_OK;
}

/*
 * How much of `text` spells `name` as a whole step, or 0. Spaces may surround it, and what a file's
 * name cannot hold is written as %XX.
 */
static size_t spelling_length(const char *text, const char *name)
{
    const char *at = text + strspn(text, " ") - pz_min(strspn(text, " "), strspn(name, " "));

    for (; *name; name++) {
        char escape[sizeof "%2F"];
        snprintf(escape, sizeof escape, "%%%02X", (unsigned char)*name);
        if (*at == *name)
            at++;
        else if (strncasecmp(at, escape, strlen(escape)) == 0)
            at += strlen(escape);
        else
            return 0;
    }
    skip_spaces(&at);
    return strchr(NEXT_STEP, *at) ? (size_t)(at - text) : 0;
}

/* A name may hold any character, so the longest one that ends the step is the one meant. */
static bool take_field(const char **at, const struct pz_meaning *meaning, struct pz_field *out)
{
    struct pz_dtype dtype = meaning->array.dtype;
    bool is_complex = dtype.kind == PZ_COMPLEX;
    size_t count = is_complex ? 2 : json_array_size(meaning->fields), longest = 0, spelt = 0;

    for (size_t i = 0; i < count; i++) {
        struct pz_field field = {.name = i ? "imag" : "real",
                                 .offset = i ? dtype.size / 2 : 0,
                                 .array = {.dtype = {PZ_FLOAT, dtype.size / 2}}};
        if (!is_complex && !pz_field_get(meaning->fields, i, dtype.size, &field))
            continue;
        size_t length = spelling_length(*at, field.name);
        if (length > 0 && strlen(field.name) > longest) {
            longest = strlen(field.name);
            spelt = length;
            *out = field;
        }
    }
    *at += spelt;
    return longest > 0;
}

static enum pz_status apply_field(const char **at, struct pz_operand *operand, struct pz_error *err)
{
    struct pz_array result = operand->meaning.array;
    struct pz_volume *member = NULL;
    struct pz_field field;

    if (!take_field(at, &operand->meaning, &field))
        return refuse(err, "there is no field \"%.*s\"; a compound's .json lists its fields",
                      (int)strcspn(*at, NEXT_STEP), *at);
    if (result.rank + field.array.rank > PZ_RANK_MAX)
        return refuse(err, "the result has more than %d axes", PZ_RANK_MAX);
    result.dtype = field.array.dtype;
    for (unsigned axis = 0; axis < field.array.rank; axis++) {
        operand->meaning.axes[result.rank] = (struct pz_axis){0};
        result.shape[result.rank++] = field.array.shape[axis];
    }

    PZ_TRY(begin_computing(operand, &result, err));
    if (operand->volume)
        PZ_TRY(pz_field_new(operand->volume, &result, field.offset, &member, err));
    replace_volume(operand, member);
    operand->meaning.fields = field.fields;
    return PZ_OK;
}

/*
 * A voxel size that names no axes, such as element_size_um, was laid on the last ones. If `roles`
 * calls one of those a channel or time, the sizes move to the axes that it calls z, y and x.
 */
static void move_voxel_size(struct pz_meaning *meaning, const char *roles)
{
    const struct pz_meaning before = *meaning;
    unsigned rank = meaning->array.rank;
    bool is_misplaced = false;

    for (unsigned i = 0; i < rank; i++)
        is_misplaced |= before.axes[i].is_assumed && strchr("tcs", roles[i]);
    for (unsigned i = 0; is_misplaced && i < rank; i++) {
        unsigned from = pz_axis_find(&before, roles[i]);
        struct pz_axis *axis = &meaning->axes[i];

        if (axis->is_assumed)
            *axis = (struct pz_axis){.stretch = axis->stretch};
        if (from == rank || !before.axes[from].is_assumed || axis->spacing > 0)
            continue;
        double own = stretch_of(axis);
        *axis = before.axes[from];
        stretch(axis, own / stretch_of(axis));
    }
}

static enum pz_status apply_dims(const char **at, struct pz_operand *operand, struct pz_error *err)
{
    struct pz_meaning *meaning = &operand->meaning;
    char roles[WORD_MAX];

    take_word(at, roles);
    if (strlen(roles) != meaning->array.rank)
        return refuse(err, "dims= takes one letter for each of the %u axes", meaning->array.rank);
    for (unsigned i = 0; roles[i]; i++) {
        roles[i] = (char)tolower((unsigned char)roles[i]);
        if (!strchr(PZ_AXIS_ROLES, roles[i]) || memchr(roles, roles[i], i))
            return refuse(err, "dims= takes the letters t, z, c, y, x and s, each at most once");
    }
    move_voxel_size(meaning, roles);
    for (unsigned i = 0; roles[i]; i++) {
        meaning->axes[i].role = roles[i];
        meaning->axes[i].name[0] = '\0';
        meaning->axes[i].is_assumed = false;
    }
    operand->transposed = false;
    return PZ_OK;
}

/* Sets the spacing and the unit of `axis`, which starts zeroed. */
static enum pz_status take_spacing(const char **at, struct pz_axis *axis, struct pz_error *err)
{
    char *end;

    axis->spacing = strtod(*at, &end);
    if (!isnormal(axis->spacing) || axis->spacing < 0)
        return refuse(err, "spacing= takes positive numbers, as in spacing=2,0.325,0.325um");
    *at = end;
    skip_spaces(at);

    size_t length = strcspn(*at, " ,_" NEXT_STEP);
    const char *unit = length ? pz_unit_find(*at, length) : "";
    if (!unit)
        return refuse(err, "the units are nm, um, mm, m, us, ms and s, not \"%.*s\"", (int)length,
                      *at);
    stpcpy(axis->unit, unit);
    *at += length;
    return PZ_OK;
}

static enum pz_status apply_spacing(const char **at, struct pz_operand *operand,
                                    struct pz_error *err)
{
    struct pz_meaning *meaning = &operand->meaning;
    struct pz_axis given[PZ_RANK_MAX] = {0};
    unsigned count = 0;
    const char *unit = "";

    do
        PZ_TRY(take_spacing(at, &given[count++], err));
    while (take_comma(at) && count < PZ_RANK_MAX);

    for (unsigned i = meaning->array.rank; i-- > 0 && count > 0;) {
        struct pz_axis *axis = &meaning->axes[i];
        if (pz_axis_is_channel(axis))
            continue;
        axis->spacing = given[--count].spacing;
        axis->is_assumed = false;
        unit = *given[count].unit ? given[count].unit : unit; /* it serves the numbers before it */
        stpcpy(axis->unit, unit);
    }
    return count == 0 ? PZ_OK : refuse(err, "spacing= has more numbers than there are axes");
}

static const struct operation {
    const char *keyword;
    enum pz_status (*apply)(const char **at, struct pz_operand *operand, struct pz_error *err);
} operations[] = {
    {"axes=", apply_axes},   {"bin=", apply_bin},     {"dims=", apply_dims},
    {"dtype=", apply_dtype}, {"field=", apply_field}, {"spacing=", apply_spacing},
};

/* `*at` is at an `@`. Moves past it and any keyword. NULL for a subscript. */
static const struct operation *take_keyword(const char **at)
{
    ++*at;
    skip_spaces(at);
    for (const struct operation *each = operations; each < operations + PZ_COUNT(operations);
         each++)
        if (strncasecmp(*at, each->keyword, strlen(each->keyword)) == 0) {
            *at += strlen(each->keyword);
            return each;
        }
    return NULL;
}

bool pz_chain_only_selects(const char *chain)
{
    while ((chain = strchr(chain, '@'))) {
        const struct operation *operation = take_keyword(&chain);
        if (operation && operation->apply != apply_axes)
            return false;
    }
    return true;
}

enum pz_status pz_chain_apply(const char *chain, struct pz_operand *operand, struct pz_error *err)
{
    while (*chain) {
        if (!strchr(NEXT_STEP, *chain))
            return refuse(err, "expected @ before \"%s\"", chain);
        const struct operation *operation = *chain == '@' ? take_keyword(&chain) : NULL;
        PZ_TRY(operation ? operation->apply(&chain, operand, err)
                         : apply_selection(&chain, false, operand, err));
    }
    return PZ_OK;
}
