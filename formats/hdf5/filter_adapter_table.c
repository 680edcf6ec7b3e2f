/* A filter class for each row of the codec table. Apart, so that a plugin links only its codec. */
#include "formats/hdf5/filter_adapter.h"

#include "base/arith.h"

/* libhdf5 gives a filter no pointer of its own, so each row needs a function of its own. */
#define ROWS(X)                                                                                    \
    X(0)                                                                                           \
    X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17)

static size_t run_row(size_t row, unsigned flags, size_t value_count, const unsigned values[],
                      size_t bytes, size_t *capacity, void **buffer)
{
    struct pz_error err;
    size_t result = pz_hdf5_run_codec(pz_codec_at(row), flags, value_count, values, bytes, capacity,
                                      buffer, &err);

    if (result == 0)
        H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_CANTFILTER,
                 "%s", err.text);
    return result;
}

#define DEFINE_CALLBACK(row)                                                                       \
    static size_t run_row_##row(unsigned flags, size_t value_count, const unsigned values[],       \
                                size_t bytes, size_t *capacity, void **buffer)                     \
    {                                                                                              \
        return run_row(row, flags, value_count, values, bytes, capacity, buffer);                  \
    }
#define LIST_CALLBACK(row) run_row_##row,

ROWS(DEFINE_CALLBACK)

const H5Z_class2_t *pz_hdf5_filter_class(uint32_t id)
{
    static const H5Z_func_t callbacks[] = {ROWS(LIST_CALLBACK)};
    static H5Z_class2_t classes[PZ_COUNT(callbacks)];

    for (size_t row = 0; row < PZ_COUNT(classes) && pz_codec_at(row); row++) {
        const struct pz_codec *codec = pz_codec_at(row);

        if (codec->id != id)
            continue;
        classes[row] = (H5Z_class2_t){
            .version = H5Z_CLASS_T_VERS,
            .id = (H5Z_filter_t)id,
            .encoder_present = codec->encode != NULL,
            .decoder_present = true,
            .name = codec->name,
            .filter = callbacks[row],
        };
        return &classes[row];
    }
    return NULL;
}

enum pz_status pz_hdf5_register_codecs(struct pz_error *err)
{
    for (size_t row = 0; pz_codec_at(row); row++) {
        const struct pz_codec *codec = pz_codec_at(row);

        if (codec->id >= H5Z_FILTER_RESERVED && H5Zregister(pz_hdf5_filter_class(codec->id)) < 0)
            return pz_fail(err, PZ_IO, "libhdf5 refuses the %s filter", codec->name);
    }
    return PZ_OK;
}
