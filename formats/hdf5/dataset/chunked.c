/* Chunked datasets. Workers say where the chunks are, a page at a time, and the daemon reads them.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/hdf5/dataset/dataset.h"
#include "gpu/jobs.h"

enum {
    /* Large chunks lie far apart, as do the index nodes between them, so their pages are short. */
    PAGE_SPAN_BYTES = 64 * PZ_MIB,
    PAGE_CHUNKS_MIN = 32,
};

static size_t chunks_on_page(const struct pz_hdf5_dataset *store, uint64_t page)
{
    return pz_min(store->page_chunks, store->chunk_count - page * store->page_chunks);
}

static enum pz_status ask_page(const struct pz_hdf5_dataset *store, uint64_t page,
                               struct pz_chunk_page *out, struct pz_error *err)
{
    struct pz_question question = {.file = store->file,
                                   .path = store->path,
                                   .request.operation = PZ_ASK_LOCATE,
                                   .request.first = page * store->page_chunks,
                                   .request.count = chunks_on_page(store, page)};
    memcpy(question.request.extent, store->grid, sizeof store->grid);
    struct pz_reply reply;
    PZ_TRY(pz_workers_ask(store->sources->workers, &question, &reply, err));
    enum pz_status status = pz_reply_page(&reply, question.request.count, out, err);
    free(reply.body);
    return status;
}

static enum pz_status load_page(const struct pz_load *load, struct pz_error *err)
{
    return ask_page(PZ_CONTAINER(load->want.loader, struct pz_hdf5_dataset, pages),
                    load->want.index, (struct pz_chunk_page *)load->out, err);
}

static enum pz_status need_page(struct pz_hdf5_dataset *store, struct pz_cache *cache,
                                uint64_t page, struct pz_entry **out, struct pz_error *err)
{
    struct pz_want want = {.loader = &store->pages,
                           .index = page,
                           .bytes = pz_chunk_page_bytes(chunks_on_page(store, page))};
    return pz_cache_need(cache, &want, out, err);
}

/* One load fetches the next page early. Otherwise all of them would wait for it together. */
static void look_ahead(struct pz_hdf5_dataset *store, struct pz_cache *cache, uint64_t index)
{
    uint64_t next = index / store->page_chunks + 1;
    struct pz_entry *entry;
    struct pz_error ignored;
    if (index % store->page_chunks == store->page_chunks / 4 &&
        next * store->page_chunks < store->chunk_count &&
        need_page(store, cache, next, &entry, &ignored) == PZ_OK)
        pz_cache_put(cache, entry);
}

/* The place of the chunk that holds the load's corner, and how far into it the corner is. */
static enum pz_status locate(struct pz_hdf5_dataset *store, const struct pz_chunk_load *load,
                             struct pz_chunk_place *place, uint64_t *inside, struct pz_error *err)
{
    const struct pz_storage *storage = &store->storage;
    uint64_t index = 0;
    *inside = 0;
    for (unsigned axis = 0; axis < storage->space_rank; axis++) {
        index = index * store->grid[axis] + load->corner[axis] / storage->chunk[axis];
        *inside = *inside * storage->chunk[axis] + load->corner[axis] % storage->chunk[axis];
    }
    *inside *= storage->element_bytes;

    struct pz_entry *entry;
    PZ_TRY(need_page(store, load->cache, index / store->page_chunks, &entry, err));
    look_ahead(store, load->cache, index);
    const struct pz_chunk_page *page = (const struct pz_chunk_page *)pz_entry_bytes(entry);
    *place = page->places[index % store->page_chunks];
    enum pz_status status =
        place->state == PZ_CHUNK_LOST ? pz_fail(err, PZ_DAMAGED, "%s", page->problem) : PZ_OK;
    pz_cache_put(load->cache, entry);
    return status;
}

static enum pz_status decode(const struct pz_hdf5_dataset *store, const struct pz_chunk_load *load,
                             const struct pz_chunk_place *place, uint8_t *out, struct pz_error *err)
{
    size_t scratch_bytes = pz_pipeline_scratch_bytes(&store->pipeline);
    uint8_t *bytes = pz_cache_alloc(load->cache, place->bytes);
    uint8_t *scratch = NULL;
    enum pz_status status =
        bytes ? pz_file_read(store->file, bytes, place->bytes, place->address, err)
              : pz_fail_memory(err);
    if (status == PZ_OK && scratch_bytes && !(scratch = pz_cache_alloc(load->cache, scratch_bytes)))
        status = pz_fail_memory(err);
    if (status == PZ_OK) {
        struct pz_stored_chunk stored = {
            .bytes = bytes, .length = place->bytes, .skipped = place->skipped};
        if (!store->storage.converted)
            stored.wanted = load->wanted;
        status = pz_pipeline_decode(&store->pipeline, &stored, out, scratch, load->parallel, err);
    }
    pz_cache_release(load->cache, scratch, scratch_bytes);
    pz_cache_release(load->cache, bytes, place->bytes);
    return status;
}

