/*
 * NAME.tif: a page that holds the first frame's directory, then all frames back to back, then the
 * directories of the other frames. ImageJ reads only the first directory, whose description gives
 * the count; other programs follow the chain.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "fs/axes.h"
#include "fs/views/format.h"
#include "fs/views/stacking.h"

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
    TAG_X_RESOLUTION = 282,
    TAG_Y_RESOLUTION = 283,
    TAG_RESOLUTION_UNIT = 296,
    TAG_EXTRA_SAMPLES = 338,
    TAG_SAMPLE_FORMAT = 339,
};

enum field_type {
    TYPE_ASCII = 2,
    TYPE_SHORT = 3,
    TYPE_LONG = 4,
    TYPE_RATIONAL = 5,
    TYPE_LONG8 = 16
};
enum { SAMPLE_UNSIGNED = 1, SAMPLE_SIGNED = 2, SAMPLE_FLOAT = 3 };
enum { BLACK_IS_ZERO = 1, RGB = 2, LINEAR_RAW = 34892 };
enum { UNCOMPRESSED = 1, NO_UNIT = 1 };

enum {
    FIELDS_MAX = 15,
    DIRECTORY_MAX = 16 + 20 * FIELDS_MAX,
    /* In the first page: eight bytes for each field whose value does not fit in the directory. */
    VALUES_OFFSET = 384,
    DESCRIPTION_OFFSET = 512,
};

/* ImageJ reads int8 as unsigned, and ITK reads float16 as uint16, so those two are widened. */
static const struct pz_view_type types[] = {
    {{PZ_UINT, 1}, .code = SAMPLE_UNSIGNED}, {{PZ_UINT, 2}, .code = SAMPLE_UNSIGNED},
    {{PZ_INT, 2}, .code = SAMPLE_SIGNED},    {{PZ_FLOAT, 4}, .code = SAMPLE_FLOAT},
    {{PZ_UINT, 4}, .code = SAMPLE_UNSIGNED}, {{PZ_INT, 4}, .code = SAMPLE_SIGNED},
    {{PZ_UINT, 8}, .code = SAMPLE_UNSIGNED}, {{PZ_INT, 8}, .code = SAMPLE_SIGNED},
    {{PZ_FLOAT, 8}, .code = SAMPLE_FLOAT},   {.name = NULL},
};

enum layout {
    CLASSIC,
    IMAGEJ,   /* one directory stands for all frames, as ImageJ writes a large stack */
    BIG,      /* offsets have 64 bits */
    STANDARD, /* the same, and nothing is done to keep any reader out */
};

struct field {
    enum tag tag;
    enum field_type type;
    uint64_t count;
    uint64_t value; /* all `count` of them, packed */
};

struct stack {
    struct pz_generated directories; /* of all frames but the first */
    enum layout layout;
    uint64_t frames, frame_bytes;
    size_t field_count;
    struct field fields[FIELDS_MAX];
};

static bool is_big(const struct stack *stack)
{
    return stack->layout >= BIG;
}

/* Of any directory but the first, which has the description besides. */
static size_t directory_bytes(const struct stack *stack)
{
    size_t fields = stack->field_count - 1;

    return is_big(stack) ? 8 + 20 * fields + 8 : 2 + 12 * fields + 4;
}

static uint64_t tail_offset(const struct stack *stack)
{
    return PZ_VIEW_ALIGNMENT + stack->frames * stack->frame_bytes;
}

/* Directories must start at even offsets. */
static uint64_t directory_offset(const struct stack *stack, uint64_t frame)
{
    return pz_round_up(tail_offset(stack), 2) + (frame - 1) * directory_bytes(stack);
}

static uint8_t *put(uint8_t *at, uint64_t value, size_t bytes)
{
    return mempcpy(at, &value, bytes);
}

static void write_directory(const struct stack *stack, uint64_t frame, uint8_t *at)
{
    size_t word = is_big(stack) ? 8 : 4;
    bool is_last = stack->layout == IMAGEJ || frame + 1 == stack->frames;

    at = put(at, stack->field_count - (frame > 0), is_big(stack) ? 8 : 2);
    for (size_t i = 0; i < stack->field_count; i++) {
        struct field field = stack->fields[i];

        if (field.tag == TAG_DESCRIPTION && frame > 0)
            continue;
        if (field.tag == TAG_STRIP_OFFSETS)
            field.value += frame * stack->frame_bytes;
        if (!is_big(stack) &&
            (field.type == TYPE_RATIONAL || (field.type == TYPE_SHORT && field.count > 2)))
            field.value = VALUES_OFFSET + 8 * i;
        at = put(at, field.tag, 2);
        at = put(at, field.type, 2);
        at = put(at, field.count, word);
        at = put(at, field.value, word);
    }
    put(at, is_last ? 0 : directory_offset(stack, frame + 1), word);
}

