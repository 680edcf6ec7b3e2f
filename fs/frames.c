/* NAME.frames: one TIFF for each frame. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/find.h"

/* All the names of a directory are equally long, so that they sort in order. */
void pz_frame_name(uint64_t index, uint64_t count, char out[PZ_FRAME_NAME_ROOM])
{
    int digits = snprintf(NULL, 0, "%" PRIu64, count - 1);

    snprintf(out, PZ_FRAME_NAME_ROOM, "%0*" PRIu64 ".tif", digits < 6 ? 6 : digits % 21, index);
}

static enum pz_status find_dataset(struct pz_tree *tree, struct pz_node *frames, bool opening,
                                   struct pz_found *found, struct pz_error *err)
{
    struct pz_search search = {tree, frames->parent, frames->name, opening};

    PZ_TRY(pz_find(&search, found, err));
    return found->kind == PZ_NODE_FRAMES ? PZ_OK : pz_fail_absent(&search, err);
}

static uint64_t count_frames(const struct pz_found *found)
{
    return pz_array_bytes(&found->array) / found->wrapping.value_bytes;
}

enum pz_status pz_frames_count(struct pz_tree *tree, struct pz_node *node, uint64_t *count,
                               struct pz_error *err)
{
    struct pz_found found = {0};
    enum pz_status status = find_dataset(tree, node, false, &found, err);

    if (status == PZ_OK)
        *count = count_frames(&found);
    pz_found_clear(&found);
    return status;
}

/* A frame is a window on the dataset's own volume, so prefetching runs on from file to file. */
enum pz_status pz_frames_find(const struct pz_search *search, struct pz_found *found,
                              struct pz_error *err)
{
    uint64_t index = strtoull(search->name, NULL, 10);
    char name[PZ_FRAME_NAME_ROOM];

    PZ_TRY(find_dataset(search->tree, search->directory, search->opening, found, err));
    pz_frame_name(index, count_frames(found), name);
    if (index >= count_frames(found) || strcmp(name, search->name) != 0)
        return pz_fail_absent(search, err);

    found->kind = PZ_NODE_VIEW;
    found->view = PZ_VIEW_TIF;
    found->volume_offset = index * found->wrapping.value_bytes;
    return PZ_OK;
}
