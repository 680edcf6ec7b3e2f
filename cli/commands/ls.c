/* pzfs ls [--json] PATH... */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/arith.h"
#include "base/grow.h"
#include "base/text.h"
#include "cli/arguments/arguments.h"
#include "cli/commands/command.h"
#include "cli/commands/inventory.h"

enum column { DATASET, TYPE, SHAPE, CHUNKS, CODEC, SIZE, RATIO, NOTE, COLUMNS };

/* One very long name must not push every other row off the screen. */
enum { COLUMN_WIDTH_MAX = 100 };

typedef char *row[COLUMNS];

struct table {
    row *rows;
    size_t count, capacity;
    bool json;       /* a row then has one cell, with its object */
    bool incomplete; /* for want of memory */
};

static const char *const headings[COLUMNS] = {"DATASET", "TYPE", "SHAPE", "CHUNKS",
                                              "CODEC",   "SIZE", "RATIO", ""};

static void print_extents(FILE *out, const json_t *extents)
{
    if (json_is_array(extents) && json_array_size(extents) == 0)
        fputs("scalar", out);
    for (size_t axis = 0; axis < json_array_size(extents); axis++)
        fprintf(out, "%s%" JSON_INTEGER_FORMAT, axis ? "x" : "",
                json_integer_value(json_array_get(extents, axis)));
}

static void print_string(FILE *out, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    fputs(text ? text : "", out);
}

/* A dataset that is put together from others has no codec of its own, so its layout stands in. */
static void print_codec(FILE *out, const struct pz_finding *finding)
{
    const json_t *filters = json_object_get(finding->facts, "filters");

    for (size_t place = 0; place < json_array_size(filters); place++) {
        fputs(place ? "+" : "", out);
        print_string(out, json_array_get(filters, place), "name");
    }
    if (json_array_size(filters) == 0 &&
        (pz_finding_has_layout(finding, "virtual") || pz_finding_has_layout(finding, "stack")))
        print_string(out, finding->facts, "layout");
}

static void print_note(FILE *out, const struct pz_finding *finding)
{
    if (finding->problem)
        fprintf(out, "%s%s", finding->kind == PZ_FOUND_UNREADABLE ? "ERROR: " : "",
                finding->problem);
    else if (finding->kind == PZ_FOUND_RAWLESS)
        fputs("no raw form", out);
    else if (json_is_true(json_object_get(finding->facts, "lossy")))
        fputs("lossy", out);
}

static void print_cell(FILE *out, const struct pz_finding *finding, enum column column)
{
    const json_t *bytes = json_object_get(finding->facts, "bytes");
    double stored = json_number_value(json_object_get(finding->facts, "stored_bytes"));
    char size[PZ_SIZE_TEXT_MAX];

    switch (column) {
    case DATASET:
        fputs(finding->path, out);
        break;
    case TYPE:
        print_string(out, finding->facts, "dtype");
        break;
    case SHAPE:
        print_extents(out, json_object_get(finding->facts, "shape"));
        break;
    case CHUNKS:
        print_extents(out, json_object_get(finding->facts, "chunks"));
        break;
    case CODEC:
        print_codec(out, finding);
        break;
    case SIZE:
        if (json_is_integer(bytes))
            fputs(pz_text_size((uint64_t)json_integer_value(bytes), size), out);
        break;
    case RATIO:
        /* The stored bytes are those of the whole dataset. */
        if (json_is_integer(bytes) && stored > 0 && !json_object_get(finding->facts, "selection"))
            fprintf(out, "%.2f", json_number_value(bytes) / stored);
        break;
    default:
        print_note(out, finding);
    }
}

/* For free(). NULL when out of memory. */
static char *make_cell(const struct pz_finding *finding, enum column column)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    print_cell(out, finding, column);
    char *cell =
        fclose(out) == 0 && text ? pz_text_line(length || column == NOTE ? text : "-") : NULL;
    free(text);
    return cell;
}

