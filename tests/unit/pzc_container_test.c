/* The header and the metadata of `.pzc` files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>

#include "base/arith.h"
#include "formats/pzc/container.h"
#include "tests/support/buffers.h"

/* Single quotes stand for double ones. Of a repeated key, the last counts. */
#define WITH(keys) "{'codec':'lc','dtype':'uint16','shape':[3,5]," keys "}"
#define DELTA(keys) WITH("'preprocess':{'type':'delta'," keys "}")

static struct pz_error err;
static struct pz_pzc_meta meta;

static enum pz_status parse(const char *text)
{
    size_t length = strlen(text);
    uint8_t *copy = guarded_copy(text, length);

    for (size_t i = 0; i < length; i++)
        copy[i] = copy[i] == '\'' ? '"' : copy[i];
    enum pz_status status = pz_pzc_parse_metadata(copy, length, &meta, &err);
    guarded_free(copy);
    return status;
}

static void headers_are_written_as_upstream_does(void **state)
{
    static const char *const paths[] = {
        "tests/data/lc/example.pzc",       "tests/data/lc/uint32.pzc",
        "tests/data/lc/delta-int16.pzc",   "tests/data/lc/delta-1d.pzc",
        "tests/data/lc/delta-clipped.pzc", "tests/data/pfpl/threshold.pzc",
        "tests/data/mans/example.r.pzc",
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(paths); i++) {
        size_t file_bytes, text_bytes, length;
        uint8_t *file = guarded_file(paths[i], &file_bytes), *header;

        assert_int_equal(pz_pzc_parse_prefix(file, file_bytes, &text_bytes, &err), PZ_OK);
        assert_int_equal(pz_pzc_parse_metadata(file + 12, text_bytes, &meta, &err), PZ_OK);
        assert_int_equal(pz_pzc_make_header(&meta, &header, &length, &err), PZ_OK);
        assert_int_equal(length, 12 + text_bytes);
        assert_memory_equal(header, file, length);
        free(header);
        guarded_free(file);
    }
}

static void any_valid_json_is_read(void **state)
{
    static const char *const plain[] = {
        WITH("'preprocess':null"),
        WITH("'preprocess':{}"),
        WITH("'preprocess':{'type':'none'}"),
        WITH("'backend':7,'codec_params':[0,4294967295]"),
        WITH("'backend':'a name that is far too long to be kept whole'"),
        " {\n'shape' : [ 3, 5 ], 'x':{'y':[1.5]}, 'dtype':'uint16', 'cod\\u0065c':'l\\u0063'}\n",
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(plain); i++) {
        assert_int_equal(parse(plain[i]), PZ_OK);
        assert_true(meta.codec == PZ_PZC_LC && meta.delta == PZ_PZC_DELTA_NONE);
        assert_int_equal(pz_array_bytes(&meta.array), 30);
    }
    assert_int_equal(parse(DELTA("'stored_dtype':'uint16'")), PZ_OK);
    assert_true(meta.delta == PZ_PZC_DELTA_INT16 && !meta.clipped);
    assert_int_equal(parse(DELTA("'stored_dtype':'int16','encoding':'offset','lossless':false")),
                     PZ_OK);
    assert_true(meta.delta == PZ_PZC_DELTA_OFFSET && meta.clipped);
}

static void bad_metadata_is_refused(void **state)
{
    static const struct {
        const char *text;
        enum pz_status status;
        const char *words;
    } cases[] = {
        {"", PZ_DAMAGED, "not JSON"},
        {WITH("'a':1") "{}", PZ_DAMAGED, "not JSON"},
        {"[]", PZ_DAMAGED, "object"},
        {"{'codec':'lc','dtype':'uint16'}", PZ_DAMAGED, "shape"},
        {WITH("'codec':'sz'"), PZ_UNSUPPORTED, "sz"},
        {WITH("'codec':'pfpl'"), PZ_UNSUPPORTED, "uint16"},
        {WITH("'dtype':'float32'"), PZ_UNSUPPORTED, "float32"},
        {WITH("'shape':[]"), PZ_DAMAGED, "empty"},
        {WITH("'shape':15"), PZ_DAMAGED, "not a list"},
        {WITH("'shape':[3,-5]"), PZ_DAMAGED, "entry 1"},
        {WITH("'shape':[1.5]"), PZ_DAMAGED, "entry 0"},
        {WITH("'shape':[4294967296,4294967296]"), PZ_TOO_LARGE, ""},
        {WITH("'shape':[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"),
         PZ_TOO_LARGE, "32"},
        {WITH("'codec_params':[4294967296]"), PZ_DAMAGED, "codec_params"},
        {WITH("'preprocess':'delta'"), PZ_DAMAGED, "preprocess"},
        {WITH("'preprocess':{'axis':0}"), PZ_DAMAGED, "type"},
        {WITH("'preprocess':{'type':'log'}"), PZ_UNSUPPORTED, "log"},
        {DELTA("'axis':1"), PZ_UNSUPPORTED, "axis 1"},
        {DELTA("'encoding':'xor'"), PZ_UNSUPPORTED, "xor"},
        {DELTA("'input_dtype':'uint8'"), PZ_UNSUPPORTED, "uint16"},
        {WITH("'dtype':'uint32','preprocess':{'type':'delta'}"), PZ_UNSUPPORTED, "uint16"},
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++)
        if (parse(cases[i].text) != cases[i].status || !strstr(err.text, cases[i].words))
            fail_msg("%s: %s", cases[i].text, err.text);

    char *deep = calloc(1, PZ_PZC_METADATA_MAX);
    assert_non_null(deep);
    memset(deep, '[', PZ_PZC_METADATA_MAX - 1);
    assert_int_equal(parse(deep), PZ_DAMAGED);
    free(deep);
}

static void bad_prefixes_are_refused(void **state)
{
    uint8_t prefix[PZ_PZC_PREFIX_BYTES] = "PZC1\x64";
    size_t length;

    (void)state;
    for (uint64_t size = 0; size < 112; size++)
        assert_int_equal(pz_pzc_parse_prefix(prefix, size, &length, &err), PZ_DAMAGED);
    assert_int_equal(pz_pzc_parse_prefix(prefix, 112, &length, &err), PZ_OK);
    assert_int_equal(length, 100);
    prefix[7] = 1;
    assert_int_equal(pz_pzc_parse_prefix(prefix, PZ_GIB, &length, &err), PZ_TOO_LARGE);
    prefix[3] = '2';
    assert_int_equal(pz_pzc_parse_prefix(prefix, PZ_GIB, &length, &err), PZ_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_are_written_as_upstream_does),
        cmocka_unit_test(any_valid_json_is_read),
        cmocka_unit_test(bad_metadata_is_refused),
        cmocka_unit_test(bad_prefixes_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
