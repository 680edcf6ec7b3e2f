/* Chunked datasets. Workers say where chunks are, a page at a time; the daemon reads them. */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/hdf5/dataset/dataset.h"
#include "gpu/jobs.h"

enum {
    /* Large chunks lie far apart, as do the index nodes between them, so their pages are short. */
    PAGE_SPAN_BYTES = 64 * PZ_MIB,
    PAGE_CHUNKS_MIN = 32, /* so that asking a worker stays cheap beside loading the chunks */
    /* A chunk may decode to twice its size, and a small one to this much more; see decode(). */
    PADDING_BYTES = 16 * PZ_MIB,
};

static size_t chunks_on_page(const struct pz_hdf5_dataset *dataset, uint64_t page)
{
    return pz_min(dataset->page_chunks, dataset->chunk_count - page * dataset->page_chunks);
}

static enum pz_status load_page(const struct pz_load *load, struct pz_error *err)
{
    const struct pz_hdf5_dataset *dataset =
        PZ_CONTAINER(load->want.loader, struct pz_hdf5_dataset, pages);
    struct pz_question question = {.file = dataset->file,
                                   .path = dataset->path,
                                   .request.operation = PZ_ASK_LOCATE,
                                   .request.first = load->want.index * dataset->page_chunks,
                                   .request.count = chunks_on_page(dataset, load->want.index)};
    memcpy(question.request.extent, dataset->grid, sizeof dataset->grid);
    struct pz_reply reply;
    PZ_TRY(pz_workers_ask(dataset->context->state, &question, &reply, err));
    enum pz_status status =
        pz_reply_page(&reply, question.request.count, (struct pz_chunk_page *)load->out, err);
    free(reply.body);
    return status;
}

static enum pz_status need_page(struct pz_hdf5_dataset *dataset, struct pz_cache *cache,
                                uint64_t page, struct pz_entry **out, struct pz_error *err)
{
    struct pz_want want = {.loader = &dataset->pages,
                           .index = page,
                           .bytes = pz_chunk_page_bytes(chunks_on_page(dataset, page))};
    return pz_cache_need(cache, &want, out, err);
}

/*
 * The load of the chunk a quarter of the way through a page also fetches the next page. Otherwise a
 * sequential reader's loads would all stall together at each page's end.
 */
static void look_ahead(struct pz_hdf5_dataset *dataset, struct pz_cache *cache, uint64_t index)
{
    uint64_t next = index / dataset->page_chunks + 1;
    struct pz_entry *entry;
    struct pz_error ignored;
    if (index % dataset->page_chunks == dataset->page_chunks / 4 &&
        next * dataset->page_chunks < dataset->chunk_count &&
        need_page(dataset, cache, next, &entry, &ignored) == PZ_OK)
        pz_cache_put(cache, entry);
}

/* The places of `count` chunks from `first` on. It fails if one of them is lost. */
static enum pz_status find_places(struct pz_hdf5_dataset *dataset, struct pz_cache *cache,
                                  uint64_t first, size_t count, struct pz_chunk_place *places,
                                  struct pz_error *err)
{
    enum pz_status status = PZ_OK;

    for (size_t i = 0; status == PZ_OK && i < count;) {
        struct pz_entry *entry;
        PZ_TRY(need_page(dataset, cache, (first + i) / dataset->page_chunks, &entry, err));
        const struct pz_chunk_page *page = (const struct pz_chunk_page *)pz_entry_bytes(entry);
        do {
            look_ahead(dataset, cache, first + i);
            places[i] = page->places[(first + i) % dataset->page_chunks];
            if (places[i].state == PZ_CHUNK_LOST)
                status = pz_fail(err, PZ_DAMAGED, "%s", page->problem);
        } while (++i < count && (first + i) % dataset->page_chunks != 0);
        pz_cache_put(cache, entry);
    }
    return status;
}

/* The place of the chunk that holds the load's corner, and how far into it the corner is. */
static enum pz_status locate(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                             struct pz_chunk_place *place, uint64_t *inside, struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    uint64_t index = 0;
    *inside = 0;
    for (unsigned axis = 0; axis < storage->space_rank; axis++) {
        index = index * dataset->grid[axis] + load->corner[axis] / storage->chunk[axis];
        *inside = *inside * storage->chunk[axis] + load->corner[axis] % storage->chunk[axis];
    }
    *inside *= storage->element_bytes;
    return find_places(dataset, load->cache, index, 1, place, err);
}

