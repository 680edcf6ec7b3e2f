/*
 * NAME.tif: a page that holds the first frame's directory, then all frames back to back, then the
 * directories of the other frames. ImageJ reads only the first directory, whose description gives
 * the count; other programs follow the chain.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "fs/views/format.h"

enum tag {
    TAG_WIDTH = 256,
    TAG_HEIGHT = 257,
    TAG_BITS_PER_SAMPLE = 258,
    TAG_COMPRESSION = 259,
    TAG_PHOTOMETRIC = 262,
    TAG_DESCRIPTION = 270,
    TAG_STRIP_OFFSETS = 273,
    TAG_SAMPLES_PER_PIXEL = 277,
    TAG_ROWS_PER_STRIP = 278,
    TAG_STRIP_BYTE_COUNTS = 279,
    TAG_EXTRA_SAMPLES = 338,
    TAG_SAMPLE_FORMAT = 339,
};

enum field_type { TYPE_ASCII = 2, TYPE_SHORT = 3, TYPE_LONG = 4, TYPE_LONG8 = 16 };
enum { SAMPLE_UNSIGNED = 1, SAMPLE_SIGNED = 2, SAMPLE_FLOAT = 3 };
enum { UNCOMPRESSED = 1, BLACK_IS_ZERO = 1, LINEAR_RAW = 34892 };

enum {
    FRAME_FIELDS = 10, /* the first directory has the description besides */
    DIRECTORY_MAX = 256,
    DESCRIPTION_OFFSET = 512,
    DESCRIPTION_MAX = 256,
};

struct layout {
    const struct pz_array *array;
    bool big;             /* BigTIFF, with offsets of 64 bits */
    bool standard;        /* for .btf, which does nothing to keep any reader out */
    bool imagej_only;     /* one directory stands for all frames */
    uint64_t directories; /* one for each frame, or one in all */
    uint64_t frame_bytes;
    uint64_t tail_offset;
    uint64_t padding; /* at the start of the tail, since directories must be aligned */
};

static size_t directory_bytes(bool big, size_t fields)
{
    return big ? 8 + 20 * fields + 8 : 2 + 12 * fields + 4;
}

static uint64_t directory_offset(const struct layout *layout, uint64_t frame)
{
    return layout->tail_offset + layout->padding +
           (frame - 1) * directory_bytes(layout->big, FRAME_FIELDS);
}

/* ImageJ refuses the other types, or ignores their sign. It counts a frame's bytes in an int. */
static bool imagej_reads(const struct pz_array *array)
{
    uint32_t size = array->dtype.size;

    if (pz_array_frame_bytes(array) > INT32_MAX)
        return false;
    if (array->dtype.kind == PZ_FLOAT)
        return size == 4;
    return array->dtype.kind == PZ_INT ? size == 2 || size == 4 : size <= 2;
}

/*
 * Classic offsets end at 4 GiB, and ImageJ does not open BigTIFF. So past that size a stack that
 * ImageJ can show has one directory, as ImageJ itself writes it, and any other is a BigTIFF.
 * ITK counts directories in 16 bits, so a stack of more frames has one directory too.
 */
static struct layout plan(const struct pz_array *array, bool big)
{
    struct layout layout = {
        .array = array,
        .big = big,
        .standard = big,
        .directories = pz_array_frame_count(array),
        .frame_bytes = pz_array_frame_bytes(array),
        .tail_offset = PZ_VIEW_ALIGNMENT + pz_array_bytes(array),
    };

    layout.padding = layout.tail_offset % 2;
    if (!big) {
        bool large = directory_offset(&layout, layout.directories) > UINT32_MAX;
        layout.imagej_only = imagej_reads(array) && (large || layout.directories > UINT16_MAX);
        layout.big = large && !layout.imagej_only;
    }
    if (layout.imagej_only)
        layout.directories = 1;
    return layout;
}

static uint8_t *put(uint8_t *at, uint64_t value, size_t bytes)
{
    memcpy(at, &value, bytes);
    return at + bytes;
}

struct field {
    enum tag tag;
    enum field_type type;
    uint64_t count, value;
};

/*
 * `description_bytes` is 0 for every frame but the first.
 *
 * A reader that does not know ImageJ's layout would take its first frame for the whole stack. Two
 * fields that ImageJ and tifffile pass over make the others refuse it: libtiff stops at more extra
 * samples than samples, and Pillow and fabio at the photometric interpretation.
 */
