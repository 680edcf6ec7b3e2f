/* An open file: its head, its volume and its tail, as they were at one version. */
#include <stdlib.h>

#include "base/arith.h"
#include "fs/find.h"
#include "volume/transform/derived.h"

struct pz_handle {
    struct pz_cache *cache;
    struct pz_found found;
    bool whole;
};

enum pz_status pz_handle_open_latest(struct pz_tree *tree, struct pz_node *node,
                                     struct pz_handle **out, struct pz_node **newer,
                                     struct pz_error *err)
{
    if (pz_node_is_directory(node) || node->target)
        return pz_fail(err, PZ_USAGE, "%s is not a regular file", node->name);

    struct pz_search search = {tree, node->parent, node->name, .opening = true};
    struct pz_handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return pz_fail_memory(err);
    handle->cache = tree->catalog->cache;

    enum pz_status status = pz_find(&search, &handle->found, err);
    bool changed = handle->found.stamp != node->stamp;
    if (status == PZ_OK && handle->found.kind != node->kind)
        status = pz_fail(err, PZ_STALE, "%s: its source has changed", node->name);
    struct pz_volume *view = handle->found.volume;
    if (status == PZ_OK && view &&
        (status = pz_sparse_view_new(view, &handle->found.volume, err)) == PZ_OK)
        PZ_DROP(view);
    if (status == PZ_OK && changed &&
        !(*newer = pz_node_new(node->parent, node->name, &handle->found)))
        status = pz_fail_memory(err);
    if (status == PZ_OK)
        *out = handle;
    else
        pz_handle_close(handle);
    return status;
}

enum pz_status pz_handle_open(struct pz_tree *tree, struct pz_node *node, struct pz_handle **out,
                              struct pz_error *err)
{
    struct pz_node *newer = NULL;
    enum pz_status status = pz_handle_open_latest(tree, node, out, &newer, err);

    PZ_DROP(newer);
    return status;
}

void pz_handle_close(struct pz_handle *handle)
{
    if (handle)
        pz_found_clear(&handle->found);
    free(handle);
}

uint64_t pz_handle_size(const struct pz_handle *handle)
{
    return pz_found_size(&handle->found);
}

struct pz_volume *pz_handle_volume(const struct pz_handle *handle)
{
    return handle->found.volume;
}

void pz_handle_expect_whole(struct pz_handle *handle)
{
    const struct pz_found *found = &handle->found;

    /* A reader of one frame may not want the next, so the planner must not read on into it. */
    handle->whole =
        found->wrapping.tail || found->wrapping.value_bytes == pz_array_bytes(&found->array);
}

enum pz_status pz_handle_read(struct pz_handle *handle, uint64_t offset, size_t length,
                              uint8_t *out, struct pz_zero_copy *zero_copy, struct pz_error *err)
{
    const struct pz_found *found = &handle->found;
    const struct pz_wrapping *wrapping = &found->wrapping;
    const struct pz_values values = {
        handle->cache,
        {.volume = found->volume, .whole = handle->whole, .offset = found->volume_offset}};
    uint64_t end = offset + length, head_end = wrapping->head_bytes;
    uint64_t tail_start = head_end + wrapping->value_bytes;

    if (offset < head_end)
        memcpy(out, wrapping->head + offset, pz_min(end, head_end) - offset);

    /* The tail comes first, so that no failure can follow the pinning of chunks for `zero_copy`. */
    uint64_t from = pz_max(offset, tail_start);
    if (from < end)
        PZ_TRY(wrapping->tail->read(wrapping->tail, &values, from - tail_start, end - from,
                                    out + (from - offset), err));

    from = pz_max(offset, head_end);
    end = pz_min(end, tail_start);
    if (from < end)
        PZ_TRY(pz_values_read(&values, from - head_end, end - from, out + (from - offset),
                              zero_copy, err));
    return PZ_OK;
}
