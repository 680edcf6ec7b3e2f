/* Buffers of one size are cut from slabs, and a slab is unmapped when none of them is in use. */
#include "cache/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/sanitizer.h"
#include "base/table.h"

#define HUGE_PAGE (2 * PZ_MIB)
/* Every buffer starts within this many bytes of its slab, so masking an address finds the slab. */
#define SLAB_ALIGNMENT (4 * PZ_MIB)
/* In a smaller pool, half-used huge pages would crowd chunks out. */
#define HUGE_POOL (64 * PZ_MIB)
#define IDLE_MAX (256 * PZ_MIB)

enum { STEP_BITS = 4, CLASSES = 64 << STEP_BITS, SMALLEST = 64 };

struct slab {
    struct pz_table_link by_address;
    struct pz_list in_class; /* while it has a buffer to give */
    struct pz_list idle;     /* while none is in use */
    uint8_t *base, *free;    /* a free buffer starts with the address of the next */
    size_t bytes, buffer_bytes;
    size_t cut;      /* the rest has never been handed out */
    size_t resident; /* a huge page counts whole from its first touch */
    size_t in_use;
};

struct pz_pool {
    pthread_mutex_t lock;
    uint64_t limit;
    _Atomic uint64_t held, idle_bytes;
    struct pz_table slabs;
    struct pz_list idle; /* the most recent first */
    struct size_class {
        struct pz_list slabs;
        size_t slab_count;
    } classes[CLASSES];
};

static unsigned top_bit(size_t value)
{
    return 63 - (unsigned)__builtin_clzl(value);
}

size_t pz_pool_size(size_t bytes)
{
    bytes = pz_max(bytes, SMALLEST);
    return pz_round_up(bytes, pz_max((size_t)1 << (top_bit(bytes) - STEP_BITS), SMALLEST));
}

static struct size_class *class_of(struct pz_pool *pool, size_t size)
{
    unsigned top = top_bit(size);

    return &pool->classes[(top << STEP_BITS) + (size >> (top - STEP_BITS)) % (1 << STEP_BITS)];
}

struct pz_pool *pz_pool_new(uint64_t limit)
{
    struct pz_pool *pool = calloc(1, sizeof *pool);

    if (!pool)
        return NULL;
    pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pool->limit = limit;
    pz_list_init(&pool->idle);
    for (size_t i = 0; i < CLASSES; i++)
        pz_list_init(&pool->classes[i].slabs);
    return pool;
}

