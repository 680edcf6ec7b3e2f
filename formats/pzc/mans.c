/*
 * Random access to a MANS stream in a file. A piece decodes its own codes. What pieces share, above
 * all the signals of a band of tiles (see codecs/mans/tiles.h), is kept in the cache as a side
 * table. Signals are decoded for a *group* of neighbouring tiles at a time.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/grow.h"
#include "codecs/mans/decode.h"
#include "codecs/mans/tiles.h"
#include "formats/pzc/mans_index.h"
#include "formats/pzc/stream.h"
#include "gpu/jobs.h"

enum {
    SEGMENT_BLOCKS = 2048,      /* R-mode blocks whose positions share one entry, of 16 KiB */
    FIRST_SEGMENT_BLOCKS = 128, /* short, since opening a file reads it */
    PAGE_BYTES = PZ_FSE_BLOCK,
    GROUP_SIGNAL_BYTES = 512 << 10, /* enough that the partly used blocks at its ends cost little */
    GROUP_TILES_MAX = 8192,         /* which bounds its directory to 128 KiB */
};

/* The kinds of entry in the side table, and what their index counts. */
enum kind {
    POSITIONS, /* of a segment's R-mode blocks, and of the next block */
    HEAD,      /* a page of the payload's first sections */
    DIRECTORY, /* of a group of tiles */
    LANES,     /* of such a group */
};

struct directory {
    struct pz_mans_extent extent;
    struct pz_mans_entry entries[];
};

struct source {
    struct pz_loader loader;
    struct pz_mans_stream stream;
    struct pz_pzc_payload payload;
    uint64_t group_tiles;
    /* R-mode: where each segment starts, as far as the walk has come. */
    _Atomic uint64_t *segment_starts, furthest_segment;

    pthread_mutex_t mutex; /* for the rest */
    uint64_t loaded_bytes; /* of groups, in all */
    uint64_t *loaded_at;   /* for each group, that count after its last load, or 0 */
    struct pz_want *kept;  /* the entries of groups, the oldest first */
    size_t kept_count, kept_capacity;
    uint64_t kept_bytes, kept_bytes_max;
};

static struct source *source_of(struct pz_mans_stream *stream)
{
    return PZ_CONTAINER(stream, struct source, stream);
}

static struct pz_want want_of(struct source *source, enum kind kind, uint64_t index, size_t bytes)
{
    return (struct pz_want){
        .loader = &source->loader, .index = index, .part = kind, .bytes = bytes};
}

static uint8_t *alloc(struct pz_mans_stream *stream, size_t bytes)
{
    return pz_cache_alloc(source_of(stream)->payload.cache, bytes);
}

static void release(struct pz_mans_stream *stream, uint8_t *memory, size_t bytes)
{
    pz_cache_release(source_of(stream)->payload.cache, memory, bytes);
}

static enum pz_status read_stream(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                  uint8_t *out, struct pz_error *err)
{
    const struct pz_pzc_payload *payload = &source_of(stream)->payload;
    return pz_file_read(payload->file, out, bytes, payload->offset + at, err);
}

static uint64_t segment_of(uint64_t block)
{
    return (block + SEGMENT_BLOCKS - FIRST_SEGMENT_BLOCKS) / SEGMENT_BLOCKS;
}

static uint64_t first_block_of(uint64_t segment)
{
    return segment ? FIRST_SEGMENT_BLOCKS + (segment - 1) * SEGMENT_BLOCKS : 0;
}

static size_t segment_blocks(const struct source *source, uint64_t segment)
{
    return pz_min(first_block_of(segment + 1), source->stream.frame.blocks) -
           first_block_of(segment);
}

