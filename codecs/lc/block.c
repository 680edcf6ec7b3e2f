/*
 * Samples become differences, those become bit planes, and the planes lose their zero items: words
 * in LC, bytes in PFPL. A bitmap flags the items that are left. That bitmap loses its repeated
 * bytes in the same way, three times over. A coded block is, in order:
 *
 *     items, the changes of bitmaps 0, 1 and 2, bitmap 3, an odd last byte, the decoded length
 */
#include "codecs/lc/block.h"

enum {
    LENGTH_BYTES = 2,
    TOP_LEVEL = 3,
    BITMAP_MAX = PZ_LC_BLOCK_BYTES / 8,
    KERNEL_FLAG_BYTES = 8, /* the kernels take bitmaps in multiples of this */
};

struct layout {
    size_t item_bytes, group_bytes;
    size_t bitmap_bytes[TOP_LEVEL + 1]; /* those of a full block, even in a short one */
};

static const struct layout layouts[] = {
    [PZ_KIND_LC] = {2, 32, {1024, 128, 16, 2}},
    [PZ_KIND_PFPL] = {1, 128, {2048, 256, 32, 4}},
};

float pz_pfpl_step(float bound)
{
    return 2 * pz_pfpl_log(pz_float_bits(1 + bound));
}

struct pz_lc_coder pz_lc_coder_new(const struct pz_lc_header *header)
{
    struct pz_lc_coder coder = {.kernels = pz_lc_kernels_best(), .kind = header->kind};

    if (header->kind == PZ_KIND_PFPL) {
        float step = pz_pfpl_step(header->bound);

        coder.bins = (struct pz_pfpl_bins){.growth = 1 + header->bound,
                                           .step = step,
                                           .inverse_step = step > 0 ? 1 / step : INFINITY,
                                           .threshold = header->threshold};
    }
    return coder;
}

static size_t padded(size_t flag_bytes)
{
    return pz_round_up(flag_bytes, KERNEL_FLAG_BYTES);
}

/* Rebuilds bitmap 0 from the end of `in`, and shortens `*length` to what precedes the bitmaps. */
static bool take_bitmaps(const struct pz_lc_kernels *kernels, const struct layout *layout,
                         const uint8_t *in, size_t *length, uint8_t bitmap[BITMAP_MAX])
{
    uint8_t other[BITMAP_MAX / 8], changes[1 + BITMAP_MAX + PZ_SLACK];
    size_t top_bytes = layout->bitmap_bytes[TOP_LEVEL];

    if (*length < top_bytes)
        return false;
    *length -= top_bytes;
    memset(other, 0, KERNEL_FLAG_BYTES);
    memcpy(other, in + *length, top_bytes);

    for (unsigned level = TOP_LEVEL; level > 0; level--) {
        const uint8_t *flags = level % 2 ? other : bitmap;
        size_t flag_bytes = padded(layout->bitmap_bytes[level]);
        size_t count = kernels->count_flags(flags, flag_bytes);

        if (*length < count)
            return false;
        *length -= count;
        changes[0] = 0; /* the byte that repeats until the first change */
        memcpy(changes + 1, in + *length, count);
        kernels->expand_repeats(flags, flag_bytes, changes + 1, level % 2 ? bitmap : other);
    }
    return true;
}

static bool flags_any_from(const struct pz_lc_kernels *kernels, const uint8_t *bitmap,
                           size_t bitmap_bytes, size_t item)
{
    size_t start = item / 64 * 8;

    return start < bitmap_bytes &&
           (pz_load_le64(bitmap + start) >> item % 64 != 0 ||
            kernels->count_flags(bitmap + start + 8, bitmap_bytes - start - 8) != 0);
}

/* `in` ends with the top bitmap. Writes whole sets of 64 items. */
static enum pz_status restore_zeros(const struct pz_lc_coder *coder, const uint8_t *in,
                                    size_t length, size_t items, uint8_t *planes,
                                    struct pz_error *err)
{
    const struct pz_lc_kernels *kernels = coder->kernels;
    const struct layout *layout = &layouts[coder->kind];
    _Alignas(64) uint8_t bitmap[BITMAP_MAX];
    size_t flag_bytes = padded(pz_div_up(items, 8));

    if (!take_bitmaps(kernels, layout, in, &length, bitmap))
        return pz_fail(err, PZ_DAMAGED, "its bitmaps do not fit in it");
    if (flags_any_from(kernels, bitmap, layout->bitmap_bytes[0], items))
        return pz_fail(err, PZ_DAMAGED, "its bitmap flags an item past its end");
    size_t expected = layout->item_bytes * kernels->count_flags(bitmap, flag_bytes);
    if (length != expected)
        return pz_fail(err, PZ_DAMAGED, "it has %zu bytes of items where its bitmap flags %zu",
                       length, expected);
    (coder->kind == PZ_KIND_LC ? kernels->expand_words : kernels->expand_bytes)(bitmap, flag_bytes,
                                                                                in, planes);
    return PZ_OK;
}