static enum pz_status read_directories(const struct pz_generated *generated,
                                       const struct pz_values *values, uint64_t offset,
                                       size_t length, uint8_t *out, struct pz_error *err)
{
    const struct stack *stack = PZ_CONTAINER(generated, struct stack, directories);
    size_t each = directory_bytes(stack), padding = tail_offset(stack) % 2;

    (void)values, (void)err;
    for (; length > 0 && offset < padding; offset++, length--)
        *out++ = 0;
    for (offset -= padding; length > 0;) {
        uint8_t directory[DIRECTORY_MAX];
        size_t skip = offset % each;
        size_t take = pz_min(length, each - skip);

        write_directory(stack, 1 + offset / each, directory);
        out = mempcpy(out, directory + skip, take);
        offset += take;
        length -= take;
    }
    return PZ_OK;
}

/*
 * Pixels for each unit, as a packed fraction; 0 if the spacing is unknown or does not fit. It is
 * the last convergent of the continued fraction whose terms fit an int, which some readers use.
 */
static uint64_t resolution(const struct pz_axis *axis)
{
    double top[2] = {0, 1}, bottom[2] = {1, 0};

    if (axis->spacing <= 1.0 / INT32_MAX || axis->spacing >= INT32_MAX)
        return 0;
    for (double rest = 1 / axis->spacing;;) {
        double whole = floor(rest);
        double next_top = whole * top[1] + top[0], next_bottom = whole * bottom[1] + bottom[0];
        if (next_top > INT32_MAX || next_bottom > INT32_MAX)
            return (uint64_t)top[1] | (uint64_t)bottom[1] << 32;
        top[0] = top[1], top[1] = next_top;
        bottom[0] = bottom[1], bottom[1] = next_bottom;
        rest = rest > whole ? 1 / (rest - whole) : 0x1p32;
    }
}

static void list_fields(const struct pz_view_input *input, size_t description_bytes,
                        struct stack *stack)
{
    const struct pz_meaning *meaning = input->meaning;
    struct pz_dtype dtype = input->type->dtype;
    enum field_type offset_type = is_big(stack) ? TYPE_LONG8 : TYPE_LONG;
    uint64_t height = pz_stacking_extent(meaning, 'y'), samples = pz_stacking_extent(meaning, 's');
    uint64_t for_each_sample = samples == 1 ? 1 : 0x000100010001;
    uint64_t across = resolution(pz_stacking_axis(meaning, 'x'));
    uint64_t down = resolution(pz_stacking_axis(meaning, 'y')), one = 1 | (uint64_t)1 << 32;
    bool calibrated = across || down;
    /*
     * A reader that does not know ImageJ's layout would take its first frame for the whole stack.
     * Two fields that ImageJ and tifffile pass over make the others refuse it: libtiff stops at
     * more extra samples than samples, and Pillow and fabio at the photometric interpretation.
     */
    bool exclusive = stack->layout == IMAGEJ;
    uint64_t photometric = exclusive ? LINEAR_RAW : samples == 1 ? BLACK_IS_ZERO : RGB;
    /* ITK 5.2 makes noise of 32-bit integers, and Pillow ignores their sign. Both need this field.
     */
    bool has_photometric =
        dtype.kind == PZ_FLOAT || dtype.size != 4 || exclusive || stack->layout == STANDARD;
    const struct field fields[FIELDS_MAX] = {
        {TAG_WIDTH, TYPE_LONG, 1, pz_stacking_extent(meaning, 'x')},
        {TAG_HEIGHT, TYPE_LONG, 1, height},
        {TAG_BITS_PER_SAMPLE, TYPE_SHORT, samples, for_each_sample * dtype.size * 8},
        {TAG_COMPRESSION, TYPE_SHORT, 1, UNCOMPRESSED},
        {TAG_PHOTOMETRIC, TYPE_SHORT, has_photometric, photometric},
        {TAG_DESCRIPTION, TYPE_ASCII, description_bytes, DESCRIPTION_OFFSET},
        {TAG_STRIP_OFFSETS, offset_type, 1, PZ_VIEW_ALIGNMENT},
        {TAG_SAMPLES_PER_PIXEL, TYPE_SHORT, 1, samples},
        {TAG_ROWS_PER_STRIP, TYPE_LONG, 1, height},
        {TAG_STRIP_BYTE_COUNTS, offset_type, 1, stack->frame_bytes},
        {TAG_X_RESOLUTION, TYPE_RATIONAL, calibrated, across ? across : one},
        {TAG_Y_RESOLUTION, TYPE_RATIONAL, calibrated, down ? down : one},
        {TAG_RESOLUTION_UNIT, TYPE_SHORT, calibrated, NO_UNIT}, /* the description has it */
        {TAG_EXTRA_SAMPLES, TYPE_SHORT, exclusive ? samples + 1 : 0, 0},
        {TAG_SAMPLE_FORMAT, TYPE_SHORT, samples == 1, (uint64_t)input->type->code},
    };

