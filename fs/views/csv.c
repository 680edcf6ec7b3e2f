/*
 * NAME.csv. Its lines differ in length, so a lookup formats all values once to learn the size. It
 * keeps only where each block of values starts, and a read formats the blocks under it again.
 */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/decimal.h"
#include "base/grow.h"
#include "base/text.h"
#include "base/wait.h"
#include "catalog/metadata_cache.h"
#include "fs/fields.h"
#include "fs/views/csv.h"
#include "fs/views/format.h"
#include "volume/transform/convert.h"

/* A lookup takes a few seconds at this limit, and a spreadsheet stops far below it. */
#define VALUE_BYTES_MAX (256 * PZ_MIB)
enum { COLUMNS_MAX = 1 << 16 };
/* Small beside one of the kernel's reads, so that little is formatted in vain. */
#define BLOCK_BYTES (4 * PZ_KIB)
/* Values are read this many blocks at a time, since a read has a cost of its own. */
enum { BLOCKS_AT_ONCE = 64 };

struct column {
    uint32_t offset;
    struct pz_dtype dtype;
};

struct table {
    struct pz_generated generated;
    struct column *columns; /* of one element */
    size_t column_count, column_capacity;
    char *names; /* the header line; NULL unless the elements are compounds */
    size_t name_bytes;
    uint32_t element_bytes;
    uint64_t elements, per_line, per_block;
    uint64_t *starts; /* of each block in the text, and then the end */
    size_t block_count;
};

/*
 * A spreadsheet runs text that starts like a formula, whatever the quotes. An apostrophe stops
 * that.
 */
char *pz_csv_quote(char *out, const char *text, size_t length)
{
    size_t blanks = 0;

    while (blanks < length && text[blanks] == ' ')
        blanks++;
    *out++ = '"';
    if (blanks < length && strchr("=+-@\t\r\n", text[blanks]))
        *out++ = '\'';
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            *out++ = '"';
        *out++ = text[i];
    }
    *out++ = '"';
    return out;
}

static char *write_real(char *out, const uint8_t *value, uint32_t size)
{
    static const struct pz_conversion widen = {.from = {PZ_FLOAT, 2}, .to = {PZ_FLOAT, 4}};
    long double extended;
    double normal;
    float single;

    switch (size) {
    case 2:
        pz_convert(&widen, value, &single, 1);
        return pz_decimal_real(out, single, true);
    case sizeof single:
        memcpy(&single, value, sizeof single);
        return pz_decimal_real(out, single, true);
    case sizeof normal:
        memcpy(&normal, value, sizeof normal);
        return pz_decimal_real(out, normal, false);
    default:
        memcpy(&extended, value, sizeof extended);
        return out + sprintf(out, "%.*Lg", DECIMAL_DIG, extended);
    }
}

/* As Python reads it. The parentheses keep a spreadsheet from taking it for a formula. */
static char *write_complex(char *out, const uint8_t *value, uint32_t part)
{
    *out++ = '(';
    char *sign = write_real(out, value, part);
    *sign = '+';
    out = write_real(sign + 1, value + part, part);
    if (sign[1] == '-')
        memmove(sign, sign + 1, (size_t)(--out - sign));
    return stpcpy(out, "j)");
}

static uint64_t load_integer(const uint8_t *value, uint32_t size)
{
    return size == 1   ? *value
           : size == 2 ? pz_load_le16(value)
           : size == 4 ? pz_load_le32(value)
                       : pz_load_le64(value);
}

static char *write_value(char *out, const uint8_t *value, struct pz_dtype dtype)
{
    unsigned spare_bits = 64 - 8 * dtype.size;

    switch (dtype.kind) {
    case PZ_BOOL:
    case PZ_UINT:
        return pz_decimal_unsigned(out, load_integer(value, dtype.size));
    case PZ_INT:
        return pz_decimal_signed(out, (int64_t)(load_integer(value, dtype.size) << spare_bits) >>
                                          spare_bits);
    case PZ_FLOAT:
        return write_real(out, value, dtype.size);
    case PZ_COMPLEX:
        return write_complex(out, value, dtype.size / 2);
    case PZ_STRING:
        return pz_csv_quote(out, (const char *)value, strnlen((const char *)value, dtype.size));
    default:
        out = stpcpy(out, "0x");
        for (uint32_t i = 0; i < dtype.size; i++) {
            *out++ = "0123456789abcdef"[value[i] >> 4];
            *out++ = "0123456789abcdef"[value[i] & 15];
        }
        return out;
    }
}

/* No type takes more than 8 characters a byte, with its comma. */
static size_t block_text_max(const struct table *table)
{
    size_t bytes = 0;

    for (size_t i = 0; i < table->column_count; i++)
        bytes += table->columns[i].dtype.size;
    return 8 * bytes * table->per_block + PZ_DECIMAL_MAX;
}

