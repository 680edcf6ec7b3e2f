#include "fs/views/detached.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *type_name(const struct pz_detached_format *format, struct pz_dtype dtype)
{
    int width = __builtin_ctz(dtype.size);

    if (dtype.kind == PZ_FLOAT)
        return format->float_types[width];
    return dtype.kind == PZ_INT ? format->signed_types[width] : format->unsigned_types[width];
}

enum pz_status pz_detached_suits(const struct pz_detached_format *format,
                                 const struct pz_array *array, struct pz_error *err)
{
    PZ_TRY(pz_view_require_image(format->name, array, err));
    if (!type_name(format, array->dtype))
        return pz_view_refuse_type(format->name, array->dtype, err);
    if (array->rank > format->rank_max)
        return pz_fail(err, PZ_UNSUPPORTED, "%s holds at most %u axes, not %u", format->name,
                       format->rank_max, array->rank);
    for (unsigned axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] > format->extent_max)
            return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold an axis of length %" PRIu64,
                           format->name, array->shape[axis]);
    return PZ_OK;
}

/*
 * Neither format can quote a name. Their readers take `%` or four words for a pattern of numbered
 * files, LIST for a list, `~` and `C:` for absolute paths, `\` for a separator and `:=` for a key,
 * and they drop blanks, `=` and `:` from the start.
 */
static bool is_misread(const char *name)
{
    unsigned spaces = 0;

    for (const char *c = name; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '%' || *c == '\\')
            return true;
        spaces += *c == ' ';
    }
    return spaces >= 3 || strchr(" =:~", name[0]) || name[1] == ':' || strstr(name, ":=") ||
           strncasecmp(name, "LIST", 4) == 0;
}

static char *hex_name(const char *name)
{
    char *hex = malloc(sizeof PZ_VIEW_HEX_PREFIX + 2 * strlen(name));

    if (hex)
        for (char *end = stpcpy(hex, PZ_VIEW_HEX_PREFIX); *name; name++, end += 2)
            snprintf(end, 3, "%02x", (unsigned char)*name);
    return hex;
}

enum pz_status pz_detached_wrap(const struct pz_detached_format *format,
                                const struct pz_array *array, const char *raw_name,
                                struct pz_wrapping *out, struct pz_error *err)
{
    char sizes[PZ_RANK_MAX * sizeof " 18446744073709551615"] = "";
    size_t used = 0;

    for (unsigned axis = array->rank; axis-- > 0;)
        used += (size_t)snprintf(sizes + used, sizeof sizes - used, "%s%" PRIu64, used ? " " : "",
                                 array->shape[axis]);

    char *file_name = is_misread(raw_name) ? hex_name(raw_name) : strdup(raw_name);
    if (!file_name)
        return pz_fail_memory(err);
    if (strlen(file_name) > format->file_name_max) {
        free(file_name);
        return pz_fail(err, PZ_UNSUPPORTED, "the name is too long for %s", format->name);
    }
    out->head = format->print(type_name(format, array->dtype), array->rank, sizes, file_name);
    free(file_name);
    if (!out->head)
        return pz_fail_memory(err);
    out->head_bytes = strlen(out->head);
    return PZ_OK;
}