static enum pz_status decode_and_convert(const struct pz_hdf5_dataset *store,
                                         const struct pz_chunk_load *load,
                                         const struct pz_chunk_place *place, struct pz_error *err)
{
    uint8_t *stored = pz_cache_alloc(load->cache, store->pipeline.chunk_bytes);
    enum pz_status status = stored ? decode(store, load, place, stored, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_hdf5_convert(store, stored, load->bytes / store->storage.element_bytes,
                                 load->out, err);
    pz_cache_release(load->cache, stored, store->pipeline.chunk_bytes);
    return status;
}

static enum pz_status load_chunk(struct pz_hdf5_dataset *store, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    const struct pz_storage *storage = &store->storage;
    struct pz_chunk_place place;
    uint64_t inside;
    PZ_TRY(locate(store, load, &place, &inside, err));
    if (place.state == PZ_CHUNK_ABSENT)
        return pz_hdf5_load_fill(store, load, err);

    bool filtered = (~place.skipped & (((uint64_t)1 << storage->filter_count) - 1)) != 0;
    if (place.bytes == 0 || (!filtered && place.bytes != store->pipeline.chunk_bytes) ||
        (!store->by_worker && place.bytes > store->stored_bound))
        return pz_fail(err, PZ_DAMAGED,
                       "the chunk index gives a stored size of %" PRIu64 " for %zu bytes",
                       place.bytes, store->pipeline.chunk_bytes);
    if (store->by_worker && (filtered || storage->converted))
        return pz_hdf5_load_by_worker(store, load, err);
    if (storage->converted)
        return decode_and_convert(store, load, &place, err);
    if (filtered)
        return decode(store, load, &place, load->out, err);
    PZ_TRY(pz_file_read(store->file, load->out, load->bytes, place.address + inside, err));
    pz_hdf5_swap(storage, load->out, load->bytes);
    return PZ_OK;
}

bool pz_hdf5_suits_gpu(const struct pz_hdf5_dataset *store)
{
    const struct pz_pipeline *pipeline = &store->pipeline;
    return pipeline->filter_count == 1 && !pipeline->swap_width && pz_job_codec(pipeline->filters);
}

enum pz_status pz_hdf5_plan_job(void *opaque, const struct pz_chunk_load *load, struct pz_job *job,
                                struct pz_error *err)
{
    struct pz_hdf5_dataset *store = opaque;
    struct pz_chunk_place place;
    uint64_t inside;
    PZ_TRY(locate(store, load, &place, &inside, err));
    if (place.state == PZ_CHUNK_ABSENT || place.skipped || place.bytes == 0 ||
        place.bytes > pz_pipeline_stored_bound(&store->pipeline))
        return pz_fail(err, PZ_UNSUPPORTED, "the chunk holds no stream");
    uint8_t *bytes = pz_cache_alloc(load->cache, place.bytes);
    enum pz_status status = bytes
                                ? pz_file_read(store->file, bytes, place.bytes, place.address, err)
                                : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_job_chunk(job, store->pipeline.filters, bytes, place.bytes, load->bytes, err);
    pz_cache_release(load->cache, bytes, place.bytes);
    return status;
}

/* A large unfiltered chunk is read in equal pieces, if its shape divides into some of fair size. */
static void cut_pieces(struct pz_hdf5_dataset *store)
{
    enum { LARGE = 4, FAIR = 64 }; /* as a multiple and a fraction of the usual piece */
    const struct pz_storage *storage = &store->storage;
    uint64_t usual = pz_stored_piece_bytes(store->sources->cache), bytes = storage->chunk_bytes;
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
        memcpy(store->piece, piece, sizeof piece);
}

/*
 * An optional filter that cannot take the type, or that is there twice, is left with useless values
 * and skipped for every chunk. The first page tells that from damage.
 */
static enum pz_status check_filters(const struct pz_hdf5_dataset *store, struct pz_error *err)
{
    if (pz_pipeline_check(&store->pipeline, err) == PZ_OK)
        return PZ_OK;
    size_t chunks = chunks_on_page(store, 0);
    struct pz_chunk_page *page = calloc(1, pz_chunk_page_bytes(chunks));
    enum pz_status status = page ? ask_page(store, 0, page, err) : pz_fail_memory(err);
    uint32_t skipped = UINT32_MAX;
    for (size_t i = 0; status == PZ_OK && i < chunks; i++)
        if (page->places[i].state == PZ_CHUNK_PRESENT)
            skipped &= page->places[i].skipped;
    free(page);
    for (size_t i = 0; status == PZ_OK && i < store->pipeline.filter_count; i++) {
        struct pz_pipeline one = {.filters = &store->pipeline.filters[i], .filter_count = 1};
        if (!(skipped >> i & 1))
            status = pz_pipeline_check(&one, err);
    }
    return status;
}

enum pz_status pz_hdf5_plan_chunked(struct pz_hdf5_dataset *store, struct pz_error *err)
{
    const struct pz_storage *storage = &store->storage;
    store->load = load_chunk;
    store->pages.load = load_page;
    store->page_chunks = pz_min(pz_max(PAGE_SPAN_BYTES / storage->chunk_bytes, PAGE_CHUNKS_MIN),
                                PZ_HDF5_PAGE_CHUNKS_MAX);
    store->chunk_count = 1;
    for (unsigned axis = 0; axis < storage->space_rank; axis++) {
        store->grid[axis] = pz_div_up(storage->array.shape[axis], storage->chunk[axis]);
        store->chunk_count *= store->grid[axis];
    }
    memcpy(store->piece, storage->chunk, sizeof store->piece);
    if (storage->filter_count == 0 && !storage->converted)
        cut_pieces(store);

    size_t stored_bytes =
        storage->chunk_bytes / storage->element_bytes * storage->stored_element_bytes;
    store->pipeline = (struct pz_pipeline){storage->filters, storage->filter_count, stored_bytes,
                                           storage->swap_width};
    for (size_t i = 0; i < storage->filter_count; i++)
        store->by_worker |= !pz_filter_is_built_in(&storage->filters[i]);
    if (store->by_worker)
        return PZ_OK;
    PZ_TRY(check_filters(store, err));
    store->stored_bound = pz_pipeline_stored_bound(&store->pipeline);
    store->scratch_bytes = pz_pipeline_scratch_bytes(&store->pipeline) +
                           (storage->filter_count > 0 ? stored_bytes : 0) +
                           (storage->converted ? stored_bytes : 0);
    return PZ_OK;
}