/* Returns the length of the text. */
static size_t write_block(const struct table *table, size_t block, const uint8_t *values, char *out)
{
    uint64_t first = block * table->per_block, place = first % table->per_line;
    uint64_t count = pz_min(table->per_block, table->elements - first);
    char *at = out;

    for (uint64_t i = 0; i < count; i++, values += table->element_bytes) {
        for (size_t k = 0; k < table->column_count; k++) {
            at = write_value(at, values + table->columns[k].offset, table->columns[k].dtype);
            *at++ = ',';
        }
        if (++place == table->per_line) {
            at[-1] = '\n';
            place = 0;
        }
    }
    return (size_t)(at - out);
}

typedef void take_text_fn(void *arg, size_t block, const char *text, size_t length);

static enum pz_status format_blocks(const struct table *table, const struct pz_values *values,
                                    struct pz_range blocks, take_text_fn *take, void *arg,
                                    struct pz_error *err)
{
    uint64_t block_bytes = table->per_block * table->element_bytes;
    uint64_t at_once = pz_max(BLOCKS_AT_ONCE * BLOCK_BYTES / block_bytes, 1);
    uint64_t end = pz_min(blocks.end * table->per_block, table->elements) * table->element_bytes;
    uint8_t *buffer = malloc(at_once * block_bytes + block_text_max(table));
    enum pz_status status = PZ_OK;

    if (!buffer)
        return pz_fail_memory(err);
    char *text = (char *)buffer + at_once * block_bytes;
    for (uint64_t i = 0; status == PZ_OK && blocks.start + i < blocks.end; i++) {
        uint64_t block = blocks.start + i, offset = block * block_bytes;

        if (i % at_once == 0)
            status = pz_interrupted() ? pz_fail(err, PZ_INTERRUPTED, "interrupted")
                                      : pz_values_read(values, offset,
                                                       pz_min(at_once * block_bytes, end - offset),
                                                       buffer, NULL, err);
        if (status == PZ_OK)
            take(arg, block, text,
                 write_block(table, block, buffer + i % at_once * block_bytes, text));
    }
    free(buffer);
    return status;
}

struct window {
    const struct table *table;
    struct pz_range range;
    uint8_t *out;
    bool differs; /* a block is not as long as it was when it was measured */
};

static void copy_into_window(struct window *window, uint64_t start, const char *text, size_t length)
{
    uint64_t from = pz_max(start, window->range.start),
             to = pz_min(start + length, window->range.end);

    if (from < to)
        memcpy(window->out + (from - window->range.start), text + (from - start), to - from);
}

static void copy_block(void *arg, size_t block, const char *text, size_t length)
{
    struct window *window = arg;
    const uint64_t *starts = window->table->starts;

    window->differs |= length != starts[block + 1] - starts[block];
    copy_into_window(window, starts[block], text, length);
}

