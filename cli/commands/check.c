/* pzfs check PATH...: decodes everything and reports what fails. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/text.h"
#include "cli/arguments/arguments.h"
#include "cli/commands/command.h"
#include "cli/commands/inventory.h"
#include "cli/commands/progress_bar.h"

/* A dataset with this much for each thread keeps them all busy, and is checked alone. */
#define LARGE_BYTES_PER_THREAD (16 * PZ_MIB)

struct check {
    const struct pz_inventory *inventory;
    struct pz_cache *cache;
    struct pz_progress_bar progress;
    atomic_uint_least64_t datasets, bytes, failures;
    /* What was not decoded. `uncounted` is set if a dataset's unwritten chunks are unknown. */
    uint64_t passed_over, rawless, unwritten;
    bool uncounted;
    bool gpu_misled;
};

struct scan {
    struct check *check;
    const struct pz_finding *finding;
    const struct pz_array *array;
};

static void say(struct check *check, const struct pz_finding *finding, const char *what,
                const char *why)
{
    char *text = pz_text_format("%s: %s%s", finding->path, what, why);
    char *line = text ? pz_text_line(text) : NULL;

    pz_progress_bar_print(&check->progress, line ? line : "out of memory");
    free(line);
    free(text);
}

static void report_failure(struct check *check, const struct pz_finding *finding, const char *what,
                           const char *why)
{
    check->failures++;
    say(check, finding, what, why);
}

static void add_progress(void *arg, uint64_t bytes)
{
    const struct scan *scan = arg;

    scan->check->bytes += bytes;
    pz_progress_bar_add(&scan->check->progress, bytes);
}

static void report_bad_chunk(void *arg, uint64_t first, uint64_t last, const struct pz_error *err)
{
    const struct scan *scan = arg;
    const struct pz_array *array = scan->array;
    const char *unit = "element";
    uint64_t elements = 1;
    char what[64];

    if (array->rank > 2) {
        unit = "frame";
        elements = pz_array_frame_bytes(array) / array->dtype.size;
    } else if (array->rank == 2) {
        unit = "row";
        elements = array->shape[1];
    }
    first /= elements;
    last /= elements;
    if (first == last)
        snprintf(what, sizeof what, "%s %" PRIu64 ": ", unit, first);
    else
        snprintf(what, sizeof what, "%ss %" PRIu64 "-%" PRIu64 ": ", unit, first, last);
    report_failure(scan->check, scan->finding, what, err->text);
}

static enum pz_status scan_dataset(struct check *check, const struct pz_finding *finding,
                                   struct pz_error *err)
{
    struct pz_handle *handle;
    enum pz_status status = PZ_OK;

    PZ_TRY(pz_inventory_open(check->inventory, finding, PZ_VIEW_RAW, &handle, err));
    struct pz_volume *volume = pz_handle_volume(handle);
    if (volume) {
        struct scan scan = {check, finding, &volume->array};
        status = pz_volume_scan(check->cache, volume,
                                &(struct pz_scan){&scan, add_progress, report_bad_chunk}, err);
    }
    pz_handle_close(handle);
    return status;
}

static uint64_t bytes_of(const struct pz_finding *finding)
{
    struct pz_record record = pz_finding_record(finding);

    return record.has_array ? pz_array_bytes(&record.array) : 0;
}

/* A stack's parts stand beside it, unless PATH is the stack. */
static bool needs_decoding(const struct pz_finding *finding)
{
    if (finding->kind != PZ_FOUND_DATASET || finding->repeats)
        return false;
    return !finding->is_stack || finding->named;
}

static bool is_large(const struct check *check, const struct pz_finding *finding)
{
    unsigned threads = pz_tree_catalog(check->inventory->target.tree)->settings.threads;

    return bytes_of(finding) >= LARGE_BYTES_PER_THREAD * threads;
}

