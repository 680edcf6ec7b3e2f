/*
 * The checkpoints of one delta array (see delta.c), and the order in which its loads use them. Any
 * thread may call any function. A checkpoint that cannot be kept costs only time.
 */
#ifndef PZ_FORMATS_PZC_CHECKPOINTS_H
#define PZ_FORMATS_PZC_CHECKPOINTS_H

#include "base/list.h"
#include "cache/cache.h"

struct pz_checkpoints;

/* A load in progress. The caller sets all but the first two. */
struct pz_checkpoint_user {
    struct pz_list link;
    struct pz_checkpoint *pinned;
    struct pz_checkpoints *checkpoints;
    uint64_t column, band;
    size_t width; /* of the column, in bytes */
};

/* NULL when out of memory. */
struct pz_checkpoints *pz_checkpoints_new(struct pz_cache *cache, uint64_t columns, uint64_t bands,
                                          uint64_t band_slices, uint64_t slice_bytes);
void pz_checkpoints_free(struct pz_checkpoints *checkpoints);

/* Whether the checkpoint of `band` is one of the evenly spaced ones that stay. */
bool pz_checkpoint_is_fixed(const struct pz_checkpoints *checkpoints, uint64_t band);

/* The calls below go between these two. Loads of one piece take turns. False if interrupted. */
bool pz_checkpoints_enter(struct pz_checkpoint_user *user);
void pz_checkpoints_leave(struct pz_checkpoint_user *user);

/*
 * Pins the checkpoint nearest to the user's band, on either side, and sets `*band` and `*row` to
 * it. It first waits for the loads in between, which will leave a nearer one. `buffer` may be
 * overwritten. Unless `*band` is 0 it holds that band's checkpoint, which may be the answer.
 */
enum pz_status pz_checkpoints_get(struct pz_checkpoint_user *user, uint64_t *band, uint8_t *buffer,
                                  const uint8_t **row, struct pz_error *err);
/* Unpins it. If the reader has `moved_on` from it, its room is the first to be reused. */
void pz_checkpoints_put(struct pz_checkpoint_user *user, bool moved_on);

/* Keeps a copy of the checkpoint of `band`. */
void pz_checkpoints_add(struct pz_checkpoint_user *user, uint64_t band, const uint8_t *row);

#endif
