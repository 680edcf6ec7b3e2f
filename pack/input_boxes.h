/* Reads a flat array in boxes of whole chunks, and cuts the chunks out of them. */
#ifndef PZ_PACK_INPUT_BOXES_H
#define PZ_PACK_INPUT_BOXES_H

#include "pack/job.h"

/* Boxes, and the chunks within each, are numbered so that chunks come in the order of the grid. */
struct pz_input_boxes {
    const struct pz_pack_job *job;
    uint64_t shape[PZ_RANK_MAX];
    uint64_t count;
    size_t bytes, chunks; /* of the largest */
    size_t chunk_bytes;
    bool in_order; /* each is one range of the flat array, so a pipe can supply them */
};

/* A box that is clipped to the array. */
struct pz_input_box {
    uint64_t corner[PZ_RANK_MAX], shape[PZ_RANK_MAX];
    size_t bytes, chunks;
};

void pz_input_boxes_plan(const struct pz_pack_job *job, struct pz_input_boxes *out);
void pz_input_box_at(const struct pz_input_boxes *boxes, uint64_t index, struct pz_input_box *out);
enum pz_status pz_input_box_read(const struct pz_input_boxes *boxes, const struct pz_input_box *box,
                                 uint8_t *out, struct pz_error *err);

void pz_input_box_chunk_corner(const struct pz_input_boxes *boxes, const struct pz_input_box *box,
                               size_t chunk, uint64_t corner[PZ_RANK_MAX]);
/* The chunk's bytes: in `samples`, the box's, or else copied to `spare` and padded with zeros. */
const uint8_t *pz_input_box_chunk(const struct pz_input_boxes *boxes,
                                  const struct pz_input_box *box, size_t chunk,
                                  const uint8_t *samples, uint8_t *spare);

#endif