    stack->field_count = 0;
    for (size_t i = 0; i < FIELDS_MAX; i++)
        if (fields[i].count > 0)
            stack->fields[stack->field_count++] = fields[i];
}

/* ImageJ refuses the other types, or ignores their sign. It counts a frame's bytes in an int. */
static bool imagej_reads(struct pz_dtype dtype, uint64_t frame_bytes)
{
    return frame_bytes <= INT32_MAX && dtype.size <= (dtype.kind == PZ_UINT ? 2 : 4);
}

/*
 * Classic offsets end at 4 GiB, and ImageJ does not open BigTIFF. So past that size a stack that
 * ImageJ can show has ImageJ's layout. So has one with more frames than ITK counts, in 16 bits.
 */
static enum layout choose_layout(const struct stack *classic, struct pz_dtype dtype)
{
    bool large = directory_offset(classic, classic->frames) > UINT32_MAX;

    if (imagej_reads(dtype, classic->frame_bytes) && (large || classic->frames > UINT16_MAX))
        return IMAGEJ;
    return large ? BIG : CLASSIC;
}

static void describe_hyperstack(const struct pz_meaning *meaning, FILE *text)
{
    enum { COMPOSITE_CHANNELS_MAX = 7 }; /* ImageJ has no more colours */
    uint64_t channels = pz_stacking_extent(meaning, 'c'), times = pz_stacking_extent(meaning, 't');
    const struct pz_axis *time = pz_stacking_axis(meaning, 't');
    double seconds = pz_axis_spacing_in(time, "s");
    char word[PZ_HEAD_WORD_MAX];

    fprintf(text, "slices=%" PRIu64 "\n", pz_stacking_extent(meaning, 'z'));
    if (channels > 1)
        fprintf(text, "channels=%" PRIu64 "\nmode=%s\n", channels,
                channels <= COMPOSITE_CHANNELS_MAX ? "composite" : "grayscale");
    if (times > 1)
        fprintf(text, "frames=%" PRIu64 "\n", times);
    if (channels > 1 || times > 1)
        fputs("hyperstack=true\n", text);
    if (seconds > 0)
        fprintf(text, "finterval=%.15g\n", seconds);
    else if (time->spacing > 0 && *time->unit && pz_axis_spacing_in(time, "m") == 0)
        fprintf(text, "finterval=%.15g\ntunit=%s\n", time->spacing, pz_head_word(time->unit, word));
}

/* The units of y and z need saying only where they differ from that of x. */
static void describe_units(const struct pz_meaning *meaning, FILE *text)
{
    const struct pz_axis *depth = pz_stacking_axis(meaning, 'z');
    char words[3][PZ_HEAD_WORD_MAX];
    bool any = false, has_depth = depth->spacing > 0;

    for (int i = 0; i < 3; i++) {
        const struct pz_axis *axis = pz_stacking_axis(meaning, "xyz"[i]);
        bool known = i < 2 ? resolution(axis) != 0 : has_depth;
        pz_head_word(known && *axis->unit ? axis->unit : "pixel", words[i]);
        any |= known;
    }
    if (!any)
        return;
    fprintf(text, "unit=%s\n", words[0]);
    if (strcmp(words[1], words[0]) != 0)
        fprintf(text, "yunit=%s\n", words[1]);
    if (has_depth && strcmp(words[2], words[0]) != 0)
        fprintf(text, "zunit=%s\n", words[2]);
    if (has_depth)
        fprintf(text, "spacing=%.15g\n", depth->spacing);
}

