#include "pack/pzc_writer.h"

#include <stdlib.h>

#include "codecs/delta.h"
#include "codecs/lc/stream.h"
#include "codecs/mans/encode.h"
#include "formats/pzc/container.h"
#include "pack/pieces.h"

enum {
    RANK_MAX = 3,
    SAMPLE = sizeof(uint16_t),
    PIECE_BLOCKS = 64, /* 1 MiB, which is still in the core's cache when it is encoded */
    PIECE_BYTES = PIECE_BLOCKS * PZ_LC_BLOCK_BYTES,
};

struct writer {
    const struct pz_pack_job *job;
    uint64_t bytes;
    /* For delta: the last slice's worth of input, each byte at its offset modulo `slice`. */
    uint8_t *history, *fresh;
    size_t slice;
    uint16_t bias;
    struct pz_lc_header lc;
    uint64_t payload_at, end; /* in the file */
};

static size_t piece_length(const struct writer *writer, uint64_t index)
{
    return pz_min(writer->bytes - index * PIECE_BYTES, PIECE_BYTES);
}

/* How much of [at, end) lies in the same slice as `at`. */
static size_t rest_of_slice(const struct writer *writer, uint64_t at, uint64_t end)
{
    return pz_min(end - at, writer->slice - at % writer->slice);
}

/* Turns `fresh`, which holds bytes [start, start + length) of the array, into differences. */
static void subtract_slices(struct writer *writer, uint64_t start, size_t length, uint8_t *out)
{
    size_t slice = writer->slice, head = pz_min(length, slice);
    for (size_t i = 0, run; i < head; i += run) {
        run = rest_of_slice(writer, start + i, start + head);
        if (start + i < slice)
            memcpy(out + i, writer->fresh + i, run);
        else
            pz_delta_subtract(out + i, writer->fresh + i, writer->history + (start + i) % slice,
                              run / SAMPLE, writer->bias);
    }
    pz_delta_subtract(out + head, writer->fresh + head, writer->fresh, (length - head) / SAMPLE,
                      writer->bias);
    for (size_t i = length - head, run; i < length; i += run) {
        run = rest_of_slice(writer, start + i, start + length);
        memcpy(writer->history + (start + i) % slice, writer->fresh + i, run);
    }
}

static enum pz_status read_piece(void *arg, uint64_t index, uint8_t *out, struct pz_error *err)
{
    struct writer *writer = arg;
    size_t length = piece_length(writer, index);
    uint8_t *raw = writer->fresh ? writer->fresh : out;
    PZ_TRY(pz_pack_read(writer->job->input, raw, length, index * PIECE_BYTES, err));
    if (writer->fresh)
        subtract_slices(writer, index * PIECE_BYTES, length, out);
    return PZ_OK;
}

struct lc_piece {
    uint8_t samples[PIECE_BYTES], blocks[PIECE_BYTES];
    uint8_t table[PIECE_BLOCKS * PZ_LC_ENTRY_BYTES];
    size_t stored;
};

static enum pz_status encode_lc(void *arg, uint64_t index, uint8_t *memory, struct pz_error *err)
{
    const struct writer *writer = arg;
    struct lc_piece *piece = (struct lc_piece *)memory;
    (void)err;
    piece->stored = pz_lc_encode_run(&writer->lc, piece->samples, piece_length(writer, index),
                                     piece->table, piece->blocks);
    return PZ_OK;
}

static enum pz_status store_lc(void *arg, uint64_t index, uint8_t *memory, struct pz_error *err)
{
    struct writer *writer = arg;
    const struct pz_pack_job *job = writer->job;
    struct lc_piece *piece = (struct lc_piece *)memory;
    size_t length = piece_length(writer, index);
    uint64_t table_at = writer->payload_at + pz_lc_table_offset(PZ_KIND_LC);
    PZ_TRY(pz_pack_write(&job->output, piece->table,
                         pz_div_up(length, PZ_LC_BLOCK_BYTES) * PZ_LC_ENTRY_BYTES,
                         table_at + index * sizeof piece->table, err));
    PZ_TRY(pz_pack_write(&job->output, piece->blocks, piece->stored, writer->end, err));
    writer->end += piece->stored;
    job->progress(job->progress_arg, length);
    return PZ_OK;
}

static enum pz_status write_lc(struct writer *writer, struct pz_error *err)
{
    uint8_t header[PZ_LC_HEADER_MAX];
    writer->lc = (struct pz_lc_header){.kind = PZ_KIND_LC, .bytes = writer->bytes};
    pz_lc_write_header(&writer->lc, header);
    PZ_TRY(pz_pack_write(&writer->job->output, header, pz_lc_table_offset(PZ_KIND_LC),
                         writer->payload_at, err));
    writer->end = writer->payload_at + pz_lc_blocks_offset(&writer->lc);
    struct pz_pieces pieces = {.arg = writer,
                               .count = pz_div_up(writer->bytes, PIECE_BYTES),
                               .memory_each = sizeof(struct lc_piece),
                               .read = read_piece,
                               .encode = encode_lc,
                               .write = store_lc};
    return pz_pieces_run(&pieces, writer->job->sched, err);
}

