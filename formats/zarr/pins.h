/* The stamps at which a snapshot has pinned an array's files. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_PINS_H
#define PZ_FORMATS_ZARR_PINS_H

#include "base/table.h"
#include "formats/zarr/files.h"

struct pz_zarr_pins {
    struct pz_ref ref;
    uint64_t number; /* no others have it */

    /* Its own */
    struct pz_cache *cache;
    pthread_mutex_t lock;
    struct pz_table table;
    struct pz_zarr_page **pages;
    size_t count, capacity;
    uint64_t charged;
    uint32_t generation; /* how many came before it, each handing on its pins */
};

struct pz_zarr_pins *pz_zarr_pins_new(struct pz_cache *cache, uint32_t generation); /* or NULL */

/* PZ_STALE if the file is pinned at another stamp. */
enum pz_status pz_zarr_pin(struct pz_zarr_pins *pins, uint64_t file, uint64_t stamp,
                           struct pz_error *err);
/* The generation that pinned the file first, or else this one. */
uint32_t pz_zarr_pin_generation(struct pz_zarr_pins *pins, uint64_t file);

/*
 * Compares the pins with the files. If any differs, `successor` gets those that do not; otherwise
 * it is NULL. PZ_TOO_LARGE if there are many, and pz_now_ms() reaches `until_ms` first.
 */
enum pz_status pz_zarr_pins_check(struct pz_zarr_pins *pins, const struct pz_zarr_files *files,
                                  uint64_t until_ms, struct pz_zarr_pins **successor,
                                  struct pz_error *err);

#endif
