/*
 * Runs jobs on the card in batches. One thread of its own makes every call into the driver, so a
 * call that is slow or never returns holds up nobody else. Any thread may call any function.
 */
#ifndef PZ_GPU_QUEUE_H
#define PZ_GPU_QUEUE_H

#include "base/list.h"
#include "gpu/pins.h"

enum { PZ_GPU_LANES = 3 }; /* batches: one fills while one uploads and one downloads */

enum pz_gpu_state {
    PZ_GPU_ASLEEP, /* it holds nothing on the card */
    PZ_GPU_STARTING,
    PZ_GPU_RUNNING,
    PZ_GPU_LEAVING,
    PZ_GPU_OFF, /* for good */
};

enum pz_gpu_outcome {
    PZ_GPU_DECODED,
    PZ_GPU_REFUSED, /* the stream is damaged, or the card has failed */
    PZ_GPU_LOST,    /* a stuck card may still write to `to`, which must never be reused */
};

/* The caller sets the first two. */
struct pz_gpu_request {
    struct pz_job job;
    uint8_t *to; /* gets the job's result, straight from the card */
    struct pz_list link;
    struct pz_gpu_pin *pin;
};

/* The functions are called on the queue's thread, and never after pz_gpu_queue_stop(). */
struct pz_gpu_client {
    struct pz_room room; /* of each batch */
    uint64_t pinned_max; /* of the memory that results go to, this much stays pinned */
    bool is_guest;       /* keep off a card that is exclusive or short of memory */

    /* `cpu_ns` is the request's share of the processor time that the queue has taken. */
    void (*finished)(struct pz_gpu_client *self, struct pz_gpu_request *request,
                     enum pz_gpu_outcome outcome, uint64_t cpu_ns);
    /* The card was taken or given back. `why` is NULL unless something is amiss. */
    void (*changed)(struct pz_gpu_client *self, bool is_held, uint64_t cpu_ns,
                    const struct pz_error *why);
    bool (*is_idle)(struct pz_gpu_client *self);
    /* Keeps the block of memory around a request's `to` mapped until it is let go. */
    struct pz_range (*hold)(struct pz_gpu_client *self, uint8_t *to);
    void (*let_go)(struct pz_gpu_client *self, struct pz_range block);
};

struct pz_gpu_queue;

/* It begins asleep. The process must not fork() once it has woken. NULL when out of memory. */
struct pz_gpu_queue *pz_gpu_queue_new(struct pz_gpu_client *client);
/* Does not wait for a card that is starting or at work; its requests then never finish. */
void pz_gpu_queue_stop(struct pz_gpu_queue *queue);
void pz_gpu_queue_free(struct pz_gpu_queue *queue); /* After it has stopped. */

enum pz_gpu_state pz_gpu_queue_state(const struct pz_gpu_queue *queue);
const char *pz_gpu_queue_device(const struct pz_gpu_queue *queue); /* NULL unless it is running */
/* Whether one call into the driver has taken that long so far. */
bool pz_gpu_queue_is_hung(const struct pz_gpu_queue *queue, uint64_t ms);

/* Starts the card in the background, if it is asleep. */
void pz_gpu_queue_wake(struct pz_gpu_queue *queue);
/* The same, but waits for the card to be running. */
enum pz_status pz_gpu_queue_start(struct pz_gpu_queue *queue, struct pz_error *err);
/* Gives the card back for good. */
void pz_gpu_queue_turn_off(struct pz_gpu_queue *queue);

/*
 * Copies the job, which must be alone in its plan and fit in a batch. It waits up to `wait_ms` for
 * room or for the card to start. If it returns PZ_GPU_TAKEN, `finished` will be called.
 */
enum pz_gpu_answer { PZ_GPU_TAKEN, PZ_GPU_NOT_YET, PZ_GPU_NEVER };
enum pz_gpu_answer pz_gpu_queue_submit(struct pz_gpu_queue *queue, struct pz_gpu_request *request,
                                       unsigned wait_ms);

#endif
