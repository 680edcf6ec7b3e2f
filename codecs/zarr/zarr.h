/* The codecs that Zarr and N5 have and HDF5 lacks. Callers go through codecs/codec.h. */
#ifndef PZ_CODECS_ZARR_ZARR_H
#define PZ_CODECS_ZARR_ZARR_H

#include "codecs/filters/filters.h"

extern const struct pz_codec pz_codec_crc32c, pz_codec_gzip_file, pz_codec_lz4_sized,
    pz_codec_running_sum;

/*
 * PZ_FILTER_RUNNING_SUM has two values: the type of the sums, then that of the stored differences.
 * Each is a size in bytes together with these flags.
 */
enum { PZ_SUM_SIZE = 15, PZ_SUM_SIGNED = 16, PZ_SUM_FLOAT = 32, PZ_SUM_BIG_ENDIAN = 64 };

#endif
