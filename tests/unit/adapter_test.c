/* The built-in codecs as libhdf5 calls them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arith.h"
#include "formats/hdf5/filter_adapter.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"

enum { BYTES = 300000 };

static hid_t file;
static uint8_t plain[BYTES], result[BYTES];

static int open_file(void **state)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    (void)state;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5Pset_fapl_core(access, 1 << 20, false);
    H5Pset_cache(access, 0, 0, 0, 0);
    file = H5Fcreate("in memory", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    /* It shrinks so much that a filter which declares no size must grow its buffer twice. */
    for (size_t at = 0; at < BYTES; at++)
        plain[at] = (uint8_t)(at % 100);
    return file < 0 || H5PLset_loading_state(0) < 0;
}

static int close_file(void **state)
{
    (void)state;
    return H5Fclose(file) < 0;
}

static hid_t create(const struct pz_filter *filter)
{
    struct pz_error err;
    hsize_t length = BYTES;
    hid_t space = H5Screate_simple(1, &length, NULL), settings = H5Pcreate(H5P_DATASET_CREATE);

    /* libhdf5 creates a dataset with a filter that is absent, but not with one that only reads. */
    H5Zunregister((H5Z_filter_t)filter->id);
    H5Pset_chunk(settings, 1, &length);
    H5Pset_filter(settings, (H5Z_filter_t)filter->id, H5Z_FLAG_OPTIONAL, filter->value_count,
                  filter->values);
    hid_t dataset = H5Dcreate_anon(file, H5T_NATIVE_UINT8, space, settings, H5P_DEFAULT);
    assert_true(dataset >= 0);
    assert_int_equal(pz_hdf5_register_codecs(&err), PZ_OK);
    H5Pclose(settings);
    H5Sclose(space);
    return dataset;
}

static herr_t read_back(hid_t dataset)
{
    memset(result, 0, BYTES);
    return H5Dread(dataset, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, result);
}

static herr_t match_innermost(unsigned depth, const H5E_error2_t *entry, void *name)
{
    if (depth == 0)
        assert_memory_equal(entry->desc, name, strlen(name));
    return 0;
}

static void libhdf5_reads_through_each_and_hears_why_not(void **state)
{
    const struct pz_filter filters[] = {
        FILTER(PZ_FILTER_BZIP2, 1),
        FILTER(PZ_FILTER_LZF, 4, 261, 1000), /* a hint that is too low */
        FILTER(PZ_FILTER_LZ4, 0),
        FILTER(PZ_FILTER_ZSTD, 1),
        FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, 1, 0, 2),
        FILTER(PZ_FILTER_BLOSC, 0, 2, 1, 0, 5, 1, 0),
    };
    const hsize_t origin = 0;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(filters); i++) {
        struct written chunk = filter_write(&filters[i], plain, BYTES);
        hid_t dataset = create(&filters[i]);

        assert_true(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &origin, chunk.length, chunk.bytes) >=
                    0);
        assert_true(read_back(dataset) >= 0);
        assert_memory_equal(result, plain, BYTES);

        assert_true(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &origin, 14, chunk.bytes) >= 0);
        assert_true(read_back(dataset) < 0);
        H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, match_innermost,
                 (void *)pz_filter_name(filters[i].id));
        H5Dclose(dataset);
        guarded_free(chunk.bytes);
    }
}

static void libhdf5_writes_through_an_encoder(void **state)
{
    hid_t dataset = create(&(struct pz_filter){.id = PZ_FILTER_ZSTD});

    (void)state;
    assert_true(H5Dwrite(dataset, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, plain) >= 0);
    assert_in_range(H5Dget_storage_size(dataset), 1, 1000);
    assert_true(read_back(dataset) >= 0);
    assert_memory_equal(result, plain, BYTES);
    H5Dclose(dataset);
}

static void every_codec_has_a_class(void **state)
{
    (void)state;
    for (size_t i = 0; pz_codec_at(i); i++)
        assert_int_equal(pz_hdf5_filter_class(pz_codec_at(i)->id)->id, pz_codec_at(i)->id);
    assert_null(pz_hdf5_filter_class(32024));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libhdf5_reads_through_each_and_hears_why_not),
        cmocka_unit_test(libhdf5_writes_through_an_encoder),
        cmocka_unit_test(every_codec_has_a_class),
    };
    return cmocka_run_group_tests(tests, open_file, close_file);
}
