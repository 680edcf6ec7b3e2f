#include "tests/doubles/text_format.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/paths.h"
#include "tests/support/buffers.h"
#include "volume/mosaic/mosaic.h"

#define MAGIC "TEXT\n"

enum { LINES_MAX = 64, WORDS_MAX = 6 };

/* Line 0 is the root's. */
struct source {
    char text[4096];
    char *lines[LINES_MAX][WORDS_MAX + 1];
    size_t count;
};

static enum pz_status load(struct pz_file *file, struct source *out, struct pz_error *err)
{
    *out = (struct source){.lines = {{"g", "/"}}, .count = 1};
    CHECK(file->version.size < sizeof out->text, "the source is too long");
    PZ_TRY(pz_file_read(file, out->text, file->version.size, 0, err));
    for (char *rest = out->text + strlen(MAGIC), *line; (line = strsep(&rest, "\n")) && *line;) {
        char **words = out->lines[out->count++];
        for (size_t i = 0; i < WORDS_MAX; i++)
            words[i] = strsep(&line, " ");
        if (!words[1])
            return pz_fail(err, PZ_DAMAGED, "line %zu has no path", out->count - 1);
    }
    return PZ_OK;
}

/* `count` if there is none. Hard links are followed, on the way too. */
static size_t find_line(const struct source *source, const char *path)
{
    for (size_t i = 0; i < source->count; i++) {
        char *const *words = source->lines[i];
        const char *below = pz_path_below(words[1], path);
        if (below && *words[0] == 'h') {
            char *real = *below ? pz_path_join(words[2], below) : strdup(words[2]);
            size_t found = find_line(source, real);
            free(real);
            return found;
        }
        if (below && !*below)
            return i;
    }
    return source->count;
}

static enum pz_status probe(const struct pz_store *store, struct pz_file *file, bool *is_mine,
                            struct pz_error *err)
{
    char first[sizeof MAGIC] = "";

    (void)store;
    PZ_TRY(pz_file_peek(file, first, strlen(MAGIC), 0, err));
    *is_mine = strcmp(first, MAGIC) == 0;
    return PZ_OK;
}

static enum pz_status list(const struct pz_format_context *context, const struct pz_query *query,
                           struct pz_answer *out, struct pz_error *err)
{
    struct source source;

    (void)context;
    PZ_TRY(load(query->file, &source, err));
    const char *group = source.lines[find_line(&source, query->group)][1];
    for (size_t i = 1; i < source.count; i++) {
        const char *name = pz_path_below(group, source.lines[i][1]);
        if (name && *name && !strchr(name, '/')) {
            pz_wire_put_text(&out->body, name);
            pz_wire_put(&out->body, 0);
        }
    }
    return PZ_OK;
}

static void fill_record(const struct source *source, size_t line, struct pz_record *record)
{
    char *const *words = source->lines[line];

    record->object = line + 1;
    record->hard_links = 1;
    for (size_t i = 0; i < source->count; i++)
        record->hard_links += *source->lines[i][0] == 'h' && !strcmp(source->lines[i][2], words[1]);
    record->kind = *words[0] == 'g'   ? PZ_RECORD_GROUP
                   : *words[0] == 'd' ? PZ_RECORD_DATASET
                                      : PZ_RECORD_LINK;
    if (record->kind == PZ_RECORD_LINK) {
        record->target_file = strcmp(words[2], ".") ? words[2] : "";
        record->target_path = words[3];
    }
    record->has_array = record->kind == PZ_RECORD_DATASET;
    record->layout = "text";
    record->array.dtype = (struct pz_dtype){PZ_UINT, 1};
    for (char *const *word = words + 2; record->has_array && *word; word++)
        record->array.shape[record->array.rank++] = strtoull(*word, NULL, 10);
}

/* It gives one record at a time, as a format may. */
static enum pz_status describe(const struct pz_format_context *context,
                               const struct pz_query *query, struct pz_answer *out,
                               struct pz_error *err)
{
    struct pz_record record = {.name = query->members->name};
    struct source source;

    (void)context;
    PZ_TRY(load(query->file, &source, err));
    char *path = *record.name ? pz_path_join(query->group, record.name) : strdup(query->group);
    size_t line = find_line(&source, path);
    free(path);
    if (line < source.count)
        fill_record(&source, line, &record);
    pz_record_put(&out->body, &record);
    return PZ_OK;
}

static enum pz_status open_dataset(const struct pz_format_context *context, struct pz_file *file,
                                   const char *path, const struct pz_record *record,
                                   struct pz_opened *out, struct pz_error *err)
{
    uint8_t line = (uint8_t)(record->object - 1);
    struct pz_mosaic *mosaic = NULL;

    (void)context, (void)file, (void)path;
    PZ_TRY(pz_mosaic_new(&record->array, &line, &mosaic, err));
    return pz_mosaic_finish(mosaic, PZ_OK, &out->volume, err);
}

const struct pz_format pz_format_pzc = {
    .name = "text", .probe = probe, .list = list, .describe = describe, .open = open_dataset};

struct pz_tree *text_tree_new(uint64_t cache_bytes)
{
    char folder[] = "/tmp/pzfs-tree-XXXXXX";
    struct pz_tree_settings settings = {
        .sources = {
            .source = ".", .backend = PZ_BACKEND_CPU, .cache_bytes = cache_bytes, .threads = 2}};
    struct pz_tree *tree = NULL;
    struct pz_error err;

    CHECK(mkdtemp(folder) && chdir(folder) == 0, "cannot make %s", folder);
    CHECK(pz_tree_new(&settings, &tree, &err) == PZ_OK, "%s", err.text);
    return tree;
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type, (void)place;
    return remove(path);
}

void text_tree_free(struct pz_tree *tree)
{
    char *folder = strdup(pz_store_root(pz_tree_catalog(tree)->store));

    pz_tree_free(tree);
    CHECK(folder && chdir("/") == 0 && nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0,
          "cannot remove the sources");
    free(folder);
}

void text_source_write(const char *name, const char *lines)
{
    FILE *file = fopen("next", "we");

    CHECK(file && fprintf(file, MAGIC "%s", lines) > 0 && fclose(file) == 0 &&
              rename("next", name) == 0,
          "cannot write %s", name);
}