/* The elements of the load's piece, up to and including the last that lies within the dataset. */
static size_t needed_elements(const struct pz_hdf5_dataset *dataset,
                              const struct pz_chunk_load *load)
{
    size_t last = 0;
    for (unsigned axis = 0; axis < dataset->storage.space_rank; axis++) {
        uint64_t left = dataset->storage.array.shape[axis] - load->corner[axis];
        last = last * dataset->piece[axis] + pz_min(dataset->piece[axis], left) - 1;
    }
    return last + 1;
}

static enum pz_status undo_filters(const struct pz_pipeline *pipeline,
                                   const struct pz_chunk_load *load,
                                   const struct pz_stored_chunk *stored, uint8_t *out,
                                   struct pz_error *err)
{
    size_t scratch_bytes = pz_pipeline_scratch_bytes(pipeline);
    uint8_t *scratch = NULL;
    if (scratch_bytes && !(scratch = pz_cache_alloc(load->cache, scratch_bytes)))
        return pz_fail_memory(err);
    enum pz_status status = pz_pipeline_decode(pipeline, stored, out, scratch, load->parallel, err);
    pz_cache_release(load->cache, scratch, scratch_bytes);
    return status;
}

/*
 * libhdf5 takes the start of a chunk that decodes to too much. Some writers pad theirs, and zfp
 * keeps its old chunk size after h5repack. Such a chunk is tried again with more room.
 */
static enum pz_status decode(const struct pz_hdf5_dataset *dataset,
                             const struct pz_chunk_load *load, const struct pz_stored_chunk *stored,
                             uint8_t *out, struct pz_error *err)
{
    struct pz_pipeline pipeline = dataset->pipeline;
    enum pz_status status = undo_filters(&pipeline, load, stored, out, err);
    struct pz_stored_chunk again = *stored;

    again.watermark = NULL;
    while (status == PZ_TOO_LARGE && pipeline.chunk_bytes < dataset->padded_bound) {
        pipeline.chunk_bytes = pz_min(4 * pipeline.chunk_bytes, dataset->padded_bound);
        uint8_t *padded = pz_cache_alloc(load->cache, pipeline.chunk_bytes);
        status = padded ? undo_filters(&pipeline, load, &again, padded, err) : pz_fail_memory(err);
        if (status == PZ_OK)
            memcpy(out, padded, stored->needed);
        pz_cache_release(load->cache, padded, pipeline.chunk_bytes);
    }
    if (status == PZ_TOO_LARGE)
        status = err->status = PZ_DAMAGED;
    return status;
}

/* Gives the chunk's elements in their stored type, and little-endian unless that is converted. */
static enum pz_status read_and_decode(const struct pz_hdf5_dataset *dataset,
                                      const struct pz_chunk_load *load,
                                      const struct pz_chunk_place *place, uint8_t *out,
                                      struct pz_error *err)
{
    struct pz_stored_chunk stored = {.needed = needed_elements(dataset, load) *
                                               dataset->storage.stored_element_bytes};
    if (!dataset->storage.converted) {
        stored.wanted = load->wanted;
        stored.watermark = load->watermark;
    }
    if (load->is_decoded) {
        stored.bytes = load->out;
        stored.length = dataset->pipeline.chunk_bytes;
        stored.skipped = UINT32_MAX;
        return decode(dataset, load, &stored, out, err);
    }
    uint8_t *bytes = pz_cache_alloc(load->cache, place->bytes);
    enum pz_status status =
        bytes ? pz_file_read(dataset->file, bytes, place->bytes, place->address, err)
              : pz_fail_memory(err);
    stored.bytes = bytes;
    stored.length = place->bytes;
    stored.skipped = place->skipped;
    if (status == PZ_OK)
        status = decode(dataset, load, &stored, out, err);
    pz_cache_release(load->cache, bytes, place->bytes);
    return status;
}