static void check_dataset(struct check *check, const struct pz_finding *finding)
{
    struct pz_error err;

    if (!needs_decoding(finding))
        return;
    check->datasets++;
    if (scan_dataset(check, finding, &err) != PZ_OK)
        report_failure(check, finding, "", err.text);
}

static enum pz_status check_if_small(void *arg, size_t index, struct pz_error *err)
{
    struct check *check = arg;
    const struct pz_finding *finding = &check->inventory->findings[index];

    (void)err;
    if (!is_large(check, finding))
        check_dataset(check, finding);
    return PZ_OK;
}

/* Reports or counts whatever decoding will not see. */
static void account_for(struct check *check, const struct pz_finding *finding)
{
    uint64_t unwritten = pz_finding_record(finding).unwritten_chunks;

    if (finding->kind == PZ_FOUND_UNREADABLE) {
        report_failure(check, finding, "", finding->problem);
    } else if (finding->kind == PZ_FOUND_NOTHING) {
        report_failure(check, finding, "", "no dataset found");
    } else if (finding->kind == PZ_FOUND_DANGLING) {
        say(check, finding, "warning: ", finding->problem);
    } else if (finding->kind == PZ_FOUND_RAWLESS) {
        check->rawless++;
    } else if (unwritten && needs_decoding(finding)) {
        check->uncounted |=
            unwritten == PZ_UNKNOWN || !pz_add(check->unwritten, unwritten, &check->unwritten);
    }
}

static void check_all(void *arg, const struct pz_inventory *inventory)
{
    struct check *check = arg;
    const struct pz_finding *end = inventory->findings + inventory->count;
    uint64_t total = 0;

    check->inventory = inventory;
    check->cache = pz_tree_catalog(inventory->target.tree)->cache;
    for (const struct pz_finding *finding = inventory->findings; finding < end; finding++)
        if (needs_decoding(finding) && !pz_add(total, bytes_of(finding), &total))
            total = UINT64_MAX;
    pz_progress_bar_start(&check->progress, "Checking", total);

    check->passed_over += inventory->passed_over_count;
    for (const struct pz_finding *finding = inventory->findings; finding < end; finding++)
        account_for(check, finding);
    pz_inventory_for(inventory, inventory->count, check_if_small, check);
    for (const struct pz_finding *finding = inventory->findings; finding < end; finding++)
        if (is_large(check, finding))
            check_dataset(check, finding);
    pz_progress_bar_end(&check->progress);
    check->gpu_misled |= pz_command_gpu_misled(check->cache);
}

static void print_count(const char *before, uint64_t count, const char *noun, const char *after)
{
    printf("%s%" PRIu64 " %s%s%s", before, count, noun, count == 1 ? "" : "s", after);
}

static void print_summary(const struct check *check)
{
    char size[PZ_SIZE_TEXT_MAX];

    print_count("Checked ", check->datasets, "dataset", ", ");
    fputs(pz_text_size(check->bytes, size), stdout);
    print_count(": ", check->failures, "failure", "");
    print_count(", ", check->passed_over, "file", " passed over");
    print_count(check->uncounted ? ", at least " : ", ", check->unwritten, "chunk",
                " never written");
    if (check->rawless)
        print_count(", ", check->rawless, "dataset", " with no raw form");
    putchar('\n');
}

static enum pz_status check_paths(const struct pz_arguments *arguments, int *exit_status,
                                  struct pz_error *err)
{
    struct check check = {0};

    if (!pz_inventory_all(arguments, check_all, &check, exit_status))
        return PZ_OK;
    if (!check.datasets && !check.failures) {
        puts("Found no dataset that can be decoded");
        check.failures++;
    }
    print_summary(&check);
    if (check.failures)
        *exit_status = PZ_EXIT_FAILURE;
    return check.gpu_misled ? pz_fail(err, PZ_IO, "the result " PZ_RETRY_ON_CPU) : PZ_OK;
}

int pz_command_check(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_READ, check_paths);
}