/* Transposes between samples and bit planes. Bytes after the last whole group are copied. */
static void transpose(pz_lc_transpose_fn *kernel, const struct layout *layout, const uint8_t *in,
                      size_t bytes, uint8_t *out)
{
    size_t rest = bytes % layout->group_bytes;

    kernel(in, bytes / layout->group_bytes, out);
    memcpy(out + bytes - rest, in + bytes - rest, rest);
}

enum pz_status pz_lc_decode_block(const struct pz_lc_coder *coder, const uint8_t *in, size_t stored,
                                  uint8_t *out, size_t bytes, struct pz_error *err)
{
    const struct pz_lc_kernels *kernels = coder->kernels;
    const struct layout *layout = &layouts[coder->kind];
    _Alignas(64) uint8_t planes[PZ_LC_BLOCK_BYTES];
    size_t spare = bytes % layout->item_bytes, whole = bytes - spare;

    if (stored == bytes) {
        memcpy(out, in, bytes);
        return PZ_OK;
    }
    if (stored < LENGTH_BYTES + spare || pz_load_le16(in + stored - LENGTH_BYTES) != bytes)
        return pz_fail(err, PZ_DAMAGED, "it does not end with its length, %zu", bytes);
    stored -= LENGTH_BYTES + spare;
    memcpy(out + whole, in + stored, spare);
    if (stored == 0) {
        memset(out, 0, whole);
        return PZ_OK;
    }

    PZ_TRY(restore_zeros(coder, in, stored, whole / layout->item_bytes, planes, err));
    if (coder->kind == PZ_KIND_LC) {
        transpose(kernels->from_planes16, layout, planes, whole, out);
        kernels->decode_lc(out, whole / 2);
        return PZ_OK;
    }
    transpose(kernels->from_planes32, layout, planes, whole, out);
    if (!kernels->decode_pfpl(coder->bins.step, out, whole / 4))
        return pz_fail(err, PZ_DAMAGED, "it names a bin outside the range of float32");
    return PZ_OK;
}

/* Writes the items and the bitmaps of a whole block of planes, or nothing if all are zero. */
static size_t drop_zeros(const struct pz_lc_coder *coder, const uint8_t *planes, uint8_t *out)
{
    static const uint8_t zeros[PZ_LC_BLOCK_BYTES];
    const struct pz_lc_kernels *kernels = coder->kernels;
    const size_t *bitmap_bytes = layouts[coder->kind].bitmap_bytes;
    /* A zero precedes each bitmap, for its first byte to be compared with. */
    uint8_t storage[2][1 + BITMAP_MAX] = {0};
    uint8_t *bitmap = storage[0] + 1;
    size_t length = coder->kind == PZ_KIND_LC
                        ? kernels->pack_words(planes, bitmap, bitmap_bytes[0], out)
                        : kernels->pack_bytes(planes, zeros, bitmap, bitmap_bytes[0], out);

    if (length == 0)
        return 0;
    for (unsigned level = 1; level <= TOP_LEVEL; level++) {
        uint8_t *flags = storage[level % 2] + 1;
        size_t used = bitmap_bytes[level - 1], flag_bytes = padded(bitmap_bytes[level]);

        /* Pad by repeating the last byte, which adds no change. */
        memset(bitmap + used, bitmap[used - 1], 8 * flag_bytes - used);
        length += kernels->pack_bytes(bitmap, bitmap - 1, flags, flag_bytes, out + length);
        bitmap = flags;
    }
    memcpy(out + length, bitmap, bitmap_bytes[TOP_LEVEL]);
    return length + bitmap_bytes[TOP_LEVEL];
}

size_t pz_lc_encode_block(const struct pz_lc_coder *coder, const uint8_t *in, size_t bytes,
                          uint8_t *out)
{
    const struct pz_lc_kernels *kernels = coder->kernels;
    const struct layout *layout = &layouts[coder->kind];
    _Alignas(64) uint8_t planes[PZ_LC_BLOCK_BYTES], work[PZ_LC_BLOCK_BYTES + 2 * BITMAP_MAX];
    size_t spare = bytes % layout->item_bytes, whole = bytes - spare;

    if (coder->kind == PZ_KIND_LC) {
        kernels->encode_lc(in, whole / 2, work);
        transpose(kernels->to_planes16, layout, work, whole, planes);
    } else {
        kernels->encode_pfpl(&coder->bins, in, whole / 4, work);
        transpose(kernels->to_planes32, layout, work, whole, planes);
    }
    memset(planes + whole, 0, sizeof planes - whole);

    size_t length = drop_zeros(coder, planes, work);
    if (length + spare + LENGTH_BYTES >= bytes) {
        memcpy(out, in, bytes);
        return bytes;
    }
    memcpy(out, work, length);
    memcpy(out + length, in + whole, spare);
    pz_store_le16(out + length + spare, (uint16_t)bytes);
    return length + spare + LENGTH_BYTES;
}
