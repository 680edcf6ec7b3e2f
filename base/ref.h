/* A reference count, to embed in an object that threads share. */
#ifndef PZ_BASE_REF_H
#define PZ_BASE_REF_H

#include <stdatomic.h>
#include <stddef.h>

struct pz_ref {
    atomic_size_t count;
    void (*destroy)(struct pz_ref *ref);
};

static inline void pz_ref_init(struct pz_ref *ref, void (*destroy)(struct pz_ref *))
{
    atomic_init(&ref->count, 1);
    ref->destroy = destroy;
}

static inline void pz_ref_take(struct pz_ref *ref)
{
    atomic_fetch_add_explicit(&ref->count, 1, memory_order_relaxed);
}

static inline void pz_ref_drop(struct pz_ref *ref)
{
    if (atomic_fetch_sub_explicit(&ref->count, 1, memory_order_acq_rel) == 1)
        ref->destroy(ref);
}

/* For any object whose count is a member named `ref`. PZ_HOLD yields it; PZ_DROP accepts NULL. */
#define PZ_HOLD(object) (pz_ref_take(&(object)->ref), (object))
#define PZ_DROP(object) ((object) ? pz_ref_drop(&(object)->ref) : (void)0)

#endif