static enum pz_status locate(struct pz_mans_stream *stream, uint64_t block, uint64_t *at,
                             struct pz_error *err)
{
    struct source *source = source_of(stream);
    /* A segment also holds the start of the next, so no walk goes further than it must. */
    uint64_t wanted = segment_of(block - (block > 0));
    for (uint64_t segment = pz_min(source->furthest_segment, wanted); segment <= wanted;
         segment++) {
        size_t count = segment_blocks(source, segment);
        struct pz_want want = want_of(source, POSITIONS, segment, (count + 1) * sizeof *at);
        struct pz_entry *entry;
        PZ_TRY(pz_cache_need(source->payload.cache, &want, &entry, err));
        const uint64_t *positions = (const uint64_t *)pz_entry_bytes(entry);
        *at = positions[pz_min(block - first_block_of(segment), count)];
        source->segment_starts[segment + 1] = positions[count];
        pz_cache_put(source->payload.cache, entry);
        uint64_t expected = segment;
        atomic_compare_exchange_strong(&source->furthest_segment, &expected, segment + 1);
    }
    return PZ_OK;
}

static enum pz_status read_head(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                uint8_t *out, struct pz_error *err)
{
    struct source *source = source_of(stream);
    while (bytes > 0) {
        size_t skipped = at % PAGE_BYTES;
        struct pz_want want =
            want_of(source, HEAD, at / PAGE_BYTES,
                    pz_min(PAGE_BYTES, stream->frame.payload_bytes - at + skipped));
        struct pz_entry *entry;
        PZ_TRY(pz_cache_need(source->payload.cache, &want, &entry, err));
        size_t length = pz_min(bytes, want.bytes - skipped);
        memcpy(out, pz_entry_bytes(entry) + skipped, length);
        pz_cache_put(source->payload.cache, entry);
        at += length;
        out += length;
        bytes -= length;
    }
    return PZ_OK;
}

static struct pz_mans_tiles group_of(const struct source *source, uint64_t group,
                                     unsigned first_layer, unsigned layers)
{
    uint64_t first = group * source->group_tiles;
    return (struct pz_mans_tiles){
        .first = first,
        .count = pz_min(source->group_tiles, source->stream.layout.geometry.tiles - first),
        .first_layer = first_layer,
        .layers = layers};
}

/* A group's entries name its layers in the higher bytes of their part. */
static struct pz_want want_of_group(struct source *source, enum kind kind,
                                    const struct pz_mans_tiles *tiles, size_t bytes)
{
    struct pz_want want = want_of(source, kind, tiles->first / source->group_tiles, bytes);
    want.part |= tiles->first_layer << 8 | tiles->layers << 16;
    return want;
}

static struct pz_mans_tiles group_wanted(const struct source *source, const struct pz_want *want)
{
    return group_of(source, want->index, want->part >> 8 & 0xFF, (unsigned)(want->part >> 16));
}

static struct pz_want want_directory(struct source *source, const struct pz_mans_tiles *tiles)
{
    return want_of_group(source, DIRECTORY, tiles,
                         sizeof(struct directory) + tiles->count * sizeof(struct pz_mans_entry));
}

static const struct directory *directory_in(const struct pz_entry *entry)
{
    return (const struct directory *)pz_entry_bytes(entry);
}

static struct pz_want want_lanes(struct source *source, const struct pz_mans_tiles *tiles,
                                 const struct pz_entry *directory)
{
    /* Coarse sizes let one group take over the buffer of another. */
    size_t bytes = directory_in(directory)->extent.kept_bytes + PZ_SLACK;
    return want_of_group(source, LANES, tiles,
                         pz_round_up(bytes, (size_t)1 << (60 - __builtin_clzl(bytes))));
}

/* The most that is kept of the signals. The rest of the cache is for the pieces. */
static uint64_t signal_room(const struct source *source)
{
    return pz_cache_budget(source->payload.cache) / 2;
}

/*
 * Each of a band's layers needs all its signals decoded. If they cannot all stay in the cache,
 * keeping as many layers as fit costs the fewest repeats.
 */
