/*
 * How MANS cuts an array into tiles, and tiles into lanes. Also compiles as CUDA C++.
 *
 * The words used throughout codecs/mans (docs/formats/mans.md has the format):
 *   payload   what the entropy stage (rANS in P-mode, FSE in R-mode) decodes to
 *   tile      512, 16x16 or 16x16x16 elements, coded as distances from their mean, the center
 *   code      a byte for each element: the sign and the remainder of its distance
 *   steps     how many whole PZ_MANS_STEP its distance has besides
 *   signals   the steps in unary: for each element a 1 bit, its mark, then a 0 bit for each step
 *   lane      the signals of one 32nd of a tile's elements
 *   mapped    coded in this way (ADM, adaptive data mapping). A RAW tile's lanes hold plain values
 */
#ifndef PZ_CODECS_MANS_GEOMETRY_H
#define PZ_CODECS_MANS_GEOMETRY_H

#include <stdint.h>

#ifdef __CUDACC__
#define PZ_MANS_INLINE static inline __host__ __device__
#else
#define PZ_MANS_INLINE static inline
#endif

enum {
    PZ_MANS_LANES = 32,     /* in a tile */
    PZ_MANS_EDGE = 16,      /* of a tile in two or three dimensions */
    PZ_MANS_LINE = 512,     /* a tile in one dimension */
    PZ_MANS_STEP = 126,     /* the distance that one zero bit of a signal stands for */
    PZ_MANS_STEPS_MAX = 27, /* the most steps that one element may have */
};

/* Element (x, y, z) is number x + nx * (y + ny * z). An unused axis has size 1. */
struct pz_mans_geometry {
    uint32_t dims;  /* 1 to 3 */
    uint32_t width; /* of an element: 2 or 4 bytes */
    uint64_t nx, ny, nz;
    uint64_t gx, gy, gz; /* tiles along each axis */
    uint64_t elements, tiles;
};

/* Tiles are clipped at the array's edges. Their elements are numbered with x fastest. */
struct pz_mans_tile {
    uint64_t first; /* the array's number for element 0 */
    uint32_t sx, sy, sz;
    uint32_t elements;
    uint32_t lane_elements; /* the last lanes may own fewer, or none */
};

/* Where a payload's sections start. The offsets, 4 bytes each, are at 0. */
struct pz_mans_layout {
    struct pz_mans_geometry geometry;
    uint64_t centers, flags, codes, signals;
    uint64_t signal_units; /* the last offset: the signals' size in units of 32 bytes */
    uint32_t legacy;       /* 1: the last offset is not stored, and neither are the flags */
};

PZ_MANS_INLINE uint32_t pz_mans_tile_width(const struct pz_mans_geometry *geometry)
{
    return geometry->dims == 1 ? PZ_MANS_LINE : PZ_MANS_EDGE;
}

PZ_MANS_INLINE uint32_t pz_mans_full_lane_elements(const struct pz_mans_geometry *geometry)
{
    return geometry->dims == 1 ? 16 : geometry->dims == 2 ? 8 : 128;
}

PZ_MANS_INLINE uint32_t pz_mans_lane_bytes_max(const struct pz_mans_geometry *geometry)
{
    return 4 * pz_mans_full_lane_elements(geometry);
}

/* The product of the sizes must fit in 63 bits. */
PZ_MANS_INLINE struct pz_mans_geometry pz_mans_geometry_of(uint32_t dims, uint32_t width,
                                                           uint64_t nx, uint64_t ny, uint64_t nz)
{
    struct pz_mans_geometry geometry = {dims, width, nx, ny, nz, 0, 0, 0, nx * ny * nz, 0};
    geometry.gx = (nx + pz_mans_tile_width(&geometry) - 1) / pz_mans_tile_width(&geometry);
    geometry.gy = (ny + PZ_MANS_EDGE - 1) / PZ_MANS_EDGE;
    geometry.gz = (nz + PZ_MANS_EDGE - 1) / PZ_MANS_EDGE;
    geometry.tiles = geometry.gx * geometry.gy * geometry.gz;
    return geometry;
}

PZ_MANS_INLINE uint32_t pz_mans_clip(uint64_t size, uint64_t start, uint32_t edge)
{
    return size - start < edge ? (uint32_t)(size - start) : edge;
}

/* Tile number tx + gx * (ty + gy * tz). */
PZ_MANS_INLINE struct pz_mans_tile pz_mans_tile_in(const struct pz_mans_geometry *geometry,
                                                   uint64_t tx, uint64_t ty, uint64_t tz)
{
    uint64_t x = tx * pz_mans_tile_width(geometry);
    uint64_t y = ty * PZ_MANS_EDGE;
    uint64_t z = tz * PZ_MANS_EDGE;
    struct pz_mans_tile tile;
    tile.first = x + geometry->nx * (y + geometry->ny * z);
    tile.sx = pz_mans_clip(geometry->nx, x, pz_mans_tile_width(geometry));
    tile.sy = pz_mans_clip(geometry->ny, y, PZ_MANS_EDGE);
    tile.sz = pz_mans_clip(geometry->nz, z, PZ_MANS_EDGE);
    tile.elements = tile.sx * tile.sy * tile.sz;
    tile.lane_elements = geometry->dims == 1 ? PZ_MANS_LINE / PZ_MANS_LANES
                                             : (tile.elements + PZ_MANS_LANES - 1) / PZ_MANS_LANES;
    return tile;
}

PZ_MANS_INLINE struct pz_mans_tile pz_mans_tile_at(const struct pz_mans_geometry *geometry,
                                                   uint64_t index)
{
    uint64_t strip = index / geometry->gx;
    return pz_mans_tile_in(geometry, index % geometry->gx, strip % geometry->gy,
                           strip / geometry->gy);
}

/* The most signal bytes that the tiles can need: 4 for each element, with every lane full. */
PZ_MANS_INLINE uint64_t pz_mans_signal_bound(const struct pz_mans_geometry *geometry)
{
    return 4 * (geometry->elements + PZ_MANS_LANES * geometry->tiles + PZ_MANS_LINE);
}

/* `signal_units` is left at 0. */
PZ_MANS_INLINE struct pz_mans_layout pz_mans_layout_of(const struct pz_mans_geometry *geometry)
{
    struct pz_mans_layout layout = {*geometry, 4 * (geometry->tiles + 1), 0, 0, 0, 0, 0};
    layout.flags = layout.centers + geometry->width * geometry->tiles;
    layout.codes = layout.flags + (geometry->tiles + 7) / 8;
    layout.signals = layout.codes + geometry->elements;
    return layout;
}

/* The bit in byte `tile` / 8 of the flags: set for an ADM tile, clear for a RAW one. */
PZ_MANS_INLINE uint32_t pz_mans_flag_mask(uint64_t tile)
{
    return 0x80U >> (tile % 8);
}

#endif
