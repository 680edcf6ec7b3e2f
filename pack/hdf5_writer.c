#include "pack/hdf5_writer.h"

#include <inttypes.h>
#include <math.h>

#include "codecs/mans/encode.h"
#include "codecs/mans/mans.h"
#include "formats/hdf5/filter_adapter.h"
#include "pack/hdf5_driver.h"
#include "pack/input_boxes.h"
#include "pack/pieces.h"
#include "volume/stored.h"

/* Smaller chunks compress worse and swell the index; larger ones make a small read slow. */
enum { FRAME_BYTES_MIN = 1 << 18, FRAME_BYTES_MAX = 32 << 20, CHUNK_BYTES = 2 << 20 };
/* The plugins count in signed 32 bits, and a chunk may grow a little. */
enum { CHUNK_BYTES_MAX = INT32_MAX - (16 << 20) };
enum { ZSTD_LEVEL = 3, GZIP_LEVEL = 4 }; /* the defaults of zstd and of h5py */

struct filter {
    const char *name; /* as the filter's own plugin stores it */
    uint32_t id;
    size_t value_count;
    uint32_t values[PZ_MANS_VALUE_COUNT]; /* no other filter has more */
};

struct writer {
    const struct pz_pack_job *job;
    struct pz_input_boxes boxes;
    struct pz_filter filter;
    const struct pz_codec *codec;
    size_t stored_bound; /* of a chunk */
    struct pz_hdf5_output target;
    hid_t dataset;
};

void pz_hdf5_default_chunks(const struct pz_array *array, uint64_t chunk[PZ_RANK_MAX])
{
    uint64_t frame = array->rank > 2 ? pz_array_frame_bytes(array) : 0;
    bool by_frame = frame >= FRAME_BYTES_MIN && frame <= FRAME_BYTES_MAX;
    pz_stored_flat_chunks(array, by_frame ? frame : CHUNK_BYTES, chunk);
}

static enum pz_status mans_filter(const struct pz_pack_job *job, struct filter *out,
                                  struct pz_error *err)
{
    struct pz_mans_geometry shape;
    if (pz_mans_plan(job->array.dtype.size, job->array.rank, job->chunk, &shape, err) != PZ_OK)
        return pz_fail_in(err, "choose smaller chunks");
    *out = (struct filter){"H5Z-MANS", PZ_FILTER_MANS, PZ_MANS_VALUE_COUNT, {0}};
    pz_mans_filter_values(&shape, job->codec == PZ_PACK_MANS_R ? PZ_MANS_R : PZ_MANS_P,
                          out->values);
    return PZ_OK;
}

static enum pz_status filter_of(const struct pz_pack_job *job, struct filter *out,
                                struct pz_error *err)
{
    switch (job->codec) {
    case PZ_PACK_LC:
        *out = (struct filter){"H5Z-LC", PZ_FILTER_LC, 0, {0}};
        return PZ_OK;
    case PZ_PACK_PFPL:
        *out = (struct filter){"H5Z-PFPL", PZ_FILTER_PFPL, 3, {0}};
        memcpy(out->values + 1, (float[]){job->error_bound, INFINITY}, 2 * sizeof(float));
        return PZ_OK;
    case PZ_PACK_ZSTD:
        *out = (struct filter){
            "Zstandard compression: http://www.zstd.net", PZ_FILTER_ZSTD, 1, {ZSTD_LEVEL}};
        return PZ_OK;
    case PZ_PACK_GZIP:
        *out = (struct filter){"deflate", PZ_FILTER_GZIP, 1, {GZIP_LEVEL}};
        return PZ_OK;
    default:
        return mans_filter(job, out, err);
    }
}

enum pz_status pz_hdf5_writer_check(const struct pz_pack_job *job, struct pz_error *err)
{
    uint64_t bytes = job->array.dtype.size;
    for (unsigned axis = 0; axis < job->array.rank; axis++) {
        if (job->chunk[axis] > job->array.shape[axis])
            return pz_fail(err, PZ_USAGE,
                           "a chunk cannot be longer than the array: axis %u has %" PRIu64
                           " in --chunks and %" PRIu64 " in --shape",
                           axis, job->chunk[axis], job->array.shape[axis]);
        bytes *= job->chunk[axis];
    }
    if (bytes > CHUNK_BYTES_MAX)
        return pz_fail(err, PZ_USAGE, "choose smaller chunks: the most is %d bytes",
                       CHUNK_BYTES_MAX);
    const char *slash = strrchr(job->dataset, '/'), *name = slash ? slash + 1 : job->dataset;
    if (!*name || strcmp(name, ".") == 0)
        return pz_fail(err, PZ_USAGE, "\"%s\" cannot name a dataset", job->dataset);
    struct filter filter;
    return filter_of(job, &filter, err);
}