static enum pz_mans_mode mans_mode(const struct pz_pack_job *job)
{
    return job->codec == PZ_PACK_MANS_R ? PZ_MANS_R : PZ_MANS_P;
}

static enum pz_status suggest_hdf5(enum pz_status status, struct pz_error *err)
{
    if (status != PZ_TOO_LARGE)
        return status;
    struct pz_error cause = *err;
    return pz_fail(err, status, "%s; write an .h5 file, which is compressed in chunks", cause.text);
}

static enum pz_status plan_mans(const struct pz_array *array, struct pz_mans_geometry *out,
                                struct pz_error *err)
{
    return suggest_hdf5(pz_mans_plan(array->dtype.size, array->rank, array->shape, out, err), err);
}

static enum pz_status write_mans(struct writer *writer, struct pz_error *err)
{
    const struct pz_pack_job *job = writer->job;
    struct pz_mans_geometry geometry;
    PZ_TRY(plan_mans(&job->array, &geometry, err));
    size_t capacity = pz_mans_encode_bound(&geometry, mans_mode(job)), length = 0;
    uint8_t *samples = malloc(writer->bytes), *stream = malloc(capacity);
    enum pz_status status = samples && stream ? PZ_OK : pz_fail_memory(err);
    /* The encoder reports nothing on its way, so reading counts as half of the work. */
    for (uint64_t i = 0; status == PZ_OK && i * PIECE_BYTES < writer->bytes; i++) {
        status = read_piece(writer, i, samples + i * PIECE_BYTES, err);
        job->progress(job->progress_arg, piece_length(writer, i) / 2);
    }
    if (status == PZ_OK)
        status = suggest_hdf5(pz_mans_encode(&geometry, mans_mode(job), samples, stream, capacity,
                                             &length, pz_sched_parallel(job->sched), err),
                              err);
    free(samples);
    if (status == PZ_OK) {
        job->progress(job->progress_arg, writer->bytes / 2);
        status = pz_pack_write(&job->output, stream, length, writer->payload_at, err);
    }
    free(stream);
    return status;
}

enum pz_status pz_pzc_writer_check(const struct pz_pack_job *job, struct pz_error *err)
{
    if (job->codec != PZ_PACK_LC && job->codec != PZ_PACK_MANS_P && job->codec != PZ_PACK_MANS_R)
        return pz_fail(err, PZ_USAGE, "a .pzc holds only lc, mans-p or mans-r; write an .h5 file");
    if (job->array.rank > RANK_MAX)
        return pz_fail(err, PZ_USAGE, "a .pzc has at most %d dimensions; write an .h5 file",
                       RANK_MAX);
    if (job->delta && job->array.dtype.size != SAMPLE)
        return pz_fail(err, PZ_USAGE, "--delta takes only uint16");
    struct pz_mans_geometry geometry;
    return job->codec == PZ_PACK_LC ? PZ_OK : plan_mans(&job->array, &geometry, err);
}

static struct pz_pzc_meta meta_of(const struct pz_pack_job *job)
{
    /* Each codec gets the encoding that PhotonZip would give it. */
    struct pz_pzc_meta meta = {.codec = PZ_PZC_LC, .delta = PZ_PZC_DELTA_INT16};
    if (job->codec != PZ_PACK_LC)
        meta = (struct pz_pzc_meta){.codec = PZ_PZC_MANS,
                                    .param_count = 3,
                                    .params = {mans_mode(job), PZ_MANS_THREADS, PZ_MANS_THREADS},
                                    .delta = PZ_PZC_DELTA_OFFSET};
    meta.array = job->array;
    if (!job->delta)
        meta.delta = PZ_PZC_DELTA_NONE;
    return meta;
}

enum pz_status pz_pzc_write(const struct pz_pack_job *job, struct pz_error *err)
{
    struct pz_pzc_meta meta = meta_of(job);
    uint8_t *header = NULL;
    size_t header_bytes = 0;
    PZ_TRY(pz_pzc_make_header(&meta, &header, &header_bytes, err));
    enum pz_status status = pz_pack_write(&job->output, header, header_bytes, 0, err);
    free(header);
    PZ_TRY(status);

    uint64_t bytes = pz_array_bytes(&job->array);
    struct writer writer = {.job = job,
                            .bytes = bytes,
                            .slice = bytes / job->array.shape[0],
                            .bias = pz_pzc_delta_bias(meta.delta),
                            .payload_at = header_bytes};
    if (job->delta) {
        writer.fresh = malloc(PIECE_BYTES + writer.slice);
        if (!writer.fresh)
            return pz_fail_memory(err);
        writer.history = writer.fresh + PIECE_BYTES;
    }
    status = job->codec == PZ_PACK_LC ? write_lc(&writer, err) : write_mans(&writer, err);
    free(writer.fresh);
    return status;
}
