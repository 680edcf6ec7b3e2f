#include "formats/hdf5/client/quarantine.h"

#include "base/arith.h"

static void strike(struct pz_quarantine *quarantine, const struct pz_version *file, uint64_t object,
                   uint64_t now_ms)
{
    struct pz_quarantine_entry *chosen = quarantine->items;
    uint64_t from = now_ms;
    for (size_t i = 0; i < PZ_COUNT(quarantine->items); i++) {
        struct pz_quarantine_entry *entry = &quarantine->items[i];
        if (entry->object == object && pz_version_equal(&entry->file, file)) {
            chosen = entry;
            from = pz_max(now_ms, entry->clear_at);
            break;
        }
        if (entry->clear_at < chosen->clear_at)
            chosen = entry;
    }
    *chosen = (struct pz_quarantine_entry){*file, object, from + PZ_STRIKE_MS};
    quarantine->all_clear_at = pz_max(quarantine->all_clear_at, chosen->clear_at);
}

void pz_quarantine_strike(struct pz_quarantine *quarantine, const struct pz_version *file,
                          uint64_t object, uint64_t now_ms)
{
    strike(quarantine, file, object, now_ms);
    strike(quarantine, file, 0, now_ms);
}

bool pz_quarantine_bars(const struct pz_quarantine *quarantine, const struct pz_version *file,
                        uint64_t object, uint64_t now_ms)
{
    if (now_ms >= quarantine->all_clear_at)
        return false;
    for (size_t i = 0; i < PZ_COUNT(quarantine->items); i++) {
        const struct pz_quarantine_entry *entry = &quarantine->items[i];
        uint64_t limit = entry->object ? PZ_STRIKES_PER_OBJECT : PZ_STRIKES_PER_FILE;
        if (entry->clear_at > now_ms + (limit - 1) * PZ_STRIKE_MS &&
            (entry->object == 0 || entry->object == object) && pz_version_equal(&entry->file, file))
            return true;
    }
    return false;
}