static void write_directory(const struct layout *layout, uint64_t frame, size_t description_bytes,
                            uint8_t *at)
{
    const struct pz_array *array = layout->array;
    enum pz_kind kind = array->dtype.kind;
    enum field_type offset_type = layout->big ? TYPE_LONG8 : TYPE_LONG;
    size_t word = layout->big ? 8 : 4;
    /* ITK 5.2 makes noise of 32-bit integers, and Pillow ignores their sign. This stops both. */
    bool no_photometric =
        kind != PZ_FLOAT && array->dtype.size == 4 && !layout->standard && !layout->imagej_only;
    const struct field fields[] = {
        {TAG_WIDTH, TYPE_LONG, 1, array->shape[array->rank - 1]},
        {TAG_HEIGHT, TYPE_LONG, 1, array->shape[array->rank - 2]},
        {TAG_BITS_PER_SAMPLE, TYPE_SHORT, 1, (uint64_t)array->dtype.size * 8},
        {TAG_COMPRESSION, TYPE_SHORT, 1, UNCOMPRESSED},
        {TAG_PHOTOMETRIC, TYPE_SHORT, !no_photometric,
         layout->imagej_only ? LINEAR_RAW : BLACK_IS_ZERO},
        {TAG_DESCRIPTION, TYPE_ASCII, description_bytes, DESCRIPTION_OFFSET},
        {TAG_STRIP_OFFSETS, offset_type, 1, PZ_VIEW_ALIGNMENT + frame * layout->frame_bytes},
        {TAG_SAMPLES_PER_PIXEL, TYPE_SHORT, 1, 1},
        {TAG_ROWS_PER_STRIP, TYPE_LONG, 1, array->shape[array->rank - 2]},
        {TAG_STRIP_BYTE_COUNTS, offset_type, 1, layout->frame_bytes},
        {TAG_EXTRA_SAMPLES, TYPE_SHORT, layout->imagej_only ? 2 : 0, 0},
        {TAG_SAMPLE_FORMAT, TYPE_SHORT, 1,
         kind == PZ_FLOAT ? SAMPLE_FLOAT : (kind == PZ_INT ? SAMPLE_SIGNED : SAMPLE_UNSIGNED)},
    };

    at = put(at, FRAME_FIELDS + (description_bytes > 0) + layout->imagej_only - no_photometric,
             layout->big ? 8 : 2);
    for (size_t i = 0; i < PZ_COUNT(fields); i++) {
        if (fields[i].count == 0)
            continue;
        at = put(at, fields[i].tag, 2);
        at = put(at, fields[i].type, 2);
        at = put(at, fields[i].count, word);
        at = put(at, fields[i].value, word);
    }
    put(at, frame + 1 < layout->directories ? directory_offset(layout, frame + 1) : 0, word);
}

/* Axes before the last three fold into time. Returns the length with the final zero. */
static size_t describe(const struct pz_array *array, char out[DESCRIPTION_MAX])
{
    uint64_t images = pz_array_frame_count(array);
    uint64_t slices = array->rank > 2 ? array->shape[array->rank - 3] : 1;
    size_t used =
        (size_t)snprintf(out, DESCRIPTION_MAX,
                         "ImageJ=1.53t\nimages=%" PRIu64 "\nslices=%" PRIu64 "\n", images, slices);

    if (images > slices)
        used += (size_t)snprintf(out + used, DESCRIPTION_MAX - used,
                                 "frames=%" PRIu64 "\nhyperstack=true\n", images / slices);
    return used + 1;
}

static void read_directories(struct layout layout, uint64_t offset, size_t length, uint8_t *out)
{
    size_t each = directory_bytes(layout.big, FRAME_FIELDS);

    for (; length > 0 && offset < layout.padding; offset++, length--)
        *out++ = 0;
    for (offset -= layout.padding; length > 0;) {
        uint8_t directory[DIRECTORY_MAX] = {0};
        size_t skip = offset % each;
        size_t take = pz_min(length, each - skip);

        write_directory(&layout, 1 + offset / each, 0, directory);
        out = mempcpy(out, directory + skip, take);
        offset += take;
        length -= take;
    }
}

static void read_tail(const struct pz_array *array, uint64_t offset, size_t length, uint8_t *out)
{
    read_directories(plan(array, false), offset, length, out);
}

static void read_big_tail(const struct pz_array *array, uint64_t offset, size_t length,
                          uint8_t *out)
{
    read_directories(plan(array, true), offset, length, out);
}

static enum pz_status wrap_layout(struct layout layout, struct pz_wrapping *out,
                                  struct pz_error *err)
{
    static const uint8_t classic[] = {'I', 'I', 42, 0, 8, 0, 0, 0};
    static const uint8_t big[] = {'I', 'I', 43, 0, 8, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0};
    char *head = calloc(1, PZ_VIEW_ALIGNMENT);

    if (!head)
        return pz_fail_memory(err);
    uint8_t *first =
        layout.big ? mempcpy(head, big, sizeof big) : mempcpy(head, classic, sizeof classic);
    write_directory(&layout, 0, describe(layout.array, head + DESCRIPTION_OFFSET), first);

    *out = (struct pz_wrapping){.head = head, .head_bytes = PZ_VIEW_ALIGNMENT, .has_volume = true};
    if (layout.directories > 1) {
        out->tail_bytes = directory_offset(&layout, layout.directories) - layout.tail_offset;
        out->read_tail = layout.standard ? read_big_tail : read_tail;
    }
    return PZ_OK;
}

static enum pz_status wrap(const struct pz_array *array, const char *raw_name,
                           struct pz_wrapping *out, struct pz_error *err)
{
    (void)raw_name;
    return wrap_layout(plan(array, false), out, err);
}

static enum pz_status wrap_big(const struct pz_array *array, const char *raw_name,
                               struct pz_wrapping *out, struct pz_error *err)
{
    (void)raw_name;
    return wrap_layout(plan(array, true), out, err);
}

/* ImageJ reads int8 as unsigned, and ITK reads float16 as uint16. */
static struct pz_dtype widen(struct pz_dtype dtype)
{
    if ((dtype.kind == PZ_INT && dtype.size == 1) || (dtype.kind == PZ_FLOAT && dtype.size == 2))
        dtype.size *= 2;
    return dtype;
}

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    PZ_TRY(pz_view_require_image("TIFF", array, err));
    if (pz_max(array->shape[array->rank - 1], array->shape[array->rank - 2]) > UINT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "TIFF cannot hold a frame with a side of 2^32 or more");
    if (pz_array_frame_count(array) > INT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "TIFF readers cannot count 2^31 frames or more");
    return PZ_OK;
}

const struct pz_view_format pz_view_tif = {"tif", suits, wrap, widen};
const struct pz_view_format pz_view_tiff = {"tiff", suits, wrap, widen};
const struct pz_view_format pz_view_bigtiff = {"btf", suits, wrap_big, widen};
const struct pz_view_format pz_view_tiff_frames = {"frames", suits, NULL, widen};