/* One box's memory: each chunk's stored length, the box, room for one chunk, the streams. */
struct piece {
    struct pz_input_box box;
    size_t *lengths;
    uint8_t *samples, *spare, *streams;
};

static size_t piece_memory(const struct writer *writer)
{
    const struct pz_input_boxes *boxes = &writer->boxes;
    return boxes->chunks * (sizeof(size_t) + writer->stored_bound) + boxes->bytes +
           boxes->chunk_bytes;
}

static struct piece piece_at(const struct writer *writer, uint64_t index, uint8_t *memory)
{
    const struct pz_input_boxes *boxes = &writer->boxes;
    struct piece piece = {.lengths = (size_t *)memory};
    piece.samples = memory + boxes->chunks * sizeof(size_t);
    piece.spare = piece.samples + boxes->bytes;
    piece.streams = piece.spare + boxes->chunk_bytes;
    pz_input_box_at(boxes, index, &piece.box);
    return piece;
}

static enum pz_status read_box(void *arg, uint64_t index, uint8_t *memory, struct pz_error *err)
{
    const struct writer *writer = arg;
    struct piece piece = piece_at(writer, index, memory);
    return pz_input_box_read(&writer->boxes, &piece.box, piece.samples, err);
}

static enum pz_status encode_box(void *arg, uint64_t index, uint8_t *memory, struct pz_error *err)
{
    const struct writer *writer = arg;
    struct piece piece = piece_at(writer, index, memory);
    for (size_t i = 0; i < piece.box.chunks; i++) {
        struct pz_coding coding = {
            .filter = &writer->filter,
            .in = pz_input_box_chunk(&writer->boxes, &piece.box, i, piece.samples, piece.spare),
            .in_bytes = writer->boxes.chunk_bytes,
            .out = piece.streams,
            .out_capacity = writer->stored_bound,
        };
        PZ_TRY(writer->codec->encode(&coding, err));
        piece.lengths[i] = coding.out_bytes;
        piece.streams += coding.out_bytes;
    }
    return PZ_OK;
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *err)
{
    if (depth == 0)
        pz_error_set(err, PZ_IO, 0, "%s", entry->desc);
    return 0;
}

/* Call it straight after libhdf5. `result` is negative for a failure. */
static enum pz_status check(const struct writer *writer, int64_t result, struct pz_error *err)
{
    if (writer->target.error.status != PZ_OK) {
        *err = writer->target.error;
        return pz_error_status(err);
    }
    if (result >= 0)
        return PZ_OK;
    pz_error_set(err, PZ_IO, 0, "libhdf5 failed");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, err);
    return pz_fail_in(err, "cannot write %s", writer->job->output.name);
}

static void to_hsizes(const uint64_t *values, unsigned rank, hsize_t *out)
{
    for (unsigned axis = 0; axis < rank; axis++)
        out[axis] = values[axis];
}

static enum pz_status store_box(void *arg, uint64_t index, uint8_t *memory, struct pz_error *err)
{
    const struct writer *writer = arg;
    struct piece piece = piece_at(writer, index, memory);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* each thread has a setting of its own */
    for (size_t i = 0; i < piece.box.chunks; piece.streams += piece.lengths[i++]) {
        uint64_t corner[PZ_RANK_MAX];
        hsize_t offset[PZ_RANK_MAX];
        pz_input_box_chunk_corner(&writer->boxes, &piece.box, i, corner);
        to_hsizes(corner, writer->job->array.rank, offset);
        PZ_TRY(check(writer,
                     H5Dwrite_chunk(writer->dataset, H5P_DEFAULT, 0, offset, piece.lengths[i],
                                    piece.streams),
                     err));
    }
    writer->job->progress(writer->job->progress_arg, piece.box.bytes);
    return PZ_OK;
}

/* Each type is the one that h5py writes. */
static hid_t new_float_type(size_t size)
{
    hid_t type = H5Tcopy(size == 8 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE);
    if (size == 2 && (H5Tset_fields(type, 15, 10, 5, 0, 10) < 0 || H5Tset_size(type, 2) < 0 ||
                      H5Tset_ebias(type, 15) < 0))
        return H5I_INVALID_HID;
    return type;
}

