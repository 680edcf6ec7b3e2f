/* Decodes any flat range of a MANS stream. Chunks in memory and pieces of files both come here. */
#ifndef PZ_CODECS_MANS_DECODE_H
#define PZ_CODECS_MANS_DECODE_H

#include "codecs/mans/payload.h"

/* Elements `first` onwards, which lie within the array. A mapped stream must have its layout. */
enum pz_status pz_mans_decode_range(struct pz_mans_stream *stream, uint64_t first, size_t count,
                                    uint8_t *out, const struct pz_parallel *parallel,
                                    struct pz_error *err);

#endif
