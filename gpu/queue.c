#include "gpu/queue.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/wait.h"
#include "gpu/self_test.h"

enum {
    NS_PER_MS = 1000 * 1000,
    BATCH_SECONDS_MAX = 2, /* the CPU would long have finished */
    LOOK_MS = 50,          /* between looks at the card's free memory; each is one cheap call */
    FREE_SHARE = 4,        /* a guest leaves at least this fraction of the card's memory free */
    STOP_MS = 100,         /* for tidying up at exit, which the system would also do */
};

struct lane {
    enum { FREE, FILLING, FULL, BUSY } state;
    struct pz_gpu_batch *batch;
    struct pz_list requests;
    unsigned writers; /* that are still copying their stored bytes in */
};

struct pz_gpu_queue {
    pthread_mutex_t lock; /* never held during a call to the driver or the client */
    pthread_cond_t work_came, changed;
    _Atomic enum pz_gpu_state state;
    struct pz_error failure; /* why it is off, or is about to be */
    bool has_thread, has_ended, is_left_behind;
    _Atomic uint64_t alive_ms; /* when the thread was last out of the driver */
    pthread_t thread;
    struct lane lanes[PZ_GPU_LANES];
    char device[128];

    pthread_mutex_t client_lock;  /* held during each call to it */
    struct pz_gpu_client *client; /* NULL once stopped */
    struct pz_gpu_client settings;

    /* The thread's own */
    struct pz_gpu *gpu;
    struct pz_gpu_pins pins;
    uint64_t reported_cpu_ns, looked_ms;
    bool is_stuck;
};

#define CALL_CLIENT(queue, call)                                                                   \
    do {                                                                                           \
        pthread_mutex_lock(&(queue)->client_lock);                                                 \
        struct pz_gpu_client *client = (queue)->client;                                            \
        if (client)                                                                                \
            (call);                                                                                \
        pthread_mutex_unlock(&(queue)->client_lock);                                               \
    } while (0)

static unsigned count_lanes(struct pz_gpu_queue *queue, unsigned state)
{
    unsigned count = 0;
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
        count += lane->state == state;
    return count;
}

static void set_state(struct pz_gpu_queue *queue, enum pz_gpu_state state)
{
    queue->state = queue->state == PZ_GPU_OFF ? PZ_GPU_OFF : state;
    pthread_cond_broadcast(&queue->changed);
    pthread_cond_signal(&queue->work_came);
}

/* From here to advance(), functions run on the queue's thread without the lock. */

static uint64_t unreported_cpu_ns(struct pz_gpu_queue *queue)
{
    uint64_t before = queue->reported_cpu_ns;
    queue->reported_cpu_ns = pz_thread_cpu_ns();
    return queue->reported_cpu_ns - before;
}

/* PZ_NO_MEMORY if taking `bytes` more would leave other programs too little. */
static enum pz_status check_memory(struct pz_gpu_queue *queue, uint64_t bytes, struct pz_error *err)
{
    size_t free_bytes, total;
    if (!queue->settings.is_guest)
        return PZ_OK;
    PZ_TRY(pz_gpu_memory(queue->gpu, &free_bytes, &total, err));
    if (free_bytes < bytes + total / FREE_SHARE)
        return pz_fail(err, PZ_NO_MEMORY, "%s is short of memory", pz_gpu_name(queue->gpu));
    return PZ_OK;
}

static enum pz_status take_card(struct pz_gpu_queue *queue, struct pz_error *err)
{
    const struct pz_room *room = &queue->settings.room;
    uint64_t bytes = 0;
    for (size_t area = 0; area < PZ_AREA_COUNT; area++)
        bytes += PZ_GPU_LANES * room->bytes[area];
    PZ_TRY(pz_gpu_open(!queue->settings.is_guest, &queue->gpu, err));
    PZ_TRY(check_memory(queue, bytes, err));
    if (!*queue->device) {
        PZ_TRY(pz_gpu_self_test(queue->gpu, err));
        snprintf(queue->device, sizeof queue->device, "%s", pz_gpu_name(queue->gpu));
    }
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
        PZ_TRY(pz_gpu_batch_new(queue->gpu, room, &lane->batch, err));
    return PZ_OK;
}

static void shed_pins(struct pz_gpu_queue *queue, uint64_t most)
{
    for (struct pz_range block; pz_gpu_pins_shed(&queue->pins, queue->gpu, most, &block);)
        CALL_CLIENT(queue, client->let_go(client, block));
}

