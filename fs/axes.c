#include "fs/axes.h"

#include <strings.h>

#include "base/arith.h"

/* Channels are the worst choice for the side of an image, and time the next worst. */
static unsigned fitness_as_side(const struct pz_axis *axis, bool by_role)
{
    return pz_axis_is_channel(axis) ? 0 : by_role && axis->role == 't' ? 1 : 2;
}

void pz_axes_find_frame(const struct pz_meaning *meaning, bool by_role, unsigned frame[2])
{
    unsigned rank = meaning->array.rank, found = 0;

    frame[0] = pz_axis_find(meaning, 'y');
    frame[1] = pz_axis_find(meaning, 'x');
    if (by_role && frame[0] < rank && frame[1] < rank)
        return;
    for (unsigned fitness = 3; fitness-- > 0;)
        for (unsigned axis = rank; axis-- > 0 && found < 2;)
            if (fitness_as_side(&meaning->axes[axis], by_role) == fitness)
                frame[found++] = axis;
    unsigned last = (unsigned)pz_max(frame[0], frame[1]);
    frame[0] = (unsigned)pz_min(frame[0], frame[1]);
    frame[1] = last;
}

static const struct unit {
    const char *word, *name;
    bool is_time;
    double size; /* in nanometres or microseconds, so that it is exact */
} units[] = {
    {"nm", "nm", false, 1},        {"um", "um", false, 1e3}, {"\u00b5m", "um", false, 1e3},
    {"\u03bcm", "um", false, 1e3}, {"mm", "mm", false, 1e6}, {"m", "m", false, 1e9},
    {"us", "us", true, 1},         {"ms", "ms", true, 1e3},  {"s", "s", true, 1e6},
};

static const struct unit *find_unit(const char *word, size_t length)
{
    for (const struct unit *unit = units; unit < units + PZ_COUNT(units); unit++)
        if (strlen(unit->word) == length && strncasecmp(unit->word, word, length) == 0)
            return unit;
    return NULL;
}

const char *pz_unit_find(const char *word, size_t length)
{
    const struct unit *unit = find_unit(word, length);

    return unit ? unit->name : NULL;
}

double pz_axis_spacing_in(const struct pz_axis *axis, const char *unit)
{
    const struct unit *from = find_unit(axis->unit, strlen(axis->unit));
    const struct unit *to = find_unit(unit, strlen(unit));

    /* Letter case counts in a file, where Mm and S are other units. */
    if (!from || !to || strcmp(from->word, axis->unit) != 0 || from->is_time != to->is_time)
        return 0;
    return from == to ? axis->spacing : axis->spacing * from->size / to->size;
}

void pz_axes_unify_lengths(struct pz_meaning *meaning)
{
    const struct pz_axis *last = NULL;

    for (unsigned i = meaning->array.rank; i-- > 0;) {
        struct pz_axis *axis = &meaning->axes[i];
        if (pz_axis_spacing_in(axis, "m") == 0)
            continue;
        if (last) {
            axis->spacing = pz_axis_spacing_in(axis, last->unit);
            memcpy(axis->unit, last->unit, sizeof axis->unit);
        } else {
            last = axis;
        }
    }
}