static enum pz_status decode_and_convert(const struct pz_hdf5_dataset *dataset,
                                         const struct pz_chunk_load *load,
                                         const struct pz_chunk_place *place, struct pz_error *err)
{
    uint8_t *stored = pz_cache_alloc(load->cache, dataset->pipeline.chunk_bytes);
    enum pz_status status =
        stored ? read_and_decode(dataset, load, place, stored, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_hdf5_convert(dataset, stored, needed_elements(dataset, load), load->out, err);
    pz_cache_release(load->cache, stored, dataset->pipeline.chunk_bytes);
    return status;
}

static bool has_partial_codec(const struct pz_storage *storage)
{
    for (size_t i = 0; i < storage->filter_count; i++) {
        const struct pz_codec *codec = pz_codec_find(storage->filters[i].id);
        if (codec && codec->is_partial)
            return true;
    }
    return false;
}

static enum pz_status load_chunk(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    struct pz_chunk_place place;
    uint64_t inside;
    PZ_TRY(locate(dataset, load, &place, &inside, err));
    if (place.state == PZ_CHUNK_ABSENT)
        return pz_hdf5_load_fill(dataset, load, err);

    uint64_t applied = ~place.skipped & (((uint64_t)1 << storage->filter_count) - 1);
    bool by_worker = applied & dataset->worker_filters;
    size_t needed = needed_elements(dataset, load) * storage->stored_element_bytes;
    if (place.bytes < (applied ? 1 : inside + needed) ||
        (!by_worker && place.bytes > dataset->stored_bound))
        return pz_fail(err, PZ_DAMAGED,
                       "the chunk index gives a stored size of %" PRIu64 " for %zu bytes",
                       place.bytes, dataset->pipeline.chunk_bytes);
    if (by_worker)
        return pz_hdf5_load_by_worker(dataset, load, err);
    if (storage->converted || applied) {
        enum pz_status status = storage->converted
                                    ? decode_and_convert(dataset, load, &place, err)
                                    : read_and_decode(dataset, load, &place, load->out, err);
        return status == PZ_UNSUPPORTED && has_partial_codec(storage)
                   ? pz_hdf5_load_by_worker(dataset, load, err)
                   : status;
    }
    struct pz_range part = pz_chunk_load_part(load, needed);
    PZ_TRY(pz_file_read(dataset->file, load->out + part.start, pz_range_length(part),
                        place.address + inside + part.start, err));
    pz_hdf5_swap(storage, load->out + part.start, pz_range_length(part));
    return PZ_OK;
}

/* The bytes that they take. 0 if one is unusual, or if they lie too far apart to gain anything. */
static size_t plan_reads(const struct pz_hdf5_dataset *dataset, const struct pz_chunk_place *places,
                         size_t count, struct pz_read *reads)
{
    enum { GAPS_MAX = 2 }; /* as where a node of the index lies between them */
    size_t bytes = 0, gaps = 0;

    for (size_t i = 0; i < count; i++) {
        if (places[i].state == PZ_CHUNK_ABSENT || places[i].bytes == 0 ||
            places[i].bytes > 2 * dataset->pipeline.chunk_bytes + PZ_KIB)
            return 0;
        reads[i].range = (struct pz_range){places[i].address, places[i].address + places[i].bytes};
        gaps += i > 0 && reads[i].range.start != reads[i - 1].range.end;
        bytes += places[i].bytes;
    }
    return gaps <= GAPS_MAX ? bytes : 0;
}

bool pz_hdf5_load_together(void *opaque, const struct pz_chunk_load *loads, size_t count)
{
    struct pz_hdf5_dataset *dataset = opaque;
    struct pz_chunk_place places[PZ_GROUP_MAX];
    struct pz_read reads[PZ_GROUP_MAX];
    struct pz_error err; /* the single loads meet any fault again, and report it */

    if (find_places(dataset, loads->cache, loads->index, count, places, &err) != PZ_OK)
        return false;
    size_t total = plan_reads(dataset, places, count, reads);
    uint8_t *bytes = total ? pz_cache_alloc(loads->cache, total) : NULL;
    if (!bytes)
        return false;
    for (size_t i = 0, at = 0; i < count; at += places[i++].bytes)
        reads[i].out = bytes + at;
    enum pz_status status = pz_file_read_many(dataset->file, reads, count, &err);
    for (size_t i = 0; status == PZ_OK && i < count; i++) {
        struct pz_stored_chunk stored = {.bytes = reads[i].out,
                                         .length = places[i].bytes,
                                         .skipped = places[i].skipped,
                                         .needed = needed_elements(dataset, &loads[i]) *
                                                   dataset->storage.element_bytes};
        status = decode(dataset, &loads[i], &stored, loads[i].out, &err);
    }
    pz_cache_release(loads->cache, bytes, total);
    return status == PZ_OK;
}

bool pz_hdf5_suits_gpu(const struct pz_hdf5_dataset *dataset)
{
    const struct pz_pipeline *pipeline = &dataset->pipeline;
    return pipeline->filter_count == 1 && pz_job_codec(pipeline->filters);
}

/* Plans `job` from the chunk's stream, or without one decodes the stream as a job would. */
static enum pz_status use_stream(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                                 struct pz_job *job, struct pz_error *err)
{
    struct pz_pipeline codec = dataset->pipeline;
    struct pz_chunk_place place;
    uint64_t inside;
    PZ_TRY(locate(dataset, load, &place, &inside, err));
    if (place.state == PZ_CHUNK_ABSENT || place.skipped || place.bytes == 0 ||
        place.bytes > pz_pipeline_stored_bound(&dataset->pipeline))
        return pz_fail(err, PZ_UNSUPPORTED, "the chunk holds no stream");
    uint8_t *bytes = pz_cache_alloc(load->cache, place.bytes);
    enum pz_status status =
        bytes ? pz_file_read(dataset->file, bytes, place.bytes, place.address, err)
              : pz_fail_memory(err);
    codec.swap_width = 0;
    if (status == PZ_OK && job)
        status = pz_job_chunk(job, codec.filters, bytes, place.bytes, codec.chunk_bytes, err);
    else if (status == PZ_OK)
        status = undo_filters(&codec, load,
                              &(struct pz_stored_chunk){.bytes = bytes, .length = place.bytes},
                              load->out, err);
    pz_cache_release(load->cache, bytes, place.bytes);
    return status;
}

enum pz_status pz_hdf5_plan_job(void *opaque, const struct pz_chunk_load *load, struct pz_job *job,
                                struct pz_error *err)
{
    return use_stream(opaque, load, job, err);
}

enum pz_status pz_hdf5_do_job_on_cpu(void *opaque, const struct pz_chunk_load *load,
                                     struct pz_error *err)
{
    return use_stream(opaque, load, NULL, err);
}

/* A large unfiltered chunk is read in equal pieces, if its shape divides into some of fair size. */
static void cut_pieces(struct pz_hdf5_dataset *dataset)
{
    /* Up to LARGE usual pieces are read as one. Under 1 / FAIR of one, reads would be too many. */
    enum { LARGE = 4, FAIR = 64 };
    const struct pz_storage *storage = &dataset->storage;
    uint64_t usual = pz_stored_piece_bytes(dataset->context->cache), bytes = storage->chunk_bytes;
    uint64_t piece[PZ_RANK_MAX];
    if (bytes <= LARGE * usual)
        return;
    memcpy(piece, storage->chunk, sizeof piece);
    for (unsigned axis = 0; axis < storage->space_rank && bytes > usual; axis++) {
        bytes /= piece[axis];
        piece[axis] = pz_max(usual / bytes, 1);
        while (storage->chunk[axis] % piece[axis] != 0)
            piece[axis]--;
        bytes *= piece[axis];
    }
    if (bytes >= usual / FAIR)
        memcpy(dataset->piece, piece, sizeof piece);
}

void pz_hdf5_plan_chunked(struct pz_hdf5_dataset *dataset)
{
    const struct pz_storage *storage = &dataset->storage;
    dataset->load = load_chunk;
    dataset->pages.load = load_page;
    dataset->page_chunks = pz_min(pz_max(PAGE_SPAN_BYTES / storage->chunk_bytes, PAGE_CHUNKS_MIN),
                                  PZ_HDF5_PAGE_CHUNKS_MAX);
    dataset->chunk_count = 1;
    for (unsigned axis = 0; axis < storage->space_rank; axis++) {
        dataset->grid[axis] = pz_div_up(storage->array.shape[axis], storage->chunk[axis]);
        dataset->chunk_count *= dataset->grid[axis];
    }
    memcpy(dataset->piece, storage->chunk, sizeof dataset->piece);
    if (storage->filter_count == 0 && !storage->converted)
        cut_pieces(dataset);

    size_t stored_bytes =
        storage->chunk_bytes / storage->element_bytes * storage->stored_element_bytes;
    dataset->pipeline = (struct pz_pipeline){storage->filters, storage->filter_count, stored_bytes,
                                             storage->swap_width};
    for (size_t i = 0; i < storage->filter_count; i++)
        dataset->worker_filters |= (uint32_t)!pz_filter_is_built_in(&storage->filters[i]) << i;

    dataset->loads_together = !dataset->worker_filters && !storage->converted &&
                              memcmp(dataset->piece, storage->chunk, sizeof dataset->piece) == 0;
    dataset->has_blocks = storage->filter_count == 1 && !dataset->worker_filters &&
                          !storage->converted && pz_codec_find(storage->filters->id)->has_blocks;

    /* Padding takes memory that no load has reserved, so it stays small beside the cache. */
    struct pz_pipeline padded = dataset->pipeline;
    padded.chunk_bytes +=
        pz_max(stored_bytes, pz_min(PADDING_BYTES, pz_cache_budget(dataset->context->cache) / 16));
    dataset->padded_bound = padded.chunk_bytes;
    dataset->stored_bound = pz_pipeline_stored_bound(&padded);
    dataset->scratch_bytes = pz_pipeline_scratch_bytes(&dataset->pipeline) +
                             (storage->filter_count > 0 ? stored_bytes : 0) +
                             (storage->converted ? stored_bytes : 0);
}
