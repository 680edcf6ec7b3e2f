#include "formats/hdf5/client/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/counters.h"
#include "base/table.h"
#include "base/text.h"
#include "base/wait.h"
#include "formats/hdf5/client/process.h"
#include "formats/hdf5/client/program.h"
#include "formats/hdf5/client/quarantine.h"
#include "store/growing.h"

enum {
    SPARE_WORKERS = 2,    /* beyond one for each thread, so that listings need not queue */
    OVERFLOW_WORKERS = 6, /* and these, only to stand in for workers that are held up */
    KEPT_FOR_OTHER_DEVICES = 2,
    HELD_UP_MS = 300, /* longer than a healthy request of the usual kind */
    RECENT_FILES = 4, /* as many as a worker keeps open */
};

struct worker {
    struct pz_process process; /* belongs to whoever made it busy */
    bool busy;
    uint64_t busy_since;
    pthread_t asker;
    struct pz_version recent[RECENT_FILES]; /* the latest first */
};

struct pz_workers {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    atomic_bool stopped;
    struct pz_quarantine quarantine;
    struct pz_program program;
    unsigned usual; /* how many may be at work, apart from those that are held up */
    unsigned count;
    struct worker items[];
};

static void free_arguments(char **arguments)
{
    for (size_t i = 0; arguments && arguments[i]; i++)
        free(arguments[i]);
    free(arguments);
}

/* Workers have another working directory. */
static char *absolute(const char *path)
{
    char *real = realpath(path, NULL);
    return real ? real : strdup(path[0] == '/' ? path : "");
}

/* pzfs --hdf5-worker STAMP LARGEST_CHUNK SOURCE PLUGIN_FOLDER... */
static char **make_arguments(const struct pz_source_settings *settings)
{
    size_t folders = 0;
    while (settings->plugin_paths && settings->plugin_paths[folders])
        folders++;
    char **arguments = calloc(folders + 6, sizeof *arguments);
    if (!arguments)
        return NULL;
    uint64_t largest = pz_min(settings->cache_bytes, PZ_HDF5_CHUNK_MAX);
    bool made = (arguments[0] = strdup("pzfs")) && (arguments[1] = strdup(PZ_WORKER_ARGUMENT)) &&
                (arguments[2] = strdup(pz_build_stamp)) &&
                (arguments[3] = pz_text_format("%" PRIu64, largest)) &&
                (arguments[4] = absolute(settings->source));
    for (size_t i = 0; made && i < folders; i++)
        made = (arguments[5 + i] = absolute(settings->plugin_paths[i])) != NULL;
    if (made)
        return arguments;
    free_arguments(arguments);
    return NULL;
}

/* Workers get a quarter of the descriptors. */
static unsigned affordable_workers(void)
{
    struct rlimit limit = {.rlim_cur = 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)pz_max(pz_min(limit.rlim_cur / 4 / PZ_PROCESS_DESCRIPTORS, 4096), 2);
}

enum pz_status pz_workers_new(const struct pz_source_settings *settings, struct pz_workers **out,
                              struct pz_error *err)
{
    uint64_t usual = pz_max(settings->threads, 1) + SPARE_WORKERS;
    unsigned count = (unsigned)pz_min(usual + OVERFLOW_WORKERS, affordable_workers());
    struct pz_workers *workers = calloc(1, sizeof *workers + count * sizeof workers->items[0]);
    if (!workers || !(workers->program.arguments = make_arguments(settings))) {
        free(workers);
        return pz_fail_memory(err);
    }
    pz_program_open(&workers->program);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->freed, NULL);
    workers->usual = (unsigned)pz_min(usual, count);
    workers->count = count;
    *out = workers;
    return PZ_OK;
}

void pz_workers_stop(struct pz_workers *workers)
{
    workers->stopped = true;
}

void pz_workers_free(struct pz_workers *workers)
{
    if (!workers)
        return;
    for (unsigned i = 0; i < workers->count; i++)
        pz_process_end(&workers->items[i].process);
    pthread_cond_destroy(&workers->freed);
    pthread_mutex_destroy(&workers->lock);
    if (workers->program.fd >= 0)
        close(workers->program.fd);
    free_arguments(workers->program.arguments);
    free(workers);
}

/* RECENT_FILES if it is not among them. */
static unsigned recency(const struct worker *worker, const struct pz_version *file)
{
    unsigned age = 0;
    while (age < RECENT_FILES && !pz_version_equal(&worker->recent[age], file))
        age++;
    return age;
}

/* The best free worker: one that has the file open, then one that runs. NULL means wait. */
static struct worker *choose(struct pz_workers *workers, const struct pz_version *file,
                             uint64_t now)
{
    struct worker *best = NULL;
    unsigned best_cost = UINT32_MAX, at_work = 0, on_file = 0, on_device = 0, busy = 0;
    for (unsigned i = 0; i < workers->count; i++) {
        struct worker *worker = &workers->items[i];
        if (worker->busy) {
            at_work += now - worker->busy_since < HELD_UP_MS;
            on_file += recency(worker, file) == 0;
            on_device += worker->recent[0].device == file->device;
            busy++;
            continue;
        }
        unsigned cost = worker->process.running ? recency(worker, file) : RECENT_FILES + 1;
        /* The one that this thread asked last is likely to have the dataset open too. */
        if (cost < best_cost || (cost == 0 && pthread_equal(worker->asker, pthread_self()))) {
            best = worker;
            best_cost = cost;
        }
    }
    /* Neither one file nor one device ever has them all, in case it hangs each. */
    bool has_share = on_file < workers->usual - 1 &&
                     (on_device == 0 || workers->count - busy > KEPT_FOR_OTHER_DEVICES);
    return at_work < workers->usual && has_share ? best : NULL;
}