/* Writes the first page's zeros and its description, whose length with the final zero it gives. */
static enum pz_status describe(const struct pz_meaning *meaning, uint64_t frames, bool alone,
                               struct pz_wrapping *out, size_t *length, struct pz_error *err)
{
    out->head = calloc(1, PZ_VIEW_ALIGNMENT);
    out->head_bytes = PZ_VIEW_ALIGNMENT;
    FILE *text = out->head ? fmemopen(out->head + DESCRIPTION_OFFSET,
                                      PZ_VIEW_ALIGNMENT - DESCRIPTION_OFFSET, "w")
                           : NULL;
    if (!text)
        return pz_fail_memory(err);
    fprintf(text, "ImageJ=1.53t\nimages=%" PRIu64 "\n", frames);
    if (alone)
        fputs("slices=1\n", text);
    else
        describe_hyperstack(meaning, text);
    describe_units(meaning, text);
    *length = (size_t)ftell(text) + 1;
    return pz_head_close(text, err);
}

static enum pz_status check_counts(uint64_t frames, uint64_t height, uint64_t width,
                                   struct pz_error *err)
{
    if (pz_max(width, height) > UINT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "TIFF cannot hold a frame with a side of 2^32 or more");
    if (frames > INT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "TIFF readers cannot count 2^31 frames or more");
    return PZ_OK;
}

/* `alone` asks for one frame as a file of its own. */
static enum pz_status wrap(const struct pz_view_input *input, enum layout layout, bool alone,
                           struct pz_wrapping *out, struct pz_error *err)
{
    static const uint8_t classic[] = {'I', 'I', 42, 0, 8, 0, 0, 0};
    static const uint8_t big[] = {'I', 'I', 43, 0, 8, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0};
    const struct pz_meaning *meaning = input->meaning;
    uint64_t height = pz_stacking_extent(meaning, 'y'), width = pz_stacking_extent(meaning, 'x');
    struct stack stack = {.directories.read = read_directories, .layout = layout};
    size_t description_bytes = 0;

    stack.frame_bytes = height * width * pz_stacking_extent(meaning, 's') * input->type->dtype.size;
    stack.frames = pz_array_bytes(&meaning->array) / stack.frame_bytes;
    PZ_TRY(check_counts(stack.frames, height, width, err));
    stack.frames = alone ? 1 : stack.frames;
    PZ_TRY(describe(meaning, stack.frames, alone, out, &description_bytes, err));
    list_fields(input, description_bytes, &stack);
    if (layout == CLASSIC) {
        stack.layout = choose_layout(&stack, input->type->dtype);
        list_fields(input, description_bytes, &stack);
    }

    uint8_t *head = (uint8_t *)out->head;
    write_directory(&stack, 0,
                    is_big(&stack) ? mempcpy(head, big, sizeof big)
                                   : mempcpy(head, classic, sizeof classic));
    for (size_t i = 0; i < stack.field_count; i++)
        put(head + VALUES_OFFSET + 8 * i, stack.fields[i].value, 8);
    out->value_bytes = stack.frames * stack.frame_bytes;
    if (stack.frames == 1 || stack.layout == IMAGEJ)
        return PZ_OK;

    struct stack *kept = malloc(sizeof *kept);
    if (!kept)
        return pz_fail_memory(err);
    *kept = stack;
    kept->directories.bytes = directory_offset(kept, kept->frames) - tail_offset(kept);
    pz_ref_init(&kept->directories.ref, pz_generated_free);
    out->tail = &kept->directories;
    return PZ_OK;
}

static enum pz_status wrap_tiff(const struct pz_view_input *input, struct pz_wrapping *out,
                                struct pz_error *err)
{
    return wrap(input, CLASSIC, false, out, err);
}

static enum pz_status wrap_bigtiff(const struct pz_view_input *input, struct pz_wrapping *out,
                                   struct pz_error *err)
{
    return wrap(input, STANDARD, false, out, err);
}

static enum pz_status wrap_frame(const struct pz_view_input *input, struct pz_wrapping *out,
                                 struct pz_error *err)
{
    return wrap(input, CLASSIC, true, out, err);
}

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    const uint64_t *frame = array->shape + array->rank - 2;

    return check_counts(pz_array_frame_count(array), frame[0], frame[1], err);
}

#define TIFF_FORMAT(wrapper)                                                                       \
    {                                                                                              \
        .name = "TIFF", .types = types, .rank_min = 2, .rank_max = PZ_RANK_MAX, .widens = true,    \
        .order = "tzcyxs", .suits = suits, .wrap = (wrapper)                                       \
    }

const struct pz_view_format pz_view_tiff = TIFF_FORMAT(wrap_tiff);
const struct pz_view_format pz_view_bigtiff = TIFF_FORMAT(wrap_bigtiff);
const struct pz_view_format pz_view_tiff_frame = TIFF_FORMAT(wrap_frame);