/* How many blocks start at or before `offset`. */
static size_t blocks_up_to(const struct table *table, uint64_t offset)
{
    size_t low = 0, high = table->block_count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->starts[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static enum pz_status read_text(const struct pz_generated *generated,
                                const struct pz_values *values, uint64_t offset, size_t length,
                                uint8_t *out, struct pz_error *err)
{
    const struct table *table = PZ_CONTAINER(generated, struct table, generated);
    struct window window = {.table = table, .range = {offset, offset + length}};
    struct pz_range blocks = {pz_max(blocks_up_to(table, offset), 1) - 1,
                              blocks_up_to(table, offset + length - 1)};

    window.out = out;
    copy_into_window(&window, 0, table->names, table->name_bytes);
    PZ_TRY(format_blocks(table, values, blocks, copy_block, &window, err));
    return window.differs ? pz_fail(err, PZ_STALE, "the values have changed") : PZ_OK;
}

static enum pz_status add_column(struct table *table, struct column column, struct pz_error *err)
{
    char name[PZ_DTYPE_NAME_MAX];

    if (table->column_count == COLUMNS_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "a table has at most %d columns; add @field=NAME",
                       COLUMNS_MAX);
    if (!PZ_GROW(table->columns, table->column_capacity, table->column_count + 1))
        return pz_fail_memory(err);
    /* Numbers of a size that NumPy has no type for are shown as bytes. */
    if (!pz_dtype_parse(pz_dtype_name(column.dtype, name), &column.dtype))
        column.dtype.kind = PZ_RECORD;
    table->columns[table->column_count++] = column;
    return PZ_OK;
}

enum pz_status pz_csv_add_name(const char *name, FILE *names, struct pz_error *err)
{
    size_t length = strlen(name);
    char *quoted = malloc(2 * length + 3);

    if (!quoted)
        return pz_fail_memory(err);
    size_t quoted_length = (size_t)(pz_csv_quote(quoted, name, length) - quoted);
    if (quoted_length == length + 2 && !strpbrk(name, ",;\t\r\n"))
        fputs(name, names);
    else
        fwrite(quoted, 1, quoted_length, names);
    fputc(',', names);
    free(quoted);
    return PZ_OK;
}

/* Adds a column for each number or string in `member`. Parts are named as in `position.x[2]`. */
static enum pz_status add_columns(struct table *table, const struct pz_field *member, FILE *names,
                                  struct pz_error *err)
{
    struct pz_dtype dtype = member->array.dtype;
    unsigned rank = member->array.rank;
    uint64_t parts = rank ? member->array.shape[0] : json_array_size(member->fields);

    if (parts == 0) {
        PZ_TRY(add_column(table, (struct column){member->offset, dtype}, err));
        return pz_csv_add_name(member->name, names, err);
    }
    for (uint64_t i = 0; i < parts; i++) {
        struct pz_field part = *member;
        char *name;

        if (rank) {
            memcpy(part.array.shape, member->array.shape + 1, --part.array.rank * sizeof(uint64_t));
            part.offset = (uint32_t)(i * pz_array_bytes(&part.array));
            name = pz_text_format("%s[%" PRIu64 "]", member->name, i);
        } else if (pz_field_get(member->fields, i, dtype.size, &part)) {
            name = pz_text_format("%s%s%s", member->name, *member->name ? "." : "", part.name);
        } else {
            return pz_fail(err, PZ_UNSUPPORTED, "CSV cannot hold one of the fields");
        }
        part.name = name;
        part.offset += member->offset;
        enum pz_status status = name ? add_columns(table, &part, names, err) : pz_fail_memory(err);
        free(name);
        PZ_TRY(status);
    }
    return PZ_OK;
}

static enum pz_status find_columns(struct table *table, const struct pz_meaning *meaning,
                                   struct pz_error *err)
{
    const struct pz_field whole = {"", 0, {.dtype = meaning->array.dtype}, meaning->fields};

    if (meaning->array.dtype.kind != PZ_RECORD || json_array_size(meaning->fields) == 0)
        return add_column(table, (struct column){0, meaning->array.dtype}, err);
    FILE *names = open_memstream(&table->names, &table->name_bytes);
    if (!names)
        return pz_fail_memory(err);
    enum pz_status status = add_columns(table, &whole, names, err);
    PZ_TRY(pz_head_close(names, err));
    if (status == PZ_OK)
        table->names[table->name_bytes - 1] = '\n';
    return status;
}

static void record_end(void *arg, size_t block, const char *text, size_t length)
{
    uint64_t *starts = arg;

    (void)text;
    starts[block + 1] = starts[block] + length;
}

static enum pz_status measure(struct table *table, const struct pz_view_input *input,
                              struct pz_error *err)
{
    const struct pz_array *array = &input->meaning->array;
    struct pz_values values = input->values;

    table->element_bytes = array->dtype.size;
    table->elements = pz_array_bytes(array) / array->dtype.size;
    table->per_line = array->rank == 2 ? array->shape[1] : 1;
    table->per_block = pz_div_up(BLOCK_BYTES, array->dtype.size);
    table->block_count = pz_div_up(table->elements, table->per_block);
    PZ_TRY(find_columns(table, input->meaning, err));
    table->starts = calloc(table->block_count + 1, sizeof *table->starts);
    if (!table->starts)
        return pz_fail_memory(err);

    table->starts[0] = table->name_bytes;
    values.start.whole = true;
    PZ_TRY(format_blocks(table, &values, (struct pz_range){0, table->block_count}, record_end,
                         table->starts, err));
    table->generated.bytes = table->starts[table->block_count];
    return PZ_OK;
}

static void destroy(struct pz_ref *ref)
{
    struct table *table = PZ_CONTAINER(ref, struct table, generated.ref);

    free(table->columns);
    free(table->names);
    free(table->starts);
    free(table);
}

static enum pz_status make_table(void *input, struct pz_ref *outdated, struct pz_metadata *out,
                                 struct pz_error *err)
{
    struct table *table = calloc(1, sizeof *table);

    (void)outdated;
    if (!table)
        return pz_fail_memory(err);
    pz_ref_init(&table->generated.ref, destroy);
    table->generated.read = read_text;
    enum pz_status status = measure(table, input, err);
    if (status == PZ_OK)
        *out = (struct pz_metadata){.object = &table->generated.ref,
                                    .bytes = sizeof *table + table->name_bytes +
                                             table->column_capacity * sizeof *table->columns +
                                             table->block_count * sizeof *table->starts};
    else
        destroy(&table->generated.ref);
    return status;
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    const struct pz_view_context *context = input->context;
    const struct pz_metadata_key key = {make_table, context->file, "", context->stamp};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(context->catalog->metadata, &key, (void *)input, &ref, err));
    out->tail = PZ_CONTAINER(ref, struct pz_generated, ref);
    return PZ_OK;
}

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    unsigned rank_max = array->dtype.kind == PZ_RECORD ? 1 : 2;

    if (array->rank > rank_max)
        return pz_fail(err, PZ_UNSUPPORTED, "CSV holds %s, not %u; select a part, as with @0",
                       rank_max == 1 ? "a table of one axis" : "at most two axes", array->rank);
    if (pz_array_bytes(array) > VALUE_BYTES_MAX)
        return pz_fail(err, PZ_TOO_LARGE,
                       "CSV holds at most %" PRIu64 " MiB of values; select a part",
                       VALUE_BYTES_MAX / PZ_MIB);
    return PZ_OK;
}

const struct pz_view_format pz_view_csv = {.name = "CSV", .suits = suits, .wrap = wrap};