static struct slab *slab_map(size_t buffer_bytes, bool huge)
{
    size_t bytes = pz_round_up(pz_round_up(HUGE_PAGE, buffer_bytes), (size_t)getpagesize());
    struct slab *slab = calloc(1, sizeof *slab);
    uint8_t *area = slab ? mmap(NULL, bytes + SLAB_ALIGNMENT, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                         : MAP_FAILED;

    if (area == MAP_FAILED) {
        free(slab);
        return NULL;
    }
    size_t before = -(uintptr_t)area % SLAB_ALIGNMENT;
    if (before)
        munmap(area, before);
    munmap(area + before + bytes, SLAB_ALIGNMENT - before);
    *slab = (struct slab){.base = area + before,
                          .bytes = bytes,
                          .buffer_bytes = buffer_bytes,
                          .resident = huge ? HUGE_PAGE : 0};
    madvise(slab->base, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    ASAN_POISON_MEMORY_REGION(slab->base, bytes);
    pz_list_init(&slab->in_class);
    pz_list_init(&slab->idle);
    return slab;
}

static void slab_unmap(struct pz_table_link *link)
{
    struct slab *slab = PZ_CONTAINER(link, struct slab, by_address);

    ASAN_UNPOISON_MEMORY_REGION(slab->base, slab->bytes);
    munmap(slab->base, slab->bytes);
    free(slab);
}

void pz_pool_free(struct pz_pool *pool)
{
    if (!pool)
        return;
    pz_table_clear(&pool->slabs, slab_unmap);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static bool is_over(const struct pz_pool *pool, size_t coming)
{
    uint64_t idle = pool->idle_bytes;

    return idle &&
           (pool->held + idle + coming > pool->limit || idle > pz_max(IDLE_MAX, pool->held));
}

static void trim_for(struct pz_pool *pool, size_t coming)
{
    while (is_over(pool, coming)) {
        struct slab *slab = NULL;

        pthread_mutex_lock(&pool->lock);
        if (!pz_list_is_empty(&pool->idle)) {
            slab = PZ_CONTAINER(pool->idle.previous, struct slab, idle);
            pz_list_remove(&slab->idle);
            pz_list_remove(&slab->in_class);
            pz_table_remove(&pool->slabs, &slab->by_address);
            class_of(pool, slab->buffer_bytes)->slab_count--;
            pool->idle_bytes -= slab->resident;
        }
        pthread_mutex_unlock(&pool->lock);
        if (slab)
            slab_unmap(&slab->by_address);
    }
}

void pz_pool_trim(struct pz_pool *pool)
{
    trim_for(pool, 0);
}

static uint8_t *slab_take(struct pz_pool *pool, struct slab *slab)
{
    uint8_t *buffer = slab->free;

    if (slab->in_use++ == 0) {
        pz_list_remove(&slab->idle);
        pool->idle_bytes -= slab->resident;
        pool->held += slab->resident;
    }
    if (buffer) {
        memcpy(&slab->free, buffer, sizeof slab->free);
    } else {
        buffer = slab->base + slab->cut;
        slab->cut += slab->buffer_bytes;
        pool->held += pz_max(slab->cut, slab->resident) - slab->resident;
        slab->resident = pz_max(slab->cut, slab->resident);
    }
    if (!slab->free && slab->cut + slab->buffer_bytes > slab->bytes)
        pz_list_remove(&slab->in_class);
    return buffer;
}

uint8_t *pz_pool_take(struct pz_pool *pool, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    size_t size = pz_pool_size(bytes);
    struct size_class *class = class_of(pool, size);

    pthread_mutex_lock(&pool->lock);
    if (pz_list_is_empty(&class->slabs)) {
        /* A size that is seldom asked for must not cost a whole huge page. */
        bool huge = size >= HUGE_PAGE / 2 || (class->slab_count > 0 && pool->limit >= HUGE_POOL);
        pthread_mutex_unlock(&pool->lock);
        trim_for(pool, size);
        struct slab *slab = slab_map(size, huge);
        if (!slab)
            return NULL;
        pthread_mutex_lock(&pool->lock);
        pz_table_add(&pool->slabs, &slab->by_address, (uintptr_t)slab->base / SLAB_ALIGNMENT);
        pz_list_push_front(&class->slabs, &slab->in_class);
        class->slab_count++;
        pool->idle_bytes += slab->resident;
    }
    uint8_t *buffer = slab_take(pool, PZ_CONTAINER(class->slabs.next, struct slab, in_class));
    pthread_mutex_unlock(&pool->lock);
    ASAN_UNPOISON_MEMORY_REGION(buffer, bytes);
    return buffer;
}

void pz_pool_return(struct pz_pool *pool, uint8_t *buffer)
{
    pthread_mutex_lock(&pool->lock);
    struct slab *slab =
        PZ_CONTAINER(pz_table_next(&pool->slabs, (uintptr_t)buffer / SLAB_ALIGNMENT, NULL),
                     struct slab, by_address);

    ASAN_POISON_MEMORY_REGION(buffer, slab->buffer_bytes);
    ASAN_UNPOISON_MEMORY_REGION(buffer, sizeof slab->free);
    memcpy(buffer, &slab->free, sizeof slab->free);
    slab->free = buffer;
    pz_list_remove(&slab->in_class);
    pz_list_push_front(&class_of(pool, slab->buffer_bytes)->slabs, &slab->in_class);
    if (--slab->in_use == 0) {
        pz_list_push_front(&pool->idle, &slab->idle);
        pool->held -= slab->resident;
        pool->idle_bytes += slab->resident;
    }
    pthread_mutex_unlock(&pool->lock);
}

uint64_t pz_pool_held(const struct pz_pool *pool)
{
    return pool->held;
}
