#include "formats/zarr/codecs.h"

#include "base/arith.h"
#include "codecs/zarr/zarr.h"

#define NUMCODECS "numcodecs."

static enum pz_status fail_unknown(const char *name, struct pz_error *err)
{
    return pz_fail(err, PZ_UNSUPPORTED, "the codec \"%s\" is not supported", name);
}

static enum pz_status take_sum_type(const json_t *json, uint32_t *out, struct pz_error *err)
{
    struct pz_zarr_type type = {0};
    /* It may be anything that NumPy takes for a type. */
    enum pz_status status = pz_dtype_parse(pz_zarr_text(json), &type.dtype)
                                ? PZ_OK
                                : pz_zarr_numpy_type(json, &type, err);
    enum pz_kind kind = type.dtype.kind;

    /* Any other type stays 0, which the codec refuses. */
    if (kind == PZ_UINT || kind == PZ_INT || kind == PZ_FLOAT)
        *out = type.dtype.size | (kind == PZ_INT ? PZ_SUM_SIGNED : 0) |
               (kind == PZ_FLOAT ? PZ_SUM_FLOAT : 0) | (type.swap_count ? PZ_SUM_BIG_ENDIAN : 0);
    pz_zarr_type_clear(&type);
    return status;
}

static enum pz_status configure(const struct pz_zarr_array *array, struct pz_zarr_step *step,
                                const json_t *settings, struct pz_error *err)
{
    const json_t *dtype = json_object_get(settings, "dtype");
    const json_t *stored = json_object_get(settings, "astype");
    const json_t *width = json_object_get(settings, "elementsize");

    if (step->id == PZ_FILTER_RUNNING_SUM) {
        PZ_TRY(take_sum_type(dtype, &step->values[0], err));
        PZ_TRY(take_sum_type(json_is_string(stored) ? stored : dtype, &step->values[1], err));
    } else if (step->id == PZ_FILTER_SHUFFLE) {
        /* The default is 4 in numcodecs, but Zarr 3 puts the size of an element in its place. */
        json_int_t bytes = json_is_integer(width)            ? json_integer_value(width)
                           : array->layout.kind == PZ_ZARR_3 ? array->array.dtype.size
                                                             : 4;
        step->values[0] = bytes > 1 ? (uint32_t)pz_min((uint64_t)bytes, UINT32_MAX) : 1;
    } else if (pz_zarr_text_is(json_object_get(settings, "location"), "start")) {
        return pz_fail(err, PZ_UNSUPPORTED, "a checksum before the data is not supported");
    }
    return PZ_OK;
}

