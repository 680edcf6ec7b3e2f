/* What the LC and PFPL targets share: every instruction set must agree with plain C. */
#ifndef PZ_TESTS_FUZZ_LC_STREAM_H
#define PZ_TESTS_FUZZ_LC_STREAM_H

#include <stdlib.h>

#include "codecs/lc/block.h"
#include "tests/support/buffers.h"

/* Decodes one block, and encodes the result again, with each set of kernels. */
static void compare_kernels(struct pz_lc_coder coder, const uint8_t *in, size_t stored,
                            size_t bytes)
{
    static uint8_t decoded[PZ_ISA_COUNT][PZ_LC_BLOCK_BYTES], again[PZ_ISA_COUNT][PZ_LC_BLOCK_BYTES];
    size_t lengths[PZ_ISA_COUNT] = {0};
    struct pz_error err;

    for (enum pz_isa isa = PZ_ISA_C; isa < PZ_ISA_COUNT; isa++) {
        if (!pz_cpu_has(isa))
            continue;
        coder.kernels = pz_lc_kernels_for(isa);
        if (pz_lc_decode_block(&coder, in, stored, decoded[isa], bytes, &err) == PZ_OK)
            lengths[isa] = pz_lc_encode_block(&coder, decoded[isa], bytes, again[isa]);
        CHECK(lengths[isa] == lengths[PZ_ISA_C] &&
                  memcmp(decoded[isa], decoded[PZ_ISA_C], lengths[isa] ? bytes : 0) == 0 &&
                  memcmp(again[isa], again[PZ_ISA_C], lengths[isa]) == 0,
              "%s differs", pz_isa_name(isa));
    }
}

static void fuzz_stream(enum pz_lc_kind kind, const uint8_t *data, size_t size)
{
    const struct pz_codec *codec = kind == PZ_KIND_LC ? &pz_codec_lc : &pz_codec_pfpl;
    struct pz_filter filter = {.id = codec->id};
    size_t capacity = pz_min(codec->declared_bytes(&filter, data, size), PZ_MIB);
    uint8_t *in = calloc(1, size + PZ_SLACK);
    struct pz_coding coding = {.filter = &filter,
                               .in = in,
                               .in_bytes = size,
                               .out = malloc(capacity),
                               .out_capacity = capacity};
    struct pz_lc_header header;
    struct pz_error err;

    CHECK(in && coding.out, "out of memory");
    memcpy(in, data, size);
    if (codec->decode(&coding, &err) == PZ_OK)
        CHECK(coding.out_bytes == capacity, "%zu bytes, not %zu", coding.out_bytes, capacity);
    if (pz_lc_parse_stream(kind, in, size, &header, &err) == PZ_OK && header.bytes > 0)
        compare_kernels(pz_lc_coder_new(&header), in + pz_lc_blocks_offset(&header),
                        pz_load_le16(in + pz_lc_table_offset(kind)), pz_lc_block_bytes(&header, 0));
    free(coding.out);
    free(in);
}

#endif
