/* Filter 2: byte planes. */
#include "codecs/filters/blocks.h"
#include "codecs/simd/kernels.h"

struct job {
    struct pz_blocks blocks;
    struct pz_planes planes;
    uint8_t *out;
};

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    if (pz_filter_value(filter, 0, 0) == 0)
        return pz_fail(err, PZ_DAMAGED, "the element size is missing");
    return PZ_OK;
}

static enum pz_status decode_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                 struct pz_error *err)
{
    const struct job *job = PZ_CONTAINER(blocks, const struct job, blocks);
    struct pz_planes planes = job->planes;

    (void)err;
    planes.first += run->bytes.start / planes.width;
    pz_byte_kernels()->unshuffle(job->out + run->bytes.start, &planes,
                                 (pz_range_length(run->bytes)) / planes.width);
    return PZ_OK;
}

enum pz_status pz_shuffle_decode(struct pz_coding *coding, unsigned swap_width,
                                 struct pz_error *err)
{
    enum { SHARE = 128 << 10 }; /* elements: fewer are done before another thread has woken */

    PZ_TRY(check(coding->filter, err));
    PZ_TRY(pz_coding_claim(coding, coding->in_bytes, err));

    size_t width = coding->filter->values[0], count = coding->in_bytes / width;
    size_t whole = count * width;
    struct job job = {
        .blocks = {.bytes = whole, .block_bytes = SHARE * width, .decode = decode_run},
        .planes = {coding->in, count, width, swap_width ? swap_width - 1 : 0},
        .out = coding->out,
    };

    memcpy(coding->out + whole, coding->in + whole, coding->in_bytes - whole);
    return pz_blocks_decode(&job.blocks, coding->parallel, err);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    return pz_shuffle_decode(coding, 0, err);
}

const struct pz_codec pz_codec_shuffle = {
    .id = PZ_FILTER_SHUFFLE,
    .name = "shuffle",
    .decode = decode,
    .check = check,
};
