/*
 * The checkpoints of one delta array (see delta.c), and the order in which its loads use them. Any
 * thread may call any function. A checkpoint that cannot be kept costs only time.
 */
#ifndef PZ_FORMATS_PZC_CHECKPOINTS_H
#define PZ_FORMATS_PZC_CHECKPOINTS_H

#include "base/list.h"
#include "cache/cache.h"

struct pz_checkpoints;

/* A load in progress. The caller sets all but `link`. */
struct pz_checkpoint_user {
    struct pz_list link;
    struct pz_checkpoints *checkpoints;
    uint64_t column, band;
    size_t width; /* of the column, in bytes */
};

struct pz_checkpoint {
    uint64_t band;      /* that it precedes */
    const uint8_t *row; /* `width` bytes */
    size_t slot;        /* private */
};

/* NULL when out of memory. */
struct pz_checkpoints *pz_checkpoints_new(struct pz_cache *cache, uint64_t columns, uint64_t bands,
                                          uint64_t band_slices, uint64_t slice_bytes);
void pz_checkpoints_free(struct pz_checkpoints *checkpoints); /* Accepts NULL. */

/* Whether the checkpoint before `band` is one of the evenly spaced ones that stay. */
bool pz_checkpoint_is_fixed(const struct pz_checkpoints *checkpoints, uint64_t band);

/* The calls below go between these two. Loads of one piece take turns. False if interrupted. */
bool pz_checkpoints_enter(struct pz_checkpoint_user *user);
void pz_checkpoints_leave(struct pz_checkpoint_user *user);

/*
 * Pins the checkpoint that is nearest to the user's band, on either side. It first waits for the
 * loads in between, which will leave a nearer one. `buffer` holds the checkpoint of band `known`,
 * unless that is 0. It is the answer if none is nearer, and may otherwise be overwritten.
 */
enum pz_status pz_checkpoints_get(struct pz_checkpoint_user *user, uint64_t known, uint8_t *buffer,
                                  struct pz_checkpoint *out, struct pz_error *err);
/* Unpins it. If the caller has `moved_on` from it, its room is the first to be reused. */
void pz_checkpoints_put(struct pz_checkpoint_user *user, const struct pz_checkpoint *checkpoint,
                        bool moved_on);

/* Keeps a copy of the checkpoint before `band`. */
void pz_checkpoints_add(struct pz_checkpoint_user *user, uint64_t band, const uint8_t *row);

#endif
