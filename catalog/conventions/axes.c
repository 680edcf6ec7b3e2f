#include <ctype.h>
#include <float.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "catalog/conventions/subject.h"

/* Whether `word` is in a list that has a space before and after each, in any letter case. */
static bool is_among(const char *word, size_t length, const char *list)
{
    for (const char *at = list; length && (at = strchr(at, ' ')) && *++at;)
        if (strcspn(at, " ") == length && strncasecmp(at, word, length) == 0)
            return true;
    return false;
}

/* Copies as much of `text` as fits, on one line and without half a character. */
static void copy_text(struct pz_subject *subject, char *out, size_t room, const char *text,
                      size_t length)
{
    char *start = strndup(text, length), *line = start ? pz_text_line(start) : NULL;

    if (line) {
        length = pz_min(strlen(line), room - 1);
        while ((line[length] & 0xc0) == 0x80)
            length--;
        memset(out, 0, room);
        memcpy(out, line, length);
    } else {
        (void)pz_fail_memory(&subject->failure);
    }
    free(start);
    free(line);
}

void pz_subject_set_role(struct pz_subject *subject, unsigned axis, char role)
{
    struct pz_meaning *meaning = subject->meaning;

    if (!meaning->axes[axis].role && pz_axis_find(meaning, role) == meaning->array.rank)
        meaning->axes[axis].role = role;
}

void pz_subject_set_roles(struct pz_subject *subject, const char *roles)
{
    for (unsigned axis = subject->meaning->array.rank - (unsigned)strlen(roles); *roles; axis++)
        pz_subject_set_role(subject, axis, *roles++);
}

void pz_subject_set_name(struct pz_subject *subject, unsigned axis, const char *name)
{
    static const struct {
        char role;
        const char *words;
    } roles[] = {
        {'x', " x "}, {'y', " y "}, {'z', " z "}, {'t', " t time "}, {'c', " c channel channels "},
    };
    struct pz_axis *own = &subject->meaning->axes[axis];

    if (!*own->name)
        copy_text(subject, own->name, sizeof own->name, name, strlen(name));
    for (size_t i = 0; i < PZ_COUNT(roles); i++)
        if (is_among(name, strlen(name), roles[i].words))
            pz_subject_set_role(subject, axis, roles[i].role);
}

/* U+FFFD is what becomes of the micro sign in Latin-1. A word may also end in s. */
static const struct unit {
    const char *symbols, *words, *name;
    double factor;
} units[] = {
    {" pm ", " picometer picometre ", "nm", 1e-3},
    {" \u00c5 \u212b ", " angstrom \u00c5ngstr\u00f6m \u00e5ngstr\u00f6m ", "nm", 0.1},
    {" nm ", " nanometer nanometre ", "nm", 1},
    {" um \u00b5m \u03bcm \ufffdm ", " micron micrometer micrometre ", "um", 1},
    {" mm ", " millimeter millimetre ", "mm", 1},
    {" cm ", " centimeter centimetre ", "mm", 10},
    {" m ", " meter metre ", "m", 1},
    {" km ", " kilometer kilometre ", "m", 1e3},
    {" us \u00b5s \u03bcs \ufffds ", " usec microsec microsecond ", "us", 1},
    {" ms ", " msec millisec millisecond ", "ms", 1},
    {" s ", " sec second ", "s", 1},
    {"", " pixel px voxel ", "", 1},
};

static const struct unit *find_unit(const char *word, size_t length)
{
    size_t singular = length - (length > 0 && tolower((unsigned char)word[length - 1]) == 's');
    /* Mm, mS and M are other units, but MM and UM are only shouted. */
    bool is_symbol = length > 0 && (isupper((unsigned char)word[length - 1])
                                        ? length > 1 && isupper((unsigned char)word[0])
                                        : !isupper((unsigned char)word[0]));

    for (const struct unit *unit = units; unit < units + PZ_COUNT(units); unit++)
        if ((is_symbol && is_among(word, length, unit->symbols)) ||
            is_among(word, singular, unit->words))
            return unit;
    return NULL;
}

void pz_subject_set_spacing(struct pz_subject *subject, unsigned axis, double spacing,
                            const char *unit)
{
    struct pz_axis *own = &subject->meaning->axes[axis];

    /* The CF conventions write times as "hours since 1970-01-01". */
    unit += strspn(unit, " ");
    const char *since = strstr(unit, " since ");
    size_t length = since ? (size_t)(since - unit) : strlen(unit);
    while (length > 0 && unit[length - 1] == ' ')
        length--;
    const struct unit *known = find_unit(unit, length);
    if (known) {
        spacing *= known->factor;
        unit = known->name;
        length = strlen(unit);
    }
    if (!isnormal(spacing) || *own->unit || (own->spacing > 0 && length == 0))
        return;
    own->spacing = pz_number_shortened(fabs(spacing), 2 * DBL_EPSILON * fabs(spacing));
    copy_text(subject, own->unit, sizeof own->unit, unit, length);
}

void pz_subject_set_voxel_size(struct pz_subject *subject, unsigned axis, char role, double size,
                               const char *unit)
{
    struct pz_axis *own = &subject->meaning->axes[axis];

    own->is_assumed |= !own->role && !*own->name && own->spacing == 0;
    pz_subject_set_role(subject, axis, role);
    pz_subject_set_spacing(subject, axis, size, unit);
}

void pz_subject_set_coordinates(struct pz_subject *subject, unsigned axis,
                                const struct pz_attributed *coordinates)
{
    const char *unit = pz_text_at(coordinates->attributes, "units");
    const char *cf_axis = pz_text_at(coordinates->attributes, "axis");
    struct pz_progression progression = pz_subject_progression(subject, coordinates);
    double factor;

    /* The CF conventions again, for what the axis is and for coordinates packed into integers. */
    if (is_among(cf_axis, strlen(cf_axis), " x y z t "))
        pz_subject_set_role(subject, axis, (char)tolower((unsigned char)*cf_axis));
    else if (strstr(unit, " since "))
        pz_subject_set_role(subject, axis, 't');
    if (!pz_number_of(json_object_get(coordinates->attributes, "scale_factor"), &factor))
        factor = 1;
    if (progression.is_even)
        pz_subject_set_spacing(subject, axis, progression.step * factor,
                               *unit ? unit : pz_text_at(coordinates->attributes, "unit"));
}
