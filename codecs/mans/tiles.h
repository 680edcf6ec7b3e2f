/*
 * The offsets, centers and flags of a run of tiles, checked and put in one directory.
 *
 * A layer of a tile is one plane of it in three dimensions, one row in two, and all of it in one. A
 * band is the tiles that lie across the same 16 planes (or rows) of the array. Every one of those
 * planes needs lanes from each tile of the band, so whoever holds the stream keeps the band's
 * lanes: all of them, or those of a few layers if memory is short.
 */
#ifndef PZ_CODECS_MANS_TILES_H
#define PZ_CODECS_MANS_TILES_H

#include "codecs/mans/payload.h"

struct pz_mans_entry {
    uint64_t lanes_at; /* within the lanes that are kept */
    uint32_t center;
    uint16_t lane_bytes;
    uint8_t first_lane; /* the first lane that is kept */
    bool is_raw;
};

struct pz_mans_tiles {
    uint64_t first, count;
    unsigned first_layer, layers;
    const struct pz_mans_entry *entries;
    const uint8_t *lanes; /* followed by PZ_SLACK readable bytes */
    void *held[2];        /* private to pz_mans_ops.borrow_tiles */
};

/* Where the tiles' lanes lie in the payload, and the size of those that are kept. */
struct pz_mans_extent {
    uint64_t at, bytes, kept_bytes;
};

/* Copies part of the payload's head: the sections before the codes. */
typedef enum pz_status pz_mans_head_fn(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                       uint8_t *out, struct pz_error *err);

uint64_t pz_mans_band_tiles(const struct pz_mans_geometry *geometry);

/* The offset of a tile up to and including `geometry.tiles`, unchecked. */
enum pz_status pz_mans_offset_read(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                   uint64_t tile, uint32_t *out, struct pz_error *err);

/* Sets the layout of a mapped stream, once its first and last offsets bear it out. */
enum pz_status pz_mans_layout_find(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                   bool may_be_legacy, struct pz_error *err);

/* Makes the directory for the tiles and layers that `tiles` names. */
enum pz_status pz_mans_entries_read(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                    const struct pz_mans_tiles *tiles, struct pz_mans_entry *out,
                                    struct pz_mans_extent *extent, struct pz_error *err);

/* Decodes the `kept_bytes` of lanes that the entries of `tiles` point into. */
enum pz_status pz_mans_lanes_read(struct pz_mans_stream *stream, const struct pz_mans_tiles *tiles,
                                  const struct pz_mans_extent *extent, uint8_t *out,
                                  const struct pz_parallel *parallel, struct pz_error *err);

#endif