/* In a terminal's cells. The text is valid UTF-8. */
static int display_width(const char *text)
{
    mbstate_t state = {0};
    int width = 0;

    for (size_t left = strlen(text), used; left > 0; text += used, left -= used) {
        wchar_t character;

        used = mbrtowc(&character, text, left, &state);
        if (used > left)
            return width + (int)left;
        width += wcwidth(character) < 0 ? 1 : wcwidth(character);
    }
    return width;
}

static void print_row(const char *const cells[COLUMNS], const int widths[COLUMNS])
{
    for (enum column column = DATASET; column < NOTE; column++) {
        int gap = widths[column] - display_width(cells[column]);
        bool numeric = column >= SIZE;

        gap = gap < 0 ? 0 : gap;
        printf("%s%*s%s%*s", column ? "  " : "", numeric ? gap : 0, "", cells[column],
               numeric ? 0 : gap, "");
    }
    printf("%s%s\n", *cells[NOTE] ? "  " : "", cells[NOTE]);
}

static void print_table(const struct table *table)
{
    int widths[COLUMNS];

    setlocale(LC_CTYPE, "C.UTF-8");
    for (enum column column = DATASET; column < COLUMNS; column++) {
        widths[column] = (int)strlen(headings[column]);
        for (size_t i = 0; i < table->count; i++) {
            int width = display_width(table->rows[i][column]);

            if (width > widths[column] && width <= COLUMN_WIDTH_MAX)
                widths[column] = width;
        }
    }
    print_row(headings, widths);
    for (size_t i = 0; i < table->count; i++)
        print_row((const char *const *)table->rows[i], widths);
}

static int set_text(json_t *object, const char *key, const char *text)
{
    return json_object_set_new(object, key, pz_text_json(text, strlen(text)));
}

static char *finding_as_json(const struct pz_finding *finding)
{
    json_t *object = json_object();
    char *line = NULL;

    if (set_text(object, "path", finding->path) == 0 &&
        (!finding->facts || json_object_update_missing(object, finding->facts) == 0) &&
        (!finding->problem || set_text(object, "error", finding->problem) == 0))
        line = json_dumps(object, JSON_ENSURE_ASCII);
    json_decref(object);
    return line;
}

/* An array with one element on each line. */
static void print_json(const struct table *table)
{
    putchar('[');
    for (size_t i = 0; i < table->count; i++)
        printf("%s\n  %s", i ? "," : "", table->rows[i][0]);
    puts(table->count ? "\n]" : "]");
}

static unsigned column_count(const struct table *table)
{
    return table->json ? 1 : COLUMNS;
}

static void add_rows(void *arg, const struct pz_inventory *inventory)
{
    struct table *table = arg;

    if (!PZ_GROW(table->rows, table->capacity, table->count + inventory->count)) {
        table->incomplete = true;
        return;
    }
    for (size_t i = 0; i < inventory->count; i++) {
        const struct pz_finding *finding = &inventory->findings[i];

        if (finding->kind == PZ_FOUND_NOTHING)
            continue;
        for (enum column column = DATASET; column < column_count(table); column++) {
            char *cell = table->json ? finding_as_json(finding) : make_cell(finding, column);

            table->rows[table->count][column] = cell;
            table->incomplete |= !cell;
        }
        table->count++;
    }
}

static enum pz_status ls(const struct pz_arguments *arguments, int *exit_status,
                         struct pz_error *err)
{
    struct table table = {.json = arguments->json};

    if (pz_inventory_all(arguments, add_rows, &table, exit_status) && !table.incomplete)
        (table.json ? print_json : print_table)(&table);
    for (size_t i = 0; i < table.count; i++)
        for (enum column column = DATASET; column < column_count(&table); column++)
            free(table.rows[i][column]);
    free(table.rows);
    return table.incomplete ? pz_fail_memory(err) : PZ_OK;
}

int pz_command_ls(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_LIST, ls);
}
