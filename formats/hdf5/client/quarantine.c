#include "formats/hdf5/client/quarantine.h"

#include "base/arith.h"
#include "base/table.h"

static uint64_t object_key(const char *path)
{
    return pz_hash_text(0, path) | 1;
}

static void strike(struct pz_quarantine *quarantine, const struct pz_version *file, uint64_t object,
                   uint64_t now_ms)
{
    struct pz_quarantine_entry *chosen = quarantine->items;
    uint64_t from = now_ms;
    for (size_t i = 0; i < PZ_COUNT(quarantine->items); i++) {
        struct pz_quarantine_entry *suspect = &quarantine->items[i];
        if (suspect->object == object && pz_version_equal(&suspect->file, file)) {
            chosen = suspect;
            from = pz_max(now_ms, suspect->clear_at);
            break;
        }
        if (suspect->clear_at < chosen->clear_at)
            chosen = suspect;
    }
    *chosen = (struct pz_quarantine_entry){*file, object, from + PZ_STRIKE_MS};
    quarantine->all_clear_at = pz_max(quarantine->all_clear_at, chosen->clear_at);
}

void pz_quarantine_strike(struct pz_quarantine *quarantine, const struct pz_version *file,
                          const char *path, uint64_t now_ms)
{
    strike(quarantine, file, object_key(path), now_ms);
    strike(quarantine, file, 0, now_ms);
}

bool pz_quarantine_bars(const struct pz_quarantine *quarantine, const struct pz_version *file,
                        const char *path, uint64_t now_ms)
{
    if (now_ms >= quarantine->all_clear_at)
        return false;
    uint64_t object = object_key(path);
    for (size_t i = 0; i < PZ_COUNT(quarantine->items); i++) {
        const struct pz_quarantine_entry *suspect = &quarantine->items[i];
        uint64_t limit = suspect->object ? PZ_STRIKES_PER_OBJECT : PZ_STRIKES_PER_FILE;
        if (suspect->clear_at > now_ms + (limit - 1) * PZ_STRIKE_MS &&
            (suspect->object == 0 || suspect->object == object) &&
            pz_version_equal(&suspect->file, file))
            return true;
    }
    return false;
}
