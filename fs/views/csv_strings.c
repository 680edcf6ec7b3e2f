/*
 * NAME.csv of variable-length strings, and of tables that hold some. They have no volume, so the
 * format gives their values as JSON, and the whole text is made at once and cached.
 */
#include "base/decimal.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "catalog/values.h"
#include "fs/views/csv.h"
#include "fs/views/format.h"

struct text {
    struct pz_generated generated;
    char *bytes;
};

struct writer {
    FILE *out;
    bool is_started; /* the line has a cell */
    bool starved;
};

static void write_string(struct writer *writer, json_t *value)
{
    char *quoted = malloc(2 * json_string_length(value) + 3);

    writer->starved |= !quoted;
    if (quoted) {
        char *end = pz_csv_quote(quoted, json_string_value(value), json_string_length(value));
        fwrite(quoted, 1, (size_t)(end - quoted), writer->out);
    }
    free(quoted);
}

/* `field` describes the value's type, as under "fields" in NAME.json. */
static void write_cell(struct writer *writer, json_t *field, json_t *value)
{
    const char *name = json_string_value(json_object_get(field, "dtype"));
    struct pz_dtype dtype = {PZ_STRING, 0};
    char number[PZ_DECIMAL_MAX], *end = number;

    if (name && !json_object_get(field, "enum"))
        pz_dtype_parse(name, &dtype);
    if (writer->is_started)
        fputc(',', writer->out);
    writer->is_started = true;
    if (json_is_real(value))
        end = pz_decimal_real(number, json_real_value(value), dtype.size == sizeof(float));
    else if (json_is_integer(value) || json_is_boolean(value))
        end = pz_decimal_signed(number, json_integer_value(value) + json_is_true(value));
    else if (json_is_string(value) && dtype.kind <= PZ_FLOAT) /* a number past JSON's reach */
        fputs(json_string_value(value), writer->out);
    else if (json_is_string(value))
        write_string(writer, value);
    fwrite(number, 1, (size_t)(end - number), writer->out);
}

static void write_cells(struct writer *writer, json_t *field, json_t *value)
{
    const char *key;
    json_t *part;
    size_t index = 0;

    if (json_is_object(value)) {
        json_object_foreach (value, key, part)
            write_cells(writer, json_array_get(json_object_get(field, "fields"), index++), part);
    } else if (json_is_array(value)) {
        json_array_foreach (value, index, part)
            write_cells(writer, field, part);
    } else {
        write_cell(writer, field, value);
    }
}

/* Names the cells of `value` as csv.c does. Takes `name` over; NULL is a lack of memory. */
static void write_names(struct writer *writer, char *name, json_t *value)
{
    struct pz_error ignored;
    const char *key;
    json_t *part;
    size_t index;

    if (!name) {
        writer->starved = true;
    } else if (json_is_object(value)) {
        json_object_foreach (value, key, part)
            write_names(writer, pz_text_format("%s%s%s", name, *name ? "." : "", key), part);
    } else if (json_is_array(value)) {
        json_array_foreach (value, index, part)
            write_names(writer, pz_text_format("%s[%zu]", name, index), part);
    } else {
        writer->starved |= pz_csv_add_name(name, writer->out, &ignored) != PZ_OK;
    }
    free(name);
}

static void write_lines(struct writer *writer, json_t *details)
{
    json_t *value = json_object_get(details, "value");
    bool is_list = json_is_array(value);
    json_t *first = is_list ? json_array_get(value, 0) : value;

    if (json_is_object(first)) {
        write_names(writer, strdup(""), first);
        fseek(writer->out, -1, SEEK_CUR); /* over the last comma */
        fputc('\n', writer->out);
    }
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++) {
        writer->is_started = false;
        write_cells(writer, details, is_list ? json_array_get(value, i) : value);
        fputc('\n', writer->out);
    }
}

static enum pz_status read_text(const struct pz_generated *generated,
                                const struct pz_values *values, uint64_t offset, size_t length,
                                uint8_t *out, struct pz_error *err)
{
    (void)values;
    (void)err;
    memcpy(out, PZ_CONTAINER(generated, struct text, generated)->bytes + offset, length);
    return PZ_OK;
}

static void destroy(struct pz_ref *ref)
{
    struct text *text = PZ_CONTAINER(ref, struct text, generated.ref);

    free(text->bytes);
    free(text);
}

struct request {
    struct pz_catalog *catalog;
    const struct pz_object *object;
};

static enum pz_status make(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    const struct request *request = arg;
    json_t *details;
    size_t length = 0;

    (void)outdated;
    PZ_TRY(pz_object_values(request->catalog, request->object, &details, err));
    struct text *text = calloc(1, sizeof *text);
    struct writer writer = {.out = text ? open_memstream(&text->bytes, &length) : NULL};
    if (writer.out)
        write_lines(&writer, details);
    json_decref(details);
    if (!writer.out || pz_head_close(writer.out, err) != PZ_OK || writer.starved) {
        if (text)
            destroy(&text->generated.ref);
        return pz_fail_memory(err);
    }
    text->generated = (struct pz_generated){.bytes = length, .read = read_text};
    pz_ref_init(&text->generated.ref, destroy);
    *out = (struct pz_metadata){.object = &text->generated.ref, .bytes = sizeof *text + length};
    return PZ_OK;
}

enum pz_status pz_csv_wrap_strings(struct pz_catalog *catalog, const struct pz_object *object,
                                   uint64_t stamp, struct pz_wrapping *out, struct pz_error *err)
{
    const struct pz_metadata_key key = {make, object->place.file, object->place.path, stamp};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(catalog->metadata, &key, &(struct request){catalog, object}, &ref, err));
    out->tail = PZ_CONTAINER(ref, struct pz_generated, ref);
    return PZ_OK;
}