static enum pz_status pin_destination(struct pz_gpu_queue *queue, struct pz_gpu_request *request,
                                      struct pz_error *err)
{
    if (!(request->pin = pz_gpu_pins_find(&queue->pins, request->to))) {
        struct pz_range block = {0};
        CALL_CLIENT(queue, block = client->hold(client, request->to));
        if (!block.end)
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        if (pz_gpu_pins_add(&queue->pins, queue->gpu, block, &request->pin, err) != PZ_OK) {
            CALL_CLIENT(queue, client->let_go(client, block));
            return pz_error_status(err);
        }
    }
    request->pin->downloads++;
    return PZ_OK;
}

static enum pz_status launch(struct pz_gpu_queue *queue, struct lane *lane, struct pz_error *err)
{
    PZ_TRY(pz_gpu_batch_start(lane->batch, PZ_GPU_UPLOAD | PZ_GPU_DECODE, err));
    for (struct pz_list *at = lane->requests.next; at != &lane->requests; at = at->next) {
        struct pz_gpu_request *request = PZ_CONTAINER(at, struct pz_gpu_request, link);
        PZ_TRY(pin_destination(queue, request, err));
        PZ_TRY(pz_gpu_batch_download(lane->batch, &request->job, request->to, err));
    }
    PZ_TRY(pz_gpu_batch_start(lane->batch, PZ_GPU_REPORT, err));
    shed_pins(queue, queue->settings.pinned_max);
    return PZ_OK;
}

static void finish_requests(struct pz_gpu_queue *queue, struct lane *lane,
                            enum pz_gpu_outcome outcome)
{
    uint64_t cpu_ns = 0;
    if (outcome == PZ_GPU_DECODED) {
        cpu_ns = unreported_cpu_ns(queue) / pz_gpu_batch_plan(lane->batch)->now.jobs;
        pz_count(PZ_GPU_BATCHES, 1);
    }
    while (!pz_list_is_empty(&lane->requests)) {
        struct pz_gpu_request *request =
            PZ_CONTAINER(lane->requests.next, struct pz_gpu_request, link);
        bool is_damaged =
            outcome == PZ_GPU_DECODED && pz_gpu_batch_is_damaged(lane->batch, &request->job);
        pz_list_remove(&request->link);
        if (request->pin)
            request->pin->downloads--;
        CALL_CLIENT(queue, client->finished(client, request, is_damaged ? PZ_GPU_REFUSED : outcome,
                                            cpu_ns));
    }
}

static void give_card_back(struct pz_gpu_queue *queue)
{
    queue->is_stuck = queue->gpu && pz_gpu_is_stuck(queue->gpu);
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++) {
        pz_gpu_batch_free(lane->batch); /* waits for its downloads */
        lane->batch = NULL;
        finish_requests(queue, lane, queue->is_stuck ? PZ_GPU_LOST : PZ_GPU_REFUSED);
    }
    shed_pins(queue, 0);
    pz_gpu_close(queue->gpu);
    queue->gpu = NULL;
}

/* Fails when it is time to leave the card. `err` says PZ_INTERRUPTED if nothing is amiss. */
static enum pz_status look_around(struct pz_gpu_queue *queue, struct pz_error *err)
{
    bool is_idle = false;
    if (pz_now_ms() - queue->looked_ms < LOOK_MS)
        return PZ_OK;
    queue->looked_ms = pz_now_ms();
    CALL_CLIENT(queue, is_idle = client->is_idle(client));
    return is_idle ? pz_fail(err, PZ_INTERRUPTED, "idle") : check_memory(queue, 0, err);
}

/* The rest run with the lock held, and let go of it around the functions above. */

static enum pz_status advance(struct pz_gpu_queue *queue, struct lane *lane, struct pz_error *err)
{
    /* A batch goes on filling only while the card has enough to do. */
    if (lane->state == FILLING && count_lanes(queue, BUSY) < PZ_GPU_LANES - 1)
        lane->state = FULL;
    bool launches = lane->state == FULL && lane->writers == 0, is_done = false;
    if (!launches && lane->state != BUSY)
        return PZ_OK;

    lane->state = BUSY;
    pthread_mutex_unlock(&queue->lock);
    enum pz_status status = launches
                                ? launch(queue, lane, err)
                                : pz_gpu_batch_poll(lane->batch, BATCH_SECONDS_MAX, &is_done, err);
    if (is_done)
        finish_requests(queue, lane, PZ_GPU_DECODED);
    pthread_mutex_lock(&queue->lock);
    if (is_done) {
        lane->state = FREE;
        pthread_cond_broadcast(&queue->changed);
    }
    return status;
}

