#include "formats/zarr/pins.h"

#include "base/grow.h"
#include "base/wait.h"

enum {
    PAGE_FILES = 16, /* a pass then takes 15 bytes a file, and scattered reads 240 at worst */
    PAGES_ALWAYS_CHECKED = 64, /* so that a busy machine does not give up on a small array */
    CHARGE_PAGES = 256, /* the cache hears of them in such steps, since that takes its lock */
};

struct pz_zarr_page {
    struct pz_table_link link;
    uint64_t first;
    _Atomic uint64_t stamps[PAGE_FILES]; /* 0 for a file that is not pinned */
    uint32_t generations[PAGE_FILES];
};

static void destroy(struct pz_ref *ref)
{
    struct pz_zarr_pins *pins = PZ_CONTAINER(ref, struct pz_zarr_pins, ref);

    if (pins->charged)
        pz_cache_charge(pins->cache, -(int64_t)pins->charged);
    pz_table_clear(&pins->table, NULL);
    for (size_t i = 0; i < pins->count; i++)
        free(pins->pages[i]);
    free(pins->pages);
    pthread_mutex_destroy(&pins->lock);
    free(pins);
}

struct pz_zarr_pins *pz_zarr_pins_new(struct pz_cache *cache, uint32_t generation)
{
    static _Atomic uint64_t made;
    struct pz_zarr_pins *pins = malloc(sizeof *pins);

    if (!pins)
        return NULL;
    *pins = (struct pz_zarr_pins){.number = ++made,
                                  .cache = cache,
                                  .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                  .generation = generation};
    pz_ref_init(&pins->ref, destroy);
    return pins;
}

/* With the lock held. NULL if there is none and it is not to be added, or memory has run out. */
static struct pz_zarr_page *page_of(struct pz_zarr_pins *pins, uint64_t file, bool adds)
{
    uint64_t first = file - file % PAGE_FILES, hash = pz_hash(0, &first, sizeof first);
    struct pz_zarr_page *page;

    PZ_TABLE_EACH (link, &pins->table, hash)
        if ((page = PZ_CONTAINER(link, struct pz_zarr_page, link))->first == first)
            return page;
    if (!adds || !PZ_GROW(pins->pages, pins->capacity, pins->count + 1) ||
        !(page = calloc(1, sizeof *page)))
        return NULL;
    page->first = first;
    pz_table_add(&pins->table, &page->link, hash);
    return pins->pages[pins->count++] = page;
}

static enum pz_status pin(struct pz_zarr_pins *pins, uint64_t file, uint64_t stamp,
                          uint32_t generation, struct pz_error *err)
{
    pthread_mutex_lock(&pins->lock);
    struct pz_zarr_page *page = page_of(pins, file, true);
    if (page && !page->stamps[file % PAGE_FILES]) {
        page->generations[file % PAGE_FILES] = generation;
        page->stamps[file % PAGE_FILES] = stamp;
    }
    /* Chunks must keep most of the budget, or nothing could be read. */
    uint64_t due = pz_min((pins->count - pins->count % CHARGE_PAGES) * sizeof *page,
                          pz_cache_budget(pins->cache) / 4);
    uint64_t more = due - pins->charged;
    pins->charged = due;
    pthread_mutex_unlock(&pins->lock);

    if (more)
        pz_cache_charge(pins->cache, (int64_t)more);
    if (!page)
        return pz_fail_memory(err);
    return page->stamps[file % PAGE_FILES] == stamp
               ? PZ_OK
               : pz_fail(err, PZ_STALE, "it has changed since it was first read");
}

enum pz_status pz_zarr_pin(struct pz_zarr_pins *pins, uint64_t file, uint64_t stamp,
                           struct pz_error *err)
{
    return pin(pins, file, stamp, pins->generation, err);
}

uint32_t pz_zarr_pin_generation(struct pz_zarr_pins *pins, uint64_t file)
{
    pthread_mutex_lock(&pins->lock);
    const struct pz_zarr_page *page = page_of(pins, file, false);
    uint32_t generation = page && page->stamps[file % PAGE_FILES]
                              ? page->generations[file % PAGE_FILES]
                              : pins->generation;
    pthread_mutex_unlock(&pins->lock);
    return generation;
}

struct check {
    const struct pz_zarr_files *files;
    uint64_t until_ms;
    size_t count;
    struct checked_page {
        const struct pz_zarr_page *page;
        uint16_t unchanged; /* a bit for each file */
    } * pages;
    atomic_bool found_change;
};

static enum pz_status check_page(void *arg, size_t index, struct pz_error *err)
{
    struct check *check = arg;
    struct checked_page *checked = &check->pages[index];

    if (pz_interrupted())
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    if (index >= PAGES_ALWAYS_CHECKED && pz_now_ms() >= check->until_ms)
        return pz_fail(err, PZ_TOO_LARGE, "there are too many files to check");
    for (unsigned i = 0; i < PAGE_FILES; i++) {
        uint64_t pinned = checked->page->stamps[i], stamp = 0;
        struct pz_file *file = NULL;
        /* One that cannot be examined counts as changed, and fails when it is read. */
        if (pinned)
            (void)pz_zarr_file(check->files, checked->page->first + i, &file, &stamp, err);
        PZ_DROP(file);
        if (stamp != pinned)
            check->found_change = true;
        else if (pinned)
            checked->unchanged |= (uint16_t)(1U << i);
    }
    return PZ_OK;
}

static enum pz_status hand_on(const struct check *check, struct pz_zarr_pins *successor,
                              struct pz_error *err)
{
    for (size_t index = 0; index < check->count; index++) {
        const struct pz_zarr_page *page = check->pages[index].page;
        for (unsigned i = 0; i < PAGE_FILES; i++)
            if (check->pages[index].unchanged >> i & 1)
                PZ_TRY(pin(successor, page->first + i, page->stamps[i], page->generations[i], err));
    }
    return PZ_OK;
}

enum pz_status pz_zarr_pins_check(struct pz_zarr_pins *pins, const struct pz_zarr_files *files,
                                  uint64_t until_ms, struct pz_zarr_pins **successor,
                                  struct pz_error *err)
{
    struct check check = {.files = files, .until_ms = until_ms};

    /* What is pinned from here on is as fresh as the check itself. */
    pthread_mutex_lock(&pins->lock);
    check.count = pins->count;
    check.pages = calloc(check.count + 1, sizeof *check.pages);
    for (size_t i = 0; check.pages && i < check.count; i++)
        check.pages[i].page = pins->pages[i];
    pthread_mutex_unlock(&pins->lock);

    enum pz_status status = check.pages
                                ? pz_parallel_for(pz_sched_parallel(pz_cache_sched(pins->cache)),
                                                  check.count, check_page, &check, err)
                                : pz_fail_memory(err);
    struct pz_zarr_pins *next = NULL;
    if (status == PZ_OK && check.found_change) {
        next = pz_zarr_pins_new(pins->cache, pins->generation + 1);
        status = next ? hand_on(&check, next, err) : pz_fail_memory(err);
    }
    free(check.pages);
    if (status != PZ_OK)
        PZ_DROP(next);
    *successor = status == PZ_OK ? next : NULL;
    return status;
}
