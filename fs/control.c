/* The files of .pzfs. */
#include <time.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/cpu.h"
#include "base/log.h"
#include "catalog/description.h"
#include "fs/find.h"
#include "volume/gpu_offload.h"

static char *stats_text(const struct pz_catalog *catalog)
{
    struct pz_cache *cache = catalog->cache;
    json_t *stats = json_pack(
        "{ss ss sI sI sI}", "version", PZ_VERSION, "simd", pz_isa_name(pz_cpu_best()), "threads",
        (json_int_t)pz_cache_threads(cache), "cache_size", (json_int_t)pz_cache_budget(cache),
        "cache_bytes", (json_int_t)pz_cache_bytes(cache));
    uint64_t on_gpu = pz_counter_value(PZ_BYTES_DECODED_ON_GPU);
    uint64_t on_cpu = pz_max(pz_counter_value(PZ_BYTES_DECODED), on_gpu) - on_gpu;
    int failed = json_object_update_new(
        stats, json_pack("{ss? sI}", "gpu_device", pz_gpu_offload_device(catalog->offload),
                         "bytes_decoded_on_cpu", (json_int_t)on_cpu));

    for (enum pz_counter counter = 0; counter < PZ_COUNTER_COUNT; counter++)
        failed |= json_object_set_new(stats, pz_counter_name(counter),
                                      json_integer((json_int_t)pz_counter_value(counter)));
    char *text = failed ? NULL : pz_json_text(stats);
    json_decref(stats);
    return text;
}

enum pz_status pz_control_find(const struct pz_search *search, struct pz_found *found,
                               struct pz_error *err)
{
    bool is_stats = strcmp(search->name, "stats") == 0;

    if (!is_stats && strcmp(search->name, "errors") != 0)
        return pz_fail_absent(search, err);
    PZ_TRY(pz_found_text(found, is_stats ? stats_text(search->tree->catalog) : pz_log_text(), err));
    found->kind = is_stats ? PZ_NODE_STATS : PZ_NODE_LOG;
    found->modified_ns = pz_timespec_ns((struct timespec){.tv_sec = time(NULL)});
    found->stamp = 0; /* each open takes its own snapshot, past the page cache */
    return PZ_OK;
}

enum pz_status pz_control_list(struct pz_directory *out, struct pz_error *err)
{
    PZ_TRY(pz_directory_add(out, (struct pz_name){.text = "errors", .kind = PZ_NODE_LOG}, err));
    return pz_directory_add(out, (struct pz_name){.text = "stats", .kind = PZ_NODE_STATS}, err);
}
