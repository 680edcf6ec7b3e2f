/* Filter 32015: a Zstandard frame. */
#include <pthread.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "codecs/filters/filters.h"

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t context_key;
static bool has_key;

static void free_context(void *context)
{
    ZSTD_freeDCtx(context);
}

static void create_key(void)
{
    has_key = pthread_key_create(&context_key, free_context) == 0;
}

/* Lives as long as its thread. It never grows, because whole frames need no window buffer. */
static ZSTD_DCtx *thread_context(void)
{
    if (pthread_once(&key_once, create_key) != 0 || !has_key)
        return NULL;

    ZSTD_DCtx *context = pthread_getspecific(context_key);
    if (context)
        return context;
    context = ZSTD_createDCtx();
    if (pthread_setspecific(context_key, context) != 0) {
        ZSTD_freeDCtx(context);
        return NULL;
    }
    return context;
}

static enum pz_status finish(struct pz_coding *coding, size_t result, struct pz_error *err)
{
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error:
        coding->out_bytes = result;
        return PZ_OK;
    case ZSTD_error_dstSize_tooSmall:
        return pz_fail_capacity(coding, err);
    case ZSTD_error_memory_allocation:
        return pz_fail_memory(err);
    default:
        return pz_fail(err, PZ_DAMAGED, "a Zstandard frame is damaged: %s",
                       ZSTD_getErrorName(result));
    }
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    ZSTD_DCtx *context = thread_context();

    if (!context)
        return pz_fail_memory(err);
    size_t result = ZSTD_decompressDCtx(context, coding->out, coding->out_capacity, coding->in,
                                        coding->in_bytes);
    if (ZSTD_isError(result)) {
        /* Padding may follow the frame, as when scaleoffset has filled it out to a whole chunk. */
        size_t frame = ZSTD_findFrameCompressedSize(coding->in, coding->in_bytes);
        if (!ZSTD_isError(frame) && frame < coding->in_bytes &&
            pz_load_le32(coding->in + frame) != ZSTD_MAGICNUMBER)
            result =
                ZSTD_decompressDCtx(context, coding->out, coding->out_capacity, coding->in, frame);
    }
    return finish(coding, result, err);
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    unsigned long long bytes = ZSTD_getFrameContentSize(in, in_bytes);

    (void)filter;
    return bytes == ZSTD_CONTENTSIZE_UNKNOWN || bytes == ZSTD_CONTENTSIZE_ERROR ? 0 : bytes;
}

static enum pz_status encode(struct pz_coding *coding, struct pz_error *err)
{
    int level = (int32_t)pz_filter_value(coding->filter, 0, ZSTD_CLEVEL_DEFAULT);
    size_t result =
        ZSTD_compress(coding->out, coding->out_capacity, coding->in, coding->in_bytes, level);

    return finish(coding, result, err);
}

static size_t encode_bound(const struct pz_filter *filter, size_t in_bytes)
{
    (void)filter;
    return ZSTD_compressBound(in_bytes);
}

const struct pz_codec pz_codec_zstd = {
    .id = PZ_FILTER_ZSTD,
    .name = "zstd",
    .decode = decode,
    .declared_bytes = declared_bytes,
    .encode = encode,
    .encode_bound = encode_bound,
};