static void assign(struct worker *worker, const struct pz_version *file, uint64_t now)
{
    size_t newer = pz_min(recency(worker, file), RECENT_FILES - 1);
    memmove(&worker->recent[1], &worker->recent[0], newer * sizeof worker->recent[0]);
    worker->recent[0] = *file;
    worker->busy = true;
    worker->asker = pthread_self();
    worker->busy_since = now;
}

/* Equal for a dataset, whether it is asked about by its path or as a member of its group. */
static uint64_t object_key(const struct pz_question *question)
{
    const char *path = question->path, *name = question->member;
    size_t length = path[1] ? strlen(path) : 0;
    if (!name) {
        name = strrchr(path, '/') + 1;
        length = (size_t)(name - 1 - path);
    }
    return pz_hash_text(pz_hash(0, path, length), name) | 1;
}

static struct worker *acquire(struct pz_workers *workers, const struct pz_question *question,
                              struct pz_error *err)
{
    const struct pz_version *file = &question->file->version;
    struct worker *worker = NULL;
    bool paused = false, interrupted = false;
    pthread_mutex_lock(&workers->lock);
    for (;;) {
        uint64_t now = pz_now_ms();
        if (workers->stopped || interrupted) {
            pz_error_set(err, PZ_INTERRUPTED, 0, "interrupted");
            break;
        }
        if (pz_quarantine_bars(&workers->quarantine, file, object_key(question), now)) {
            pz_error_set(err, PZ_IO, 0, "set aside for now: it keeps crashing or hanging libhdf5");
            break;
        }
        worker = choose(workers, file, now);
        if (worker) {
            assign(worker, file, now);
            break;
        }
        if (paused) {
            interrupted = !pz_wait(&workers->freed, &workers->lock);
        } else {
            pthread_mutex_unlock(&workers->lock);
            pz_sched_pause();
            paused = true;
            pthread_mutex_lock(&workers->lock);
        }
    }
    pthread_mutex_unlock(&workers->lock);
    if (paused)
        pz_sched_resume();
    return worker;
}

static void release(struct pz_workers *workers, struct worker *worker,
                    const struct pz_question *question, bool strike)
{
    pthread_mutex_lock(&workers->lock);
    worker->busy = false;
    if (strike)
        pz_quarantine_strike(&workers->quarantine, &question->file->version, object_key(question),
                             pz_now_ms());
    pthread_cond_broadcast(&workers->freed);
    pthread_mutex_unlock(&workers->lock);
}

static enum pz_fate ask_twice(struct pz_workers *workers, struct pz_process *process,
                              const struct pz_question *question, struct pz_reply_header *header,
                              struct pz_reply *reply, struct pz_error *err)
{
    /* An earlier file may have corrupted the worker, so a crash is tried again in a fresh one. */
    enum pz_fate fate = PZ_FATE_LOST;
    for (int turn = 0; turn < 2 && (fate == PZ_FATE_LOST || fate == PZ_FATE_CRASHED); turn++) {
        if (pz_process_start(process, &workers->program, err) != PZ_OK)
            return PZ_FATE_UNASKED;
        fate = pz_process_ask(process, question, &workers->stopped, header, reply, err);
    }
    return fate;
}

enum pz_status pz_workers_ask(struct pz_workers *workers, const struct pz_question *question,
                              struct pz_reply *reply, struct pz_error *err)
{
    if (strlen(question->path) > PZ_HDF5_PATH_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "its path is over the limit of 1 MiB");
    struct worker *worker = acquire(workers, question, err);
    if (!worker)
        return pz_error_status(err);
    struct pz_reply_header header = {0};
    struct pz_reply answer = {0};
    enum pz_fate fate = ask_twice(workers, &worker->process, question, &header, &answer, err);
    release(workers, worker, question, fate >= PZ_FATE_LOST);

    enum pz_status status = PZ_OK;
    if (fate != PZ_FATE_ANSWERED)
        status = pz_error_status(err);
    else if (header.status != PZ_OK)
        status = pz_fail(err, header.status, "%.*s", (int)answer.length, (const char *)answer.body);
    if (fate == PZ_FATE_ANSWERED && header.opened)
        pz_count(PZ_HDF5_OPENS, 1);
    if (fate == PZ_FATE_ANSWERED && header.swmr_mark_at) {
        pz_file_allow_growth(question->file, header.swmr_mark_at, PZ_HDF5_SWMR_MARK);
        pz_growing_keep_version(question->file);
    }

    /* A file that changed under libhdf5 explains any failure, and spoils any success. */
    if (status != PZ_INTERRUPTED && pz_file_check(question->file, err) != PZ_OK)
        status = pz_error_status(err);
    for (size_t i = 0; status == PZ_OK && i < PZ_HDF5_SAMPLES; i++)
        pz_file_add_sample(question->file, header.samples[i]);
    if (status == PZ_OK && question->request.operation == PZ_ASK_LOCATE)
        pz_file_stop_read_ahead(question->file);
    if (status == PZ_OK && reply)
        *reply = answer;
    else
        free(answer.body);
    return status;
}