static enum pz_status choose_layers(struct source *source, uint64_t tile, unsigned *layers,
                                    struct pz_error *err)
{
    struct pz_mans_stream *stream = &source->stream;
    const struct pz_mans_geometry *geometry = &stream->layout.geometry;
    /* Groups overhang a band, and a set that is a little too large is decoded for every layer. */
    uint64_t room = signal_room(source) / 2 / PZ_MANS_LANES;
    uint64_t band_tiles = pz_mans_band_tiles(geometry);
    uint64_t units = stream->layout.signal_units / (geometry->tiles / band_tiles);
    if (geometry->dims == 3 && stream->layout.signal_units > room) {
        uint32_t ends[2];
        tile -= tile % band_tiles;
        PZ_TRY(pz_mans_offset_read(stream, read_head, tile, &ends[0], err));
        PZ_TRY(pz_mans_offset_read(stream, read_head, tile + band_tiles, &ends[1], err));
        units = ends[1] - ends[0];
    }
    *layers = geometry->dims == 1 || units <= room
                  ? PZ_MANS_EDGE
                  : (unsigned)pz_max(PZ_MANS_EDGE * room / units, 1);
    return PZ_OK;
}

static enum pz_status borrow_tiles(struct pz_mans_stream *stream, uint64_t tile, unsigned layer,
                                   struct pz_mans_tiles *out, struct pz_error *err)
{
    struct source *source = source_of(stream);
    struct pz_cache *cache = source->payload.cache;
    unsigned layers;
    PZ_TRY(choose_layers(source, tile, &layers, err));
    *out = group_of(source, tile / source->group_tiles, layer - layer % layers, layers);

    struct pz_entry *directory;
    struct pz_entry *lanes;
    struct pz_want want = want_directory(source, out);
    PZ_TRY(pz_cache_need(cache, &want, &directory, err));
    want = want_lanes(source, out, directory);
    enum pz_status status = pz_cache_need(cache, &want, &lanes, err);
    if (status != PZ_OK) {
        pz_cache_put(cache, directory);
        return status;
    }
    out->entries = directory_in(directory)->entries;
    out->lanes = pz_entry_bytes(lanes);
    out->held[0] = directory;
    out->held[1] = lanes;
    return PZ_OK;
}

static void return_tiles(struct pz_mans_stream *stream, const struct pz_mans_tiles *tiles)
{
    for (size_t i = 0; i < PZ_COUNT(tiles->held); i++)
        pz_cache_put(source_of(stream)->payload.cache, tiles->held[i]);
}

/*
 * A pass must not fill the cache with signals that it has finished with, so only the latest are
 * kept. A group that is needed again shows how many would have been enough.
 */
static void keep_group(struct source *source, const struct pz_want *directory,
                       const struct pz_want *lanes, uint64_t decoded_bytes)
{
    struct pz_cache *cache = source->payload.cache;
    uint64_t bytes = directory->bytes + lanes->bytes, *last = &source->loaded_at[lanes->index];
    pthread_mutex_lock(&source->mutex);
    source->loaded_bytes += bytes;
    if (*last) {
        uint64_t enough = source->loaded_bytes - *last + bytes;
        if (enough > source->kept_bytes_max && enough <= signal_room(source) + bytes)
            source->kept_bytes_max = pz_min(enough + enough / 4, signal_room(source));
        pz_count(PZ_BYTES_DECODED, decoded_bytes); /* the first time counts as part of the pieces */
    }
    *last = source->loaded_bytes;
    while (source->kept_count > 0 && source->kept_bytes + bytes > source->kept_bytes_max) {
        struct pz_want oldest = source->kept[0];
        source->kept_bytes -= oldest.bytes;
        memmove(source->kept, source->kept + 1, --source->kept_count * sizeof oldest);
        pthread_mutex_unlock(&source->mutex);
        pz_cache_forget(cache, &oldest);
        pthread_mutex_lock(&source->mutex);
    }
    if (PZ_GROW(source->kept, source->kept_capacity, source->kept_count + 2)) {
        source->kept[source->kept_count++] = *lanes;
        source->kept[source->kept_count++] = *directory;
        source->kept_bytes += bytes;
    }
    pthread_mutex_unlock(&source->mutex);
}