/* Runs batches until the card fails, or it is to be left and has none. */
static enum pz_status serve(struct pz_gpu_queue *queue, struct pz_error *err)
{
    enum pz_status reason = PZ_OK;
    for (;;) {
        queue->alive_ms = pz_now_ms();
        for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
            PZ_TRY(advance(queue, lane, err));
        bool has_work = count_lanes(queue, FREE) < PZ_GPU_LANES;
        if (queue->state != PZ_GPU_RUNNING && !has_work)
            return reason;
        pz_wait_ns(&queue->work_came, &queue->lock,
                   has_work ? PZ_GPU_POLL_NS : (uint64_t)LOOK_MS * NS_PER_MS);
        if (queue->state != PZ_GPU_RUNNING)
            continue;
        pthread_mutex_unlock(&queue->lock);
        reason = look_around(queue, err);
        pthread_mutex_lock(&queue->lock);
        if (reason != PZ_OK)
            set_state(queue, PZ_GPU_LEAVING);
    }
}

/* One stay on the card, from taking it to giving it back. */
static void stay(struct pz_gpu_queue *queue)
{
    struct pz_error err;
    pthread_mutex_unlock(&queue->lock);
    enum pz_status status = take_card(queue, &err);
    if (status == PZ_OK)
        CALL_CLIENT(queue, client->changed(client, true, unreported_cpu_ns(queue), NULL));
    pthread_mutex_lock(&queue->lock);
    if (status == PZ_OK) {
        set_state(queue, PZ_GPU_RUNNING);
        status = serve(queue, &err);
    }

    bool is_amiss = status != PZ_OK && status != PZ_INTERRUPTED;
    if (is_amiss && !(status == PZ_NO_MEMORY && queue->settings.is_guest))
        queue->failure = err;
    set_state(queue, PZ_GPU_LEAVING);
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++) {
        while (lane->writers > 0)
            pz_wait_ns(&queue->work_came, &queue->lock, PZ_GPU_POLL_NS);
        lane->state = FREE;
    }
    pthread_mutex_unlock(&queue->lock);
    give_card_back(queue);
    CALL_CLIENT(queue,
                client->changed(client, false, unreported_cpu_ns(queue), is_amiss ? &err : NULL));
    pthread_mutex_lock(&queue->lock);
    set_state(queue, queue->failure.status == PZ_OK ? PZ_GPU_ASLEEP : PZ_GPU_OFF);
}

static void *run(void *arg)
{
    struct pz_gpu_queue *queue = arg;
    pthread_setname_np(pthread_self(), "pzfs-gpu");
    pthread_mutex_lock(&queue->lock);
    while (queue->failure.status == PZ_OK)
        if (queue->state == PZ_GPU_STARTING)
            stay(queue);
        else
            pthread_cond_wait(&queue->work_came, &queue->lock);
    queue->has_ended = true;
    set_state(queue, PZ_GPU_OFF);
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct pz_gpu_queue *pz_gpu_queue_new(struct pz_gpu_client *client)
{
    struct pz_gpu_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (struct pz_gpu_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .work_came = PTHREAD_COND_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER,
                                   .client_lock = PTHREAD_MUTEX_INITIALIZER,
                                   .client = client,
                                   .settings = *client};
    pz_list_init(&queue->pins.recent);
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
        pz_list_init(&lane->requests);
    return queue;
}

static void wake(struct pz_gpu_queue *queue)
{
    if (queue->state != PZ_GPU_ASLEEP)
        return;
    int error = queue->has_thread ? 0 : pz_start_thread(&queue->thread, run, queue);
    if (error)
        (void)pz_fail_errno(&queue->failure, error, "cannot start a thread");
    queue->has_thread = !error;
    queue->alive_ms = pz_now_ms();
    set_state(queue, error ? PZ_GPU_OFF : PZ_GPU_STARTING);
}

void pz_gpu_queue_wake(struct pz_gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    wake(queue);
    pthread_mutex_unlock(&queue->lock);
}

enum pz_status pz_gpu_queue_start(struct pz_gpu_queue *queue, struct pz_error *err)
{
    pthread_mutex_lock(&queue->lock);
    for (wake(queue); queue->state == PZ_GPU_STARTING || queue->state == PZ_GPU_LEAVING;)
        pthread_cond_wait(&queue->changed, &queue->lock);
    *err = queue->failure;
    pthread_mutex_unlock(&queue->lock);
    return err->status;
}

void pz_gpu_queue_turn_off(struct pz_gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->failure.status == PZ_OK) {
        (void)pz_fail(&queue->failure, PZ_DENIED, "the GPU is turned off");
        set_state(queue, PZ_GPU_OFF);
    }
    pthread_mutex_unlock(&queue->lock);
}