static hid_t new_type(struct pz_dtype dtype)
{
    if (dtype.kind == PZ_FLOAT)
        return new_float_type(dtype.size);
    if (dtype.kind == PZ_BOOL) {
        hid_t type = H5Tenum_create(H5T_STD_I8LE);
        bool made = H5Tenum_insert(type, "FALSE", &(int8_t){0}) >= 0 &&
                    H5Tenum_insert(type, "TRUE", &(int8_t){1}) >= 0;
        return made ? type : H5I_INVALID_HID;
    }
    if (dtype.kind == PZ_COMPLEX) {
        hid_t type = H5Tcreate(H5T_COMPOUND, dtype.size);
        hid_t part = dtype.size == 16 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE;
        bool made =
            H5Tinsert(type, "r", 0, part) >= 0 && H5Tinsert(type, "i", dtype.size / 2, part) >= 0;
        return made ? type : H5I_INVALID_HID;
    }
    const hid_t integers[][2] = {{H5T_STD_U8LE, H5T_STD_I8LE},
                                 {H5T_STD_U16LE, H5T_STD_I16LE},
                                 {H5T_STD_U32LE, H5T_STD_I32LE},
                                 {H5T_STD_U64LE, H5T_STD_I64LE}};
    return H5Tcopy(integers[__builtin_ctz(dtype.size)][dtype.kind == PZ_INT]);
}

/* The filter is optional, as h5py has it. Without times, equal input gives an equal file. */
static bool set_layout(hid_t dcpl, const struct pz_pack_job *job, const struct filter *filter)
{
    hsize_t chunk[PZ_RANK_MAX];
    to_hsizes(job->chunk, job->array.rank, chunk);
    H5Z_class2_t class = *pz_hdf5_filter_class(filter->id);
    class.name = filter->name;
    return (filter->id < H5Z_FILTER_RESERVED || H5Zregister(&class) >= 0) &&
           H5Pset_chunk(dcpl, (int)job->array.rank, chunk) >= 0 &&
           H5Pset_obj_track_times(dcpl, false) >= 0 &&
           H5Pset_filter(dcpl, (H5Z_filter_t)filter->id, H5Z_FLAG_OPTIONAL, filter->value_count,
                         filter->values) >= 0;
}

static enum pz_status create_dataset(struct writer *writer, hid_t file, const struct filter *filter,
                                     struct pz_error *err)
{
    const struct pz_pack_job *job = writer->job;
    hsize_t shape[PZ_RANK_MAX];
    to_hsizes(job->array.shape, job->array.rank, shape);
    hid_t type = new_type(job->array.dtype);
    hid_t space = H5Screate_simple((int)job->array.rank, shape, NULL);
    hid_t lcpl = H5Pcreate(H5P_LINK_CREATE), dcpl = H5Pcreate(H5P_DATASET_CREATE);
    writer->dataset = H5I_INVALID_HID;
    if (H5Pset_create_intermediate_group(lcpl, 1) >= 0 && set_layout(dcpl, job, filter))
        writer->dataset = H5Dcreate2(file, job->dataset, type, space, lcpl, dcpl, H5P_DEFAULT);
    enum pz_status status = check(writer, writer->dataset, err);
    H5Pclose(dcpl);
    H5Pclose(lcpl);
    H5Sclose(space);
    H5Tclose(type);
    return status;
}

enum pz_status pz_hdf5_write(const struct pz_pack_job *job, struct pz_error *err)
{
    struct filter filter;
    PZ_TRY(filter_of(job, &filter, err));
    struct writer writer = {.job = job,
                            .filter = {filter.id, filter.value_count, filter.values},
                            .codec = pz_codec_find(filter.id),
                            .target = {.output = job->output}};
    pz_input_boxes_plan(job, &writer.boxes);
    writer.stored_bound = writer.codec->encode_bound(&writer.filter, writer.boxes.chunk_bytes);

    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLset_loading_state(0);
    hid_t file = pz_hdf5_output_create(&writer.target);
    enum pz_status status = check(&writer, file, err);
    if (status == PZ_OK)
        status = create_dataset(&writer, file, &filter, err);
    struct pz_pieces pieces = {&writer,  writer.boxes.count, piece_memory(&writer),
                               read_box, encode_box,         store_box};
    if (status == PZ_OK)
        status = pz_pieces_run(&pieces, job->sched, err);
    if (status == PZ_OK)
        status = check(&writer, H5Dclose(writer.dataset), err);
    herr_t closed = H5Fclose(file);
    return status == PZ_OK ? check(&writer, closed, err) : status;
}