static enum pz_status load_lanes(struct source *source, const struct pz_load *load,
                                 struct pz_error *err)
{
    struct pz_mans_tiles tiles = group_wanted(source, &load->want);
    struct pz_want want = want_directory(source, &tiles);
    struct pz_entry *entry;
    PZ_TRY(pz_cache_need(load->cache, &want, &entry, err));
    const struct directory *directory = directory_in(entry);
    keep_group(source, &want, &load->want, directory->extent.bytes);
    tiles.entries = directory->entries;
    enum pz_status status = pz_mans_lanes_read(&source->stream, &tiles, &directory->extent,
                                               load->out, load->parallel, err);
    pz_cache_put(load->cache, entry);
    return status;
}

static enum pz_status load_entry(const struct pz_load *load, struct pz_error *err)
{
    struct source *source = PZ_CONTAINER(load->want.loader, struct source, loader);
    uint64_t index = load->want.index;
    switch (load->want.part & 0xFF) {
    case POSITIONS: {
        uint64_t *positions = (uint64_t *)load->out;
        positions[0] = source->segment_starts[index];
        return pz_pzc_mans_walk(&source->payload, &source->stream.frame, first_block_of(index),
                                segment_blocks(source, index), positions, load->parallel, err);
    }
    case HEAD:
        return pz_mans_payload_read(&source->stream, index * PAGE_BYTES, load->want.bytes,
                                    load->out, NULL, err);
    case DIRECTORY: {
        struct directory *directory = (struct directory *)load->out;
        struct pz_mans_tiles tiles = group_wanted(source, &load->want);
        return pz_mans_entries_read(&source->stream, read_head, &tiles, directory->entries,
                                    &directory->extent, err);
    }
    default:
        return load_lanes(source, load, err);
    }
}

static enum pz_status plan_groups(struct source *source, struct pz_error *err)
{
    const struct pz_mans_layout *layout = &source->stream.layout;
    const struct pz_mans_geometry *geometry = &layout->geometry;
    struct pz_cache *cache = source->payload.cache;
    uint64_t budget = pz_cache_budget(cache);
    uint64_t usual = PZ_MANS_LANES * layout->signal_units / geometry->tiles;
    uint64_t largest = (uint64_t)PZ_MANS_LANES * pz_mans_lane_bytes_max(geometry);
    uint64_t tiles = pz_min(pz_min(GROUP_SIGNAL_BYTES, budget / 32) / usual, budget / 2 / largest);
    source->group_tiles = pz_max(pz_min(tiles, GROUP_TILES_MAX), 1);

    /*
     * A reader needs two bands as it crosses between them, and more for the pieces in flight. It
     * gets over an eighth of the cache only on proof, since sinograms need just part of each band.
     */
    uint64_t in_flight = 2 * pz_stored_piece_bytes(cache) * pz_cache_threads(cache);
    uint64_t needed = 2 * (pz_mans_band_tiles(geometry) + source->group_tiles) +
                      in_flight / (source->stream.frame.raw_bytes / geometry->tiles);
    source->kept_bytes_max = pz_min(needed * (usual + sizeof(struct pz_mans_entry)), budget / 8);
    source->loaded_at = calloc(pz_div_up(geometry->tiles, source->group_tiles), sizeof(uint64_t));
    return source->loaded_at ? PZ_OK : pz_fail_memory(err);
}

/*
 * The signals that one slab's pass needs at a time: those of a piece or two, and of the part of
 * each band that the cache can hold of the whole array. Without room for them, each plane decodes
 * its own.
 */
static uint64_t shared_bytes(const struct source *source)
{
    const struct pz_mans_layout *layout = &source->stream.layout;
    struct pz_cache *cache = source->payload.cache;
    uint64_t raw_bytes = source->stream.frame.raw_bytes, budget = pz_cache_budget(cache);
    if (!source->stream.frame.mapped || raw_bytes <= budget / 2)
        return 0;
    uint64_t band = pz_mans_band_tiles(&layout->geometry), all = layout->geometry.tiles;
    uint64_t piece = PZ_MANS_EDGE * pz_stored_piece_bytes(cache) / (raw_bytes / all);
    uint64_t tiles = pz_min(band, 2 * piece + band / pz_div_up(raw_bytes, budget));
    return pz_min((tiles + 2 * source->group_tiles) * (PZ_MANS_LANES * layout->signal_units / all),
                  budget / 8 * 3);
}

