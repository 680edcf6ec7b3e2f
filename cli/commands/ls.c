/* pzfs ls [--json] PATH... */
#include <inttypes.h>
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

/* Of the files with one extension. A folder of TIFF frames must not bury the table. */
enum { PASSED_OVER_NAMED = 10 };

typedef char *row[COLUMNS];

struct table {
    row *rows;
    size_t count, capacity;
    bool json;       /* a row then has one cell, with its object */
    bool incomplete; /* for want of memory */
};

static const char *const headings[COLUMNS] = {"DATASET", "TYPE", "SHAPE", "CHUNKS",
                                              "CODEC",   "SIZE", "RATIO", ""};

/* Holds the longest shape. */
enum { CELL_ROOM = PZ_RANK_MAX * 21 };

static const char *extents_text(unsigned rank, const uint64_t *extents, char out[CELL_ROOM])
{
    char *end = out;

    for (unsigned axis = 0; axis < rank; axis++)
        end += sprintf(end, "%s%" PRIu64, axis ? "x" : "", extents[axis]);
    return rank ? out : "scalar";
}

static const char *cell_text(const struct pz_finding *finding, const struct pz_record *record,
                             enum column column, char out[CELL_ROOM])
{
    const struct pz_array *array = record->has_array ? &record->array : NULL;

    switch (column) {
    case DATASET:
        return finding->path;
    case TYPE:
        return array ? pz_dtype_name(array->dtype, out) : "-";
    case SHAPE:
        return array ? extents_text(array->rank, array->shape, out) : "-";
    case CHUNKS:
        return record->chunk_rank ? extents_text(record->chunk_rank, record->chunk, out) : "-";
    case CODEC: /* what is put together from others has no codec, so its layout stands in */
        return *record->codec                                                ? record->codec
               : finding->is_stack || strcmp(record->layout, "virtual") == 0 ? record->layout
                                                                             : "-";
    case SIZE:
        return array ? pz_text_size(pz_array_bytes(array), out) : "-";
    case RATIO:
        if (!array || record->stored_bytes == 0 || record->stored_bytes == PZ_UNKNOWN)
            return "-";
        sprintf(out, "%.2f", (double)pz_array_bytes(array) / (double)record->stored_bytes);
        return out;
    default:
        return finding->problem      ? finding->problem
               : record->no_raw_form ? "no raw form"
               : record->lossy       ? "lossy"
                                     : "";
    }
}

/* For free(). NULL when out of memory. */
static char *make_cell(const struct pz_finding *finding, const struct pz_record *record,
                       enum column column)
{
    char room[CELL_ROOM];
    char *cell = pz_text_line(cell_text(finding, record, column, room));

    if (!cell || column != NOTE || finding->kind != PZ_FOUND_UNREADABLE)
        return cell;
    char *marked = pz_text_format("ERROR: %s", cell);
    free(cell);
    return marked;
}

/* In a terminal's cells. The text is valid UTF-8. */
static int display_width(const char *text)
{
    mbstate_t state = {0};
    int width = 0;

    for (size_t left = strlen(text), used; left > 0; text += used, left -= used) {
        wchar_t character;

        if ((unsigned char)*text < 0x80) { /* mbrtowc() would take most of the time */
            width++;
            used = 1;
            continue;
        }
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

static char *finding_as_json(const struct pz_finding *finding)
{
    json_t *object = json_object();
    char *line = NULL;

    if (pz_text_json_set(object, "path", finding->path) == 0 &&
        (!finding->json || json_object_update_missing(object, finding->json) == 0) &&
        (!finding->problem || pz_text_json_set(object, "error", finding->problem) == 0))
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

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot && !strchr(dot, '/') ? dot : "";
}

static int by_extension(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    int order = strcasecmp(extension_of(a), extension_of(b));

    return order ? order : strverscmp(a, b);
}

/* On standard error, so that the table and the JSON hold only datasets. */
static void print_passed_over(char **paths, size_t count)
{
    if (count > 1)
        qsort(paths, count, sizeof *paths, by_extension);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcasecmp(extension_of(paths[end]), extension_of(paths[first])) == 0)
            end++;
        size_t named = pz_min(end - first, PASSED_OVER_NAMED);
        for (size_t i = first; i < first + named; i++) {
            char *line = pz_text_line(paths[i]);

            fprintf(stderr, "pzfs: passed over %s", line ? line : "a file");
            if (i + 1 == first + named && i + 1 < end)
                fprintf(stderr, ", and %zu more like it", end - i - 1);
            fputc('\n', stderr);
            free(line);
        }
    }
}

static void add_rows(void *arg, const struct pz_inventory *inventory)
{
    struct table *table = arg;

    print_passed_over(inventory->passed_over, inventory->passed_over_count);
    if (!PZ_GROW(table->rows, table->capacity, table->count + inventory->count)) {
        table->incomplete = true;
        return;
    }
    for (size_t i = 0; i < inventory->count; i++) {
        const struct pz_finding *finding = &inventory->findings[i];
        struct pz_record record = pz_finding_record(finding);

        if (finding->kind == PZ_FOUND_NOTHING)
            continue;
        for (enum column column = DATASET; column < column_count(table); column++) {
            char *cell =
                table->json ? finding_as_json(finding) : make_cell(finding, &record, column);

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