/* `name` is numcodecs' own, and `written` is how the metadata spells it. */
static enum pz_status add_step(struct pz_zarr_array *array, const char *name, const char *written,
                               const json_t *settings, struct pz_error *err)
{
    static const struct {
        const char *name;
        uint32_t id;
    } codecs[] = {
        {"blosc", PZ_FILTER_BLOSC},
        {"bz2", PZ_FILTER_BZIP2},
        {"crc32c", PZ_FILTER_CRC32C},
        {"delta", PZ_FILTER_RUNNING_SUM},
        {"fletcher32", PZ_FILTER_FLETCHER32},
        {"gzip", PZ_FILTER_GZIP_FILE},
        {"lz4", PZ_FILTER_LZ4_SIZED},
        {"shuffle", PZ_FILTER_SHUFFLE},
        {"zlib", PZ_FILTER_GZIP},
        {"zstd", PZ_FILTER_ZSTD},
    };
    struct pz_zarr_layout *layout = &array->layout;
    size_t i = 0;

    while (i < PZ_COUNT(codecs) && strcmp(name, codecs[i].name) != 0)
        i++;
    if (i == PZ_COUNT(codecs))
        return fail_unknown(written, err);
    if (layout->step_count == PZ_PIPELINE_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it has more than %d codecs", PZ_PIPELINE_MAX);

    struct pz_zarr_step *step = &layout->steps[layout->step_count++];
    step->id = codecs[i].id;
    if (configure(array, step, settings, err) != PZ_OK)
        return pz_fail_in(err, "%s", written);
    struct pz_filter filter = pz_zarr_filter(step);
    return pz_pipeline_check(&(struct pz_pipeline){.filters = &filter, .filter_count = 1}, err);
}

static enum pz_status add_by_id(struct pz_zarr_array *array, const json_t *codec,
                                struct pz_error *err)
{
    const char *name = pz_zarr_text(json_object_get(codec, "id"));

    return add_step(array, name, name, codec, err);
}

enum pz_status pz_zarr_2_codecs(const json_t *metadata, struct pz_zarr_array *array,
                                struct pz_error *err)
{
    const json_t *filters = json_object_get(metadata, "filters");
    const json_t *compressor = json_object_get(metadata, "compressor");

    if (filters && !json_is_null(filters) && !json_is_array(filters))
        return pz_fail(err, PZ_DAMAGED, "the filters are not a list");
    for (size_t i = 0; i < json_array_size(filters); i++)
        PZ_TRY(add_by_id(array, json_array_get(filters, i), err));
    return compressor && !json_is_null(compressor) ? add_by_id(array, compressor, err) : PZ_OK;
}

enum pz_status pz_n5_codecs(const json_t *metadata, struct pz_zarr_array *array,
                            struct pz_error *err)
{
    const json_t *settings = json_object_get(metadata, "compression");
    const char *type = pz_zarr_text(settings ? json_object_get(settings, "type")
                                             : json_object_get(metadata, "compressionType"));
    const char *name = ""; /* N5's lz4 is not that of numcodecs */

    if (strcmp(type, "raw") == 0)
        return PZ_OK;
    if (strcmp(type, "gzip") == 0)
        name = json_is_true(json_object_get(settings, "useZlib")) ? "zlib" : "gzip";
    else if (strcmp(type, "bzip2") == 0)
        name = "bz2";
    else if (strcmp(type, "zstd") == 0 || strcmp(type, "blosc") == 0)
        name = type;
    return add_step(array, name, type, NULL, err);
}

static enum pz_status transpose(const json_t *codec, unsigned rank, uint8_t *order,
                                struct pz_error *err)
{
    const json_t *json = pz_zarr_setting(codec, "order");
    bool is_reversed =
        pz_zarr_text_is(json, "F"); /* "C" and "F" are from before Zarr 3 was final */
    uint64_t axes[PZ_RANK_MAX] = {0}, seen = 0;
    uint8_t before[PZ_RANK_MAX];
    unsigned count = rank;

    if (is_reversed || pz_zarr_text_is(json, "C"))
        for (unsigned axis = 0; axis < rank; axis++)
            axes[axis] = is_reversed ? rank - 1 - axis : axis;
    else if (!pz_zarr_take_counts(json, axes, &count))
        count = UINT32_MAX;
    memcpy(before, order, sizeof before);
    for (unsigned axis = 0; count == rank && axis < rank && axes[axis] < rank; axis++) {
        order[axis] = before[axes[axis]];
        seen |= (uint64_t)1 << axes[axis];
    }
    return count == rank && seen + 1 == (uint64_t)1 << rank
               ? PZ_OK
               : pz_fail(err, PZ_DAMAGED, "transpose: the order does not name each axis once");
}

/* The early name of "bytes" was "endian". */
static bool is_bytes(const json_t *codec)
{
    return strcmp(pz_zarr_name(codec), "bytes") == 0 || strcmp(pz_zarr_name(codec), "endian") == 0;
}

static enum pz_status take_byte_order(const json_t *codec, bool *is_big, struct pz_error *err)
{
    const json_t *endian = pz_zarr_setting(codec, "endian");

    *is_big = pz_zarr_text_is(endian, "big");
    return *is_big || !endian || json_is_null(endian) || pz_zarr_text_is(endian, "little")
               ? PZ_OK
               : pz_fail(err, PZ_DAMAGED, "bytes: the order is neither \"little\" nor \"big\"");
}

/* Whether a stored chunk has its axes in the reverse of `order`, which is NULL for C order. */
static bool is_reverse_of(const struct pz_zarr_array *array, const uint8_t *order)
{
    const struct pz_zarr_layout *layout = &array->layout;
    unsigned back = array->array.rank, matched = 0;

    /* An axis of length 1 has no bearing on the order of the elements. */
    for (unsigned place = 0; place < array->array.rank; place++) {
        unsigned axis = order ? order[place] : place;
        if (layout->chunk[axis] == 1)
            continue;
        while (layout->chunk[layout->order[--back]] == 1)
            continue;
        if (layout->order[back] != axis)
            return false;
        matched++;
    }
    return matched > 1;
}

/*
 * numcodecs' delta takes elements as they lie in the writer's memory, which Zarr 3 does not record.
 * A reversed chunk is left in its old order if it happens to be contiguous, and not otherwise. A
 * big-endian type is read as such whether or not the array in memory has it.
 */
static enum pz_status check_deltas(const struct pz_zarr_array *array, struct pz_error *err)
{
    const struct pz_zarr_layout *layout = &array->layout;
    bool is_reversed = is_reverse_of(array, NULL), is_big = false;

    for (unsigned level = 0; level < layout->sharding_count; level++)
        is_reversed |= is_reverse_of(array, layout->shardings[level].order);
    for (unsigned i = 0; i < layout->step_count; i++)
        is_big |= (layout->steps[i].values[0] | layout->steps[i].values[1]) & PZ_SUM_BIG_ENDIAN;
    if (!is_reversed && !is_big)
        return PZ_OK;
    return pz_fail(err, PZ_UNSUPPORTED, "the codec \"" NUMCODECS "delta\" is ambiguous %s",
                   is_big ? "with a big-endian type"
                          : "after a \"transpose\" that reverses the axes");
}

static enum pz_status serialize(const json_t *codec, struct pz_zarr_array *array,
                                struct pz_error *err)
{
    struct pz_zarr_layout *layout = &array->layout;
    bool is_big;

    PZ_TRY(take_byte_order(codec, &is_big, err));
    if (layout->step_count > 0)
        PZ_TRY(check_deltas(array, err));
    /* After a delta, the byte order is that of the differences. */
    if (is_big && layout->step_count > 0)
        layout->steps[layout->step_count - 1].values[1] |= PZ_SUM_BIG_ENDIAN;
    if (!is_big || layout->step_count > 0)
        array->type.swap_count = 0;
    return PZ_OK;
}

static enum pz_status take_index_codecs(const json_t *codecs, struct pz_zarr_sharding *sharding,
                                        struct pz_error *err)
{
    if (json_array_size(codecs) == 0)
        return pz_fail(err, PZ_DAMAGED, "a shard's index has no codecs");
    for (size_t i = 0; i < json_array_size(codecs); i++) {
        const json_t *codec = json_array_get(codecs, i);
        if (i == 0 && is_bytes(codec))
            PZ_TRY(take_byte_order(codec, &sharding->index_is_big_endian, err));
        else if (i == 1 && strcmp(pz_zarr_name(codec), "crc32c") == 0)
            sharding->index_has_checksum = true;
        else
            return pz_fail(err, PZ_UNSUPPORTED,
                           "the codec \"%s\" is not supported on a shard's index",
                           pz_zarr_name(codec));
    }
    return PZ_OK;
}

static enum pz_status shard(const json_t *codec, struct pz_zarr_array *array, struct pz_error *err)
{
    const json_t *location = pz_zarr_setting(codec, "index_location");
    struct pz_zarr_layout *layout = &array->layout;
    uint64_t inner[PZ_RANK_MAX];
    unsigned rank;

    if (layout->sharding_count == PZ_ZARR_SHARDINGS_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "shards are nested more than %d deep",
                       PZ_ZARR_SHARDINGS_MAX);
    if (!pz_zarr_take_counts(pz_zarr_setting(codec, "chunk_shape"), inner, &rank) ||
        rank != array->array.rank)
        return pz_fail(err, PZ_DAMAGED, "the inner chunks do not have a length for each axis");

    struct pz_zarr_sharding *sharding = &layout->shardings[layout->sharding_count++];
    sharding->count = 1;
    for (unsigned place = 0; place < rank; place++) {
        unsigned axis = sharding->order[place] = layout->order[place];
        if (inner[place] == 0 || layout->chunk[axis] % inner[place])
            return pz_fail(err, PZ_DAMAGED, "the inner chunks do not divide their shard evenly");
        sharding->count *= layout->chunk[axis] / inner[place];
        sharding->inner[axis] = layout->chunk[axis] = inner[place];
    }
    sharding->index_at_start = pz_zarr_text_is(location, "start");
    if (location && !sharding->index_at_start && !pz_zarr_text_is(location, "end"))
        return pz_fail(err, PZ_UNSUPPORTED, "the index location \"%s\" is not supported",
                       pz_zarr_text(location));
    PZ_TRY(take_index_codecs(pz_zarr_setting(codec, "index_codecs"), sharding, err));
    return pz_zarr_3_codecs(pz_zarr_setting(codec, "codecs"), array, err);
}

/* Codecs of arrays come first, then one that makes bytes of them, then codecs of bytes. */
enum pz_status pz_zarr_3_codecs(const json_t *codecs, struct pz_zarr_array *array,
                                struct pz_error *err)
{
    enum { ARRAY, BYTES, SHARD } stage = ARRAY;
    struct pz_zarr_layout *layout = &array->layout;
    unsigned depth = layout->sharding_count;

    for (size_t i = 0; i < json_array_size(codecs); i++) {
        const json_t *codec = json_array_get(codecs, i);
        const char *name = pz_zarr_name(codec);
        const char *id =
            name + (strncmp(name, NUMCODECS, strlen(NUMCODECS)) ? 0 : strlen(NUMCODECS));
        /* A delta runs through the elements in their order, so nothing may rearrange them later. */
        bool may_rearrange = stage == ARRAY && layout->step_count == 0, is_placed;

        if (strcmp(name, "transpose") == 0) {
            if ((is_placed = may_rearrange))
                PZ_TRY(transpose(codec, array->array.rank, layout->order, err));
        } else if (strcmp(name, "sharding_indexed") == 0) {
            if ((is_placed = may_rearrange))
                PZ_TRY(shard(codec, array, err));
            stage = SHARD;
        } else if (is_bytes(codec)) {
            if ((is_placed = stage == ARRAY))
                PZ_TRY(serialize(codec, array, err));
            stage = BYTES;
        } else {
            unsigned before = layout->step_count;
            enum pz_status status =
                add_step(array, id, name, json_object_get(codec, "configuration"), err);
            if (status == PZ_UNSUPPORTED && layout->step_count == before &&
                pz_zarr_may_ignore(codec))
                continue;
            PZ_TRY(status);
            bool follows_innermost = stage == SHARD && layout->sharding_count == depth + 1;
            layout->shard_step_count += follows_innermost;
            is_placed =
                strcmp(id, "delta") == 0 ? stage == ARRAY : stage == BYTES || follows_innermost;
        }
        if (!is_placed)
            return pz_fail(err, PZ_UNSUPPORTED, "the codec \"%s\" is not supported %s \"%s\"", name,
                           i ? "after" : "before",
                           i ? pz_zarr_name(json_array_get(codecs, i - 1)) : "bytes");
    }
    return stage == ARRAY ? pz_fail(err, PZ_DAMAGED, "no codec turns the array into bytes") : PZ_OK;
}

void pz_zarr_plan_pipelines(const struct pz_zarr_array *array, struct pz_zarr_pipelines *out)
{
    const struct pz_zarr_layout *layout = &array->layout;
    unsigned chunk_steps = layout->step_count - layout->shard_step_count;
    struct pz_array chunk = array->array;

    memcpy(chunk.shape, layout->chunk, sizeof layout->chunk);
    for (unsigned i = 0; i < layout->step_count; i++)
        out->filters[i] = pz_zarr_filter(&layout->steps[i]);
    out->chunk = (struct pz_pipeline){out->filters, chunk_steps, pz_array_bytes(&chunk),
                                      pz_zarr_swap_width(&array->type)};
    out->shard = (struct pz_pipeline){out->filters + chunk_steps, layout->shard_step_count, 0, 0};
    if (layout->shard_step_count > 0)
        out->shard.chunk_bytes = pz_mul_capped(layout->shardings[layout->sharding_count - 1].count,
                                               pz_pipeline_stored_bound(&out->chunk) +
                                                   PZ_ZARR_ENTRY_BYTES + sizeof(uint32_t));
}
