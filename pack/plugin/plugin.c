/*
 * What every plugin shares. It is not linked to libhdf5: programs such as h5py bring a private copy
 * whose handles mean nothing to another, so each callback finds the copy that called it.
 */
#include "pack/plugin/plugin.h"

#include <H5PLextern.h>
#include <dlfcn.h>

#include "formats/hdf5/filter_adapter.h"

/* Unchanged from HDF5 1.10 to 2.x. */
/* clang-format off */
#define HOST_SYMBOLS(X) \
    X(H5Epush2) X(H5E_ERR_CLS_g) X(H5E_PLINE_g) X(H5E_CANTFILTER_g) \
    X(H5Pget_chunk) X(H5Pget_filter2) X(H5Pget_filter_by_id2) X(H5Pmodify_filter) \
    X(H5Tequal) X(H5Tget_class) X(H5Tget_sign) X(H5Tget_size) X(H5T_IEEE_F32LE_g)
/* clang-format on */
#define DECLARE_SYMBOL(name) __typeof__(name) *(name);
#define FIND_SYMBOL(name) found &= (host->name = dlsym(library, #name)) != NULL;

struct host {
    HOST_SYMBOLS(DECLARE_SYMBOL)
};

static bool find_host(const void *caller, struct host *host)
{
    Dl_info place;
    void *opened = dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *library = opened ? opened : RTLD_DEFAULT; /* libhdf5 may be part of the program */
    bool found = true;

    HOST_SYMBOLS(FIND_SYMBOL)
    if (opened)
        dlclose(opened);
    return found;
}

static void report(const struct host *host, const struct pz_error *err)
{
    host->H5Epush2(H5E_DEFAULT, __FILE__, pz_plugin.name, __LINE__, *host->H5E_ERR_CLS_g,
                   *host->H5E_PLINE_g, *host->H5E_CANTFILTER_g, "%s", err->text);
}

static enum pz_status describe(const struct host *host, hid_t settings, hid_t type,
                               struct pz_plugin_dataset *dataset, struct pz_error *err)
{
    H5Z_filter_t id = (H5Z_filter_t)pz_plugin.codec->id;
    hsize_t chunk[H5S_MAX_RANK];
    int rank = host->H5Pget_chunk(settings, H5S_MAX_RANK, chunk);
    unsigned flags;

    *dataset = (struct pz_plugin_dataset){
        .width = host->H5Tget_size(type),
        .is_unsigned =
            host->H5Tget_class(type) == H5T_INTEGER && host->H5Tget_sign(type) == H5T_SGN_NONE,
        .is_float32_le = host->H5Tequal(type, *host->H5T_IEEE_F32LE_g) > 0,
        .filter_is_first = host->H5Pget_filter2(settings, 0, NULL, NULL, NULL, 0, NULL, NULL) == id,
        .value_count = PZ_PLUGIN_MAX_VALUES,
    };
    if (rank <= 0 || host->H5Pget_filter_by_id2(settings, id, &flags, &dataset->value_count,
                                                dataset->values, 0, NULL, NULL) < 0)
        return pz_fail(err, PZ_USAGE, "only a chunked dataset can have this filter");
    if (dataset->value_count > PZ_PLUGIN_MAX_VALUES)
        return pz_fail(err, PZ_USAGE, "%zu filter values are too many", dataset->value_count);
    dataset->filter_is_optional = flags & H5Z_FLAG_OPTIONAL;
    dataset->rank = (unsigned)rank;

    uint64_t bytes = dataset->width;
    for (int axis = 0; axis < rank; axis++) {
        dataset->chunk[axis] = chunk[axis];
        bytes = pz_mul_capped(bytes, chunk[axis]);
    }
    /* Upstream counts in signed 32 bits, and a stream can be a little longer than its chunk. */
    if (bytes > 2047 * PZ_MIB)
        return pz_fail(err, PZ_TOO_LARGE, "PhotonZip cannot read chunks of more than 2047 MiB");
    return PZ_OK;
}

/* There is no can_apply callback, because libhdf5 runs an optional filter that has declined. */
static herr_t set_local(hid_t settings, hid_t type, hid_t space)
{
    struct host host;
    struct pz_plugin_dataset dataset;
    struct pz_error err;

    (void)space;
    if (!find_host(__builtin_return_address(0), &host))
        return -1;
    if (describe(&host, settings, type, &dataset, &err) != PZ_OK ||
        pz_plugin.configure(&dataset, &err) != PZ_OK) {
        pz_error_prefix(&err, "%s", pz_plugin.codec->name);
        report(&host, &err);
        return -1;
    }
    return host.H5Pmodify_filter(settings, (H5Z_filter_t)pz_plugin.codec->id,
                                 dataset.filter_is_optional ? H5Z_FLAG_OPTIONAL
                                                            : H5Z_FLAG_MANDATORY,
                                 dataset.value_count, dataset.values);
}

static size_t filter(unsigned flags, size_t value_count, const unsigned values[], size_t bytes,
                     size_t *capacity, void **buffer)
{
    struct host host;
    struct pz_error err;
    size_t result = pz_hdf5_run_codec(pz_plugin.codec, flags, value_count, values, bytes, capacity,
                                      buffer, &err);

    if (result == 0 && find_host(__builtin_return_address(0), &host))
        report(&host, &err);
    return result;
}

H5PL_type_t H5PLget_plugin_type(void)
{
    return H5PL_TYPE_FILTER;
}

const void *H5PLget_plugin_info(void)
{
    static H5Z_class2_t class = {
        .version = H5Z_CLASS_T_VERS,
        .encoder_present = true,
        .decoder_present = true,
        .set_local = set_local,
        .filter = filter,
    };

    class.id = (H5Z_filter_t)pz_plugin.codec->id;
    class.name = pz_plugin.name;
    return &class;
}
