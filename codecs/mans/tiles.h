/*
 * The offsets, centers and flags of a run of tiles, checked and put in one directory.
 *
 * A tile's layers are its planes in three dimensions and its rows in two; in one dimension it has
 * a single layer. A band is the tiles that share their layers' positions. Its lanes are needed
 * once for each layer, so holders keep them, or where memory is short those of a few layers.
 */
#ifndef PZ_CODECS_MANS_TILES_H
#define PZ_CODECS_MANS_TILES_H

#include "codecs/mans/payload.h"

struct pz_mans_entry {
    uint64_t lanes_at; /* within the lanes that are kept */
    uint32_t center;
    uint16_t lane_bytes;
    uint8_t first_lane; /* that is kept */
    bool is_raw;
};

struct pz_mans_tiles {
    uint64_t first, count;
    unsigned first_layer, layers;
    const struct pz_mans_entry *entries;
    const uint8_t *lanes; /* followed by PZ_SLACK readable bytes */
    void *held[2];        /* for the lender */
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
