/*
 * Remembers which files and objects have lately crashed or hung a worker, so that they cannot do it
 * without end. The caller provides the locking.
 */
#ifndef PZ_FORMATS_HDF5_CLIENT_QUARANTINE_H
#define PZ_FORMATS_HDF5_CLIENT_QUARANTINE_H

#include "base/version.h"

enum {
    PZ_STRIKES_PER_OBJECT = 4,
    PZ_STRIKES_PER_FILE = 8,
    PZ_STRIKE_MS = 15000, /* strikes lapse one after another, each in this time */
};

/* Starts zeroed. */
struct pz_quarantine {
    struct pz_quarantine_entry {
        struct pz_version file;
        uint64_t object;   /* a hash of its path, or 0 for the whole file */
        uint64_t clear_at; /* when its last strike lapses */
    } items[64];
    uint64_t all_clear_at;
};

void pz_quarantine_strike(struct pz_quarantine *quarantine, const struct pz_version *file,
                          uint64_t object, uint64_t now_ms);
bool pz_quarantine_bars(const struct pz_quarantine *quarantine, const struct pz_version *file,
                        uint64_t object, uint64_t now_ms);

#endif
