#include "formats/zarr/json.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Whether a word outside any string is a number that jansson cannot hold. */
static bool needs_quotes(const char *word, size_t length)
{
    char copy[64], *end;

    if (length < strlen("NaN") || length >= sizeof copy)
        return false;
    *(char *)mempcpy(copy, word, length) = '\0';
    errno = 0;
    (void)strtoll(copy, &end, 10);
    return (!*end && errno == ERANGE) || strcmp(copy, "NaN") == 0 ||
           strcmp(copy + (*copy == '-'), "Infinity") == 0;
}

/* Of a string, of a word, or else 1. */
static size_t token_length(const char *at, size_t left)
{
    size_t length = 0;

    if (*at == '"') {
        for (length = 1; length < left && at[length] != '"'; length++)
            length += at[length] == '\\';
        return length < left ? length + 1 : left;
    }
    while (length < left &&
           (isalnum((unsigned char)at[length]) || (at[length] && strchr("+-.", at[length]))))
        length++;
    return length ? length : 1;
}

enum pz_status pz_zarr_parse_json(const char *text, size_t length, json_t **out,
                                  struct pz_error *err)
{
    static const char byte_order_mark[3] = "\xEF\xBB\xBF";
    /* A word that gains two quotes has three letters or more. */
    char *quoted = malloc(2 * length + 1), *next = quoted;
    size_t at = length >= 3 && memcmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
    json_error_t error;

    if (!quoted)
        return pz_fail_memory(err);
    for (size_t count; at < length; at += count) {
        count = token_length(text + at, length - at);
        bool quotes = text[at] != '"' && needs_quotes(text + at, count);
        next = mempcpy(mempcpy(mempcpy(next, "\"", quotes), text + at, count), "\"", quotes);
    }
    *out = json_loadb(quoted, (size_t)(next - quoted), JSON_ALLOW_NUL, &error);
    free(quoted);
    if (json_is_object(*out))
        return PZ_OK;
    if (!*out && json_error_code(&error) == json_error_out_of_memory)
        return pz_fail_memory(err);
    if (!*out)
        return pz_fail(err, PZ_DAMAGED, "line %d is not JSON: %s", error.line, error.text);
    json_decref(*out);
    *out = NULL;
    return pz_fail(err, PZ_DAMAGED, "it is not a JSON object");
}

const char *pz_zarr_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

bool pz_zarr_text_is(const json_t *value, const char *text)
{
    return strcmp(pz_zarr_text(value), text) == 0;
}

bool pz_zarr_take_counts(const json_t *value, uint64_t out[PZ_RANK_MAX], unsigned *rank)
{
    if (!json_is_array(value) || json_array_size(value) > PZ_RANK_MAX)
        return false;
    *rank = (unsigned)json_array_size(value);
    for (unsigned axis = 0; axis < *rank; axis++) {
        const json_t *item = json_array_get(value, axis);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
        out[axis] = (uint64_t)json_integer_value(item);
    }
    return true;
}

const char *pz_zarr_name(const json_t *extension)
{
    return pz_zarr_text(json_is_object(extension) ? json_object_get(extension, "name") : extension);
}

json_t *pz_zarr_setting(const json_t *extension, const char *key)
{
    return json_object_get(json_object_get(extension, "configuration"), key);
}

bool pz_zarr_may_ignore(const json_t *extension)
{
    return json_is_false(json_object_get(extension, "must_understand"));
}
