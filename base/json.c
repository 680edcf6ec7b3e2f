#include "base/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

const char *pz_json_real_name(double number)
{
    return isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

json_t *pz_json_real(double number)
{
    return isfinite(number) ? json_real(number) : json_string(pz_json_real_name(number));
}

json_t *pz_json_unsigned(uint64_t number)
{
    return number <= INT64_MAX ? json_integer((json_int_t)number)
                               : json_sprintf("%" PRIu64, number);
}

double pz_number_shortened(double number, double error)
{
    char text[32];

    for (int digits = 1; digits < DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (fabs(strtod(text, NULL) - number) <= error)
            return strtod(text, NULL);
    }
    return number;
}

double pz_float_as_typed(float number)
{
    return pz_number_shortened(number, fabs((double)number - nextafterf(number, 0)) / 2);
}

json_t *pz_json_shape(unsigned rank, const uint64_t *shape)
{
    json_t *list = json_array();

    for (unsigned axis = 0; axis < rank; axis++)
        list = pz_json_append(list, pz_json_unsigned(shape[axis]));
    return list;
}

json_t *pz_json_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

enum pz_status pz_json_dump(json_t *json, char **out, struct pz_error *err)
{
    *out = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    return *out ? PZ_OK : pz_fail_memory(err);
}

/* Whether jansson may write every real in `value` with the digits that any decimal keeps. */
static bool is_short(json_t *value)
{
    const char *key;
    json_t *item;
    size_t index;
    char text[32];

    json_array_foreach (value, index, item)
        if (!is_short(item))
            return false;
    json_object_foreach (value, key, item)
        if (!is_short(item))
            return false;
    if (!json_is_real(value))
        return true;
    snprintf(text, sizeof text, "%.*g", DBL_DIG, json_real_value(value));
    return strtod(text, NULL) == json_real_value(value);
}

int pz_json_write_member(const char *key, json_t *value, FILE *out)
{
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY;
    const char *at = key;
    int failed = 0;

    while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    if (*at) {
        json_t *quoted = json_string(key);
        failed = json_dumpf(quoted, out, flags);
        json_decref(quoted);
    } else {
        fprintf(out, "\"%s\"", key);
    }
    fputc(':', out);
    return failed |
           json_dumpf(value, out, flags | (is_short(value) ? JSON_REAL_PRECISION(DBL_DIG) : 0));
}