static enum pz_status read_range(void *state, const struct pz_pzc_range *range,
                                 struct pz_error *err)
{
    struct source *source = state;
    size_t width = source->stream.frame.geometry.width;
    return pz_mans_decode_range(&source->stream, range->offset / width, range->length / width,
                                range->out, range->parallel, err);
}

static enum pz_status plan_range_job(void *state, const struct pz_pzc_range *range,
                                     struct pz_job *job, struct pz_error *err)
{
    struct source *source = state;
    size_t width = source->stream.frame.geometry.width;
    return pz_job_mans_range(job, &source->stream, read_head, range->offset / width,
                             range->length / width, err);
}

static void destroy(struct pz_ref *ref)
{
    struct source *source = PZ_CONTAINER(ref, struct source, loader.ref);
    PZ_DROP(source->payload.file);
    free((void *)source->segment_starts);
    free(source->loaded_at);
    free(source->kept);
    free(source);
}

static void free_source(void *state)
{
    struct source *source = state;
    pz_ref_drop(&source->loader.ref);
}

static enum pz_status start(struct source *source, struct pz_error *err)
{
    static const struct pz_mans_ops ops = {
        .alloc = alloc,
        .release = release,
        .read = read_stream,
        .locate = locate,
        .borrow_tiles = borrow_tiles,
        .return_tiles = return_tiles,
    };
    const struct pz_pzc_payload *payload = &source->payload;
    const struct pz_pzc_meta *meta = &payload->meta;
    const struct pz_mans_frame *frame = &source->stream.frame;
    uint8_t bytes[PZ_MANS_FRAME_BYTES];
    PZ_TRY(read_stream(&source->stream, 0, pz_min(sizeof bytes, payload->length), bytes, err));
    PZ_TRY(pz_mans_stream_init(&source->stream, &ops, bytes, payload->length, err));
    if (frame->raw_bytes != pz_array_bytes(&meta->array) ||
        frame->geometry.width != meta->array.dtype.size)
        return pz_fail(err, PZ_DAMAGED,
                       "MANS stream holds %" PRIu64 " elements of %" PRIu32
                       " bytes, which is not what the metadata says",
                       frame->geometry.elements, frame->geometry.width);
    if (frame->mode == PZ_MANS_R) {
        PZ_TRY(pz_pzc_mans_check_end(payload, frame, err));
        source->segment_starts =
            calloc(segment_of(frame->blocks) + 2, sizeof *source->segment_starts);
        if (!source->segment_starts)
            return pz_fail_memory(err);
        source->segment_starts[0] = PZ_FSE_BLOCKS_AT;
    }
    if (!frame->mapped)
        return PZ_OK;
    bool may_be_legacy = strcmp(meta->backend, "cuda") == 0 && !meta->has_preprocess;
    PZ_TRY(pz_mans_layout_find(&source->stream, read_head, may_be_legacy, err));
    return plan_groups(source, err);
}

enum pz_status pz_pzc_open_mans(const struct pz_pzc_payload *payload, struct pz_pzc_stream *stream,
                                struct pz_error *err)
{
    static const struct pz_pzc_stream_ops ops = {
        .read = read_range, .free = free_source, .plan_job = plan_range_job};
    struct source *source = calloc(1, sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    source->loader = (struct pz_loader){.origin = payload->origin, .load = load_entry};
    source->loader.origin.table = 1;
    pz_ref_init(&source->loader.ref, destroy);
    source->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    source->payload = *payload;
    pz_ref_take(&payload->file->ref);
    enum pz_status status = start(source, err);
    if (status != PZ_OK) {
        free_source(source);
        return status;
    }
    stream->ops = &ops;
    stream->state = source;
    stream->shared_bytes = shared_bytes(source);
    /* A batch of codes, what it was decoded from, and the blocks at its edges. */
    stream->scratch_bytes =
        pz_min(pz_stored_piece_bytes(payload->cache), 2 * (uint64_t)PZ_MANS_BATCH_BYTES) +
        4 * (uint64_t)PZ_FSE_BLOCK;
    return PZ_OK;
}
