#include "catalog/meaning.h"

#include "base/text.h"

unsigned pz_axis_find(const struct pz_meaning *meaning, char role)
{
    unsigned axis = 0;

    while (axis < meaning->array.rank && meaning->axes[axis].role != role)
        axis++;
    return axis;
}

bool pz_axis_equal(const struct pz_axis *a, const struct pz_axis *b)
{
    return a->spacing == b->spacing && a->role == b->role && a->is_assumed == b->is_assumed &&
           strcmp(a->unit, b->unit) == 0 && strcmp(a->name, b->name) == 0;
}

static json_t *text_or_null(const char *text)
{
    return *text ? pz_text_json(text, strlen(text)) : json_null();
}

/* Takes `list` over. */
static int set_unless_all_null(json_t *json, const char *key, json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_null(json_array_get(list, i)))
            return json_object_set_new(json, key, list);
    json_object_del(json, key);
    json_decref(list);
    return 0;
}

int pz_axes_to_json(const struct pz_axis *axes, unsigned rank, json_t *json)
{
    json_t *dims = json_array(), *spacing = json_array(), *units = json_array();
    int failed = 0;

    for (const struct pz_axis *axis = axes; axis < axes + rank; axis++) {
        char role[] = {axis->role, '\0'};
        failed |= json_array_append_new(dims, text_or_null(*axis->name ? axis->name : role));
        failed |= json_array_append_new(spacing,
                                        axis->spacing > 0 ? json_real(axis->spacing) : json_null());
        failed |= json_array_append_new(units, text_or_null(axis->unit));
    }
    failed |= set_unless_all_null(json, "dims", dims);
    failed |= set_unless_all_null(json, "spacing", spacing);
    return failed | set_unless_all_null(json, "units", units);
}
