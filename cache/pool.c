/* Buffers of one size are cut from arenas, and an arena is unmapped when none of them is in use. */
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
/* Every buffer starts within this many bytes of its arena, so masking an address finds the arena.
 */
#define ARENA_ALIGNMENT (4 * PZ_MIB)
/* In a smaller pool, half-used huge pages would crowd chunks out. */
#define HUGE_POOL (64 * PZ_MIB)
#define IDLE_MAX (256 * PZ_MIB)

enum { STEP_BITS = 4, CLASSES = 64 << STEP_BITS, SMALLEST = 64 };

struct arena {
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
    struct pz_table arenas;
    struct pz_list idle; /* the most recent first */
    struct size_class {
        struct pz_list arenas;
        size_t arena_count;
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
        pz_list_init(&pool->classes[i].arenas);
    return pool;
}

static struct arena *arena_map(size_t buffer_bytes, bool huge)
{
    size_t bytes = pz_round_up(pz_round_up(HUGE_PAGE, buffer_bytes), (size_t)getpagesize());
    struct arena *arena = calloc(1, sizeof *arena);
    uint8_t *area = arena ? mmap(NULL, bytes + ARENA_ALIGNMENT, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : MAP_FAILED;

    if (area == MAP_FAILED) {
        free(arena);
        return NULL;
    }
    size_t before = -(uintptr_t)area % ARENA_ALIGNMENT;
    if (before)
        munmap(area, before);
    munmap(area + before + bytes, ARENA_ALIGNMENT - before);
    *arena = (struct arena){.base = area + before,
                            .bytes = bytes,
                            .buffer_bytes = buffer_bytes,
                            .resident = huge ? HUGE_PAGE : 0};
    madvise(arena->base, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    ASAN_POISON_MEMORY_REGION(arena->base, bytes);
    pz_list_init(&arena->in_class);
    pz_list_init(&arena->idle);
    return arena;
}

static void arena_unmap(struct pz_table_link *link)
{
    struct arena *arena = PZ_CONTAINER(link, struct arena, by_address);

    ASAN_UNPOISON_MEMORY_REGION(arena->base, arena->bytes);
    if (arena->in_use == 0) /* else a device may yet write to it */
        munmap(arena->base, arena->bytes);
    free(arena);
}

void pz_pool_free(struct pz_pool *pool)
{
    if (!pool)
        return;
    pz_table_clear(&pool->arenas, arena_unmap);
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
        struct arena *arena = NULL;

        pthread_mutex_lock(&pool->lock);
        if (!pz_list_is_empty(&pool->idle)) {
            arena = PZ_CONTAINER(pool->idle.previous, struct arena, idle);
            pz_list_remove(&arena->idle);
            pz_list_remove(&arena->in_class);
            pz_table_remove(&pool->arenas, &arena->by_address);
            class_of(pool, arena->buffer_bytes)->arena_count--;
            pool->idle_bytes -= arena->resident;
        }
        pthread_mutex_unlock(&pool->lock);
        if (arena)
            arena_unmap(&arena->by_address);
    }
}

void pz_pool_trim(struct pz_pool *pool)
{
    trim_for(pool, 0);
}

static uint8_t *arena_take(struct pz_pool *pool, struct arena *arena)
{
    uint8_t *buffer = arena->free;

    if (arena->in_use++ == 0) {
        pz_list_remove(&arena->idle);
        pool->idle_bytes -= arena->resident;
        pool->held += arena->resident;
    }
    if (buffer) {
        memcpy(&arena->free, buffer, sizeof arena->free);
    } else {
        buffer = arena->base + arena->cut;
        arena->cut += arena->buffer_bytes;
        pool->held += pz_max(arena->cut, arena->resident) - arena->resident;
        arena->resident = pz_max(arena->cut, arena->resident);
    }
    if (!arena->free && arena->cut + arena->buffer_bytes > arena->bytes)
        pz_list_remove(&arena->in_class);
    return buffer;
}

uint8_t *pz_pool_take(struct pz_pool *pool, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    size_t size = pz_pool_size(bytes);
    struct size_class *class = class_of(pool, size);

    pthread_mutex_lock(&pool->lock);
    if (pz_list_is_empty(&class->arenas)) {
        /* A size that is seldom asked for must not cost a whole huge page. */
        bool huge = size >= HUGE_PAGE / 2 || (class->arena_count > 0 && pool->limit >= HUGE_POOL);
        pthread_mutex_unlock(&pool->lock);
        trim_for(pool, size);
        struct arena *arena = arena_map(size, huge);
        if (!arena)
            return NULL;
        pthread_mutex_lock(&pool->lock);
        pz_table_add(&pool->arenas, &arena->by_address, (uintptr_t)arena->base / ARENA_ALIGNMENT);
        pz_list_push_front(&class->arenas, &arena->in_class);
        class->arena_count++;
        pool->idle_bytes += arena->resident;
    }
    uint8_t *buffer = arena_take(pool, PZ_CONTAINER(class->arenas.next, struct arena, in_class));
    pthread_mutex_unlock(&pool->lock);
    ASAN_UNPOISON_MEMORY_REGION(buffer, bytes);
    return buffer;
}

static struct arena *arena_at(struct pz_pool *pool, uintptr_t address)
{
    return PZ_CONTAINER(pz_table_next(&pool->arenas, address / ARENA_ALIGNMENT, NULL), struct arena,
                        by_address);
}

static void arena_put(struct pz_pool *pool, struct arena *arena)
{
    if (--arena->in_use == 0) {
        pz_list_push_front(&pool->idle, &arena->idle);
        pool->held -= arena->resident;
        pool->idle_bytes += arena->resident;
    }
}

void pz_pool_return(struct pz_pool *pool, uint8_t *buffer)
{
    pthread_mutex_lock(&pool->lock);
    struct arena *arena = arena_at(pool, (uintptr_t)buffer);

    ASAN_POISON_MEMORY_REGION(buffer, arena->buffer_bytes);
    ASAN_UNPOISON_MEMORY_REGION(buffer, sizeof arena->free);
    memcpy(buffer, &arena->free, sizeof arena->free);
    arena->free = buffer;
    pz_list_remove(&arena->in_class);
    pz_list_push_front(&class_of(pool, arena->buffer_bytes)->arenas, &arena->in_class);
    arena_put(pool, arena);
    pthread_mutex_unlock(&pool->lock);
}

struct pz_range pz_pool_hold_arena(struct pz_pool *pool, const uint8_t *buffer)
{
    pthread_mutex_lock(&pool->lock);
    struct arena *arena = arena_at(pool, (uintptr_t)buffer);
    arena->in_use++;
    pthread_mutex_unlock(&pool->lock);
    return (struct pz_range){(uintptr_t)arena->base, (uintptr_t)arena->base + arena->bytes};
}

void pz_pool_let_go_of_arena(struct pz_pool *pool, struct pz_range addresses)
{
    pthread_mutex_lock(&pool->lock);
    arena_put(pool, arena_at(pool, addresses.start));
    pthread_mutex_unlock(&pool->lock);
}

uint64_t pz_pool_held(const struct pz_pool *pool)
{
    return pool->held;
}
