/*
 * Writers replace single chunks without touching anything else, and an array may have millions. So
 * its version is a *snapshot*, which starts empty and *pins* each file's version when that is first
 * read. From then on the file must be at that version, so all that is cached for one snapshot
 * agrees: chunks, slabs, derived volumes and the kernel's pages.
 *
 * Before a snapshot is handed out again, the files that it has pinned are checked. If any differs,
 * a new snapshot takes over the others, and with them their decoded chunks.
 *
 * Any thread may call any function.
 */
#ifndef PZ_FORMATS_ZARR_SNAPSHOT_H
#define PZ_FORMATS_ZARR_SNAPSHOT_H

#include "formats/zarr/files.h"

struct pz_zarr_pins;
struct pz_zarr_watch;

struct pz_zarr_snapshot {
    uint64_t number; /* no other snapshot has it */
    uint64_t array;  /* shared with those that took over from it; no other array has it */

    /* Its own */
    struct pz_zarr_pins *pins;
    struct pz_zarr_watch *watch;
};

/* The array's present snapshot. It joins `dependencies`, and may wait for storage. */
enum pz_status pz_zarr_snapshot_take(struct pz_cache *cache, struct pz_zarr_files *files,
                                     struct pz_dependencies *dependencies,
                                     struct pz_zarr_snapshot *out, struct pz_error *err);
void pz_zarr_snapshot_release(struct pz_zarr_snapshot *snapshot); /* Accepts a zeroed one. */

/* Comes before each use of a file. PZ_STALE if the snapshot has it with another stamp. */
enum pz_status pz_zarr_snapshot_pin(const struct pz_zarr_snapshot *snapshot, uint64_t file,
                                    uint64_t stamp, struct pz_error *err);
/* Has the next open check the files at once, since one is known to have changed. */
void pz_zarr_snapshot_doubt(const struct pz_zarr_snapshot *snapshot);

/* Snapshots of an array that agree on this have the file at one version. It never waits. */
uint64_t pz_zarr_snapshot_edition(const struct pz_zarr_snapshot *snapshot, uint64_t file);

#endif