/* The driver's own exit handlers might wait for our thread's call or for a stuck card. */
static void exit_at_once(int status, void *queue)
{
    (void)queue;
    fflush(NULL);
    _exit(status);
}

void pz_gpu_queue_stop(struct pz_gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool is_at_work = queue->state == PZ_GPU_STARTING || count_lanes(queue, FREE) < PZ_GPU_LANES;
    pthread_mutex_unlock(&queue->lock);
    pz_gpu_queue_turn_off(queue);

    pthread_mutex_lock(&queue->lock);
    for (uint64_t end_ms = pz_now_ms() + STOP_MS;
         queue->has_thread && !queue->has_ended && !is_at_work && pz_now_ms() < end_ms;)
        pz_wait_ns(&queue->changed, &queue->lock, NS_PER_MS);
    queue->is_left_behind = queue->has_thread && (!queue->has_ended || queue->is_stuck);
    pthread_mutex_unlock(&queue->lock);
    CALL_CLIENT(queue, queue->client = NULL);
}

void pz_gpu_queue_free(struct pz_gpu_queue *queue)
{
    if (queue->is_left_behind) {
        pthread_detach(queue->thread);
        on_exit(exit_at_once, queue);
        return;
    }
    if (queue->has_thread)
        pthread_join(queue->thread, NULL);
    free(queue);
}

enum pz_gpu_state pz_gpu_queue_state(const struct pz_gpu_queue *queue)
{
    return queue->state;
}

const char *pz_gpu_queue_device(const struct pz_gpu_queue *queue)
{
    return queue->state == PZ_GPU_RUNNING ? queue->device : NULL;
}

bool pz_gpu_queue_is_hung(const struct pz_gpu_queue *queue, uint64_t ms)
{
    return queue->state != PZ_GPU_ASLEEP && queue->state != PZ_GPU_OFF &&
           pz_now_ms() > queue->alive_ms + ms;
}

/* Adds the job's tasks to a lane, and gives the place for its stored bytes. NULL if none has room.
 */
static struct lane *board(struct pz_gpu_queue *queue, struct pz_job *job, uint8_t **in)
{
    struct pz_error ignored;
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
        if (lane->state == FILLING) {
            if (pz_gpu_plan_adopt(pz_gpu_batch_plan(lane->batch), job, in, &ignored) == PZ_OK)
                return lane;
            lane->state = FULL;
        }
    for (struct lane *lane = queue->lanes; lane < queue->lanes + PZ_GPU_LANES; lane++)
        if (lane->state == FREE) {
            pz_gpu_plan_clear(pz_gpu_batch_plan(lane->batch));
            if (pz_gpu_plan_adopt(pz_gpu_batch_plan(lane->batch), job, in, &ignored) != PZ_OK)
                return NULL;
            lane->state = FILLING;
            return lane;
        }
    return NULL;
}

enum pz_gpu_answer pz_gpu_queue_submit(struct pz_gpu_queue *queue, struct pz_gpu_request *request,
                                       unsigned wait_ms)
{
    const struct pz_gpu_plan *own = request->job.plan;
    uint8_t *in = NULL;

    pthread_mutex_lock(&queue->lock);
    if (!queue->settings.is_guest)
        wake(queue);
    struct lane *lane = queue->state == PZ_GPU_RUNNING ? board(queue, &request->job, &in) : NULL;
    if (!lane) {
        bool is_coming = queue->failure.status == PZ_OK &&
                         (queue->state == PZ_GPU_RUNNING || !queue->settings.is_guest);
        if (is_coming && wait_ms)
            pz_wait_ns(&queue->changed, &queue->lock, (uint64_t)wait_ms * NS_PER_MS);
        pthread_mutex_unlock(&queue->lock);
        return is_coming ? PZ_GPU_NOT_YET : PZ_GPU_NEVER;
    }
    request->pin = NULL;
    pz_list_push_back(&lane->requests, &request->link);
    lane->writers++;
    pthread_mutex_unlock(&queue->lock);

    memcpy(in, own->in, own->now.used.bytes[PZ_AREA_IN]);

    pthread_mutex_lock(&queue->lock);
    /* While batches are running the thread polls, and wakes by itself. */
    if (--lane->writers == 0 && count_lanes(queue, BUSY) == 0)
        pthread_cond_signal(&queue->work_came);
    pthread_mutex_unlock(&queue->lock);
    return PZ_GPU_TAKEN;
}
