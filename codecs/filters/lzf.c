/*
 * Filter 32000, which comes with h5py: a bare LZF stream. Its tokens are short, so liblzf, which
 * copies byte by byte, spends its time on mispredicted branches. Here nearly every token is the
 * same copy of one fixed length, whose excess the next token overwrites.
 */
#include "codecs/filters/filters.h"

enum {
    /* A first byte under this starts a run of literals. It is also the longest such run. */
    FIRST_MATCH = 32,
    COPY_BYTES = 32,
    LONG_MATCH = 7 << 5, /* from this first byte on, a second one adds to the length */
};

static void copy_fixed(uint8_t *to, const uint8_t *from)
{
    uint8_t bytes[COPY_BYTES];

    memcpy(bytes, from, sizeof bytes);
    memcpy(to, bytes, sizeof bytes);
}

/* A match may overlap its own output, and then repeats. `room` is at least `length`. */
static void copy_any(uint8_t *to, const uint8_t *from, size_t length, size_t distance, size_t room)
{
    if (room < length + COPY_BYTES) {
        for (size_t i = 0; i < length; i++)
            to[i] = from[i];
    } else if (distance == 1) {
        memset(to, *from, length);
    } else {
        /* Each copy doubles the part that is known, until it is long enough to move along. */
        const uint8_t *end = to + length;
        for (; distance < COPY_BYTES && to < end; to += distance, distance *= 2)
            copy_fixed(to, from);
        for (; to < end; to += COPY_BYTES, from += COPY_BYTES)
            copy_fixed(to, from);
    }
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    const uint8_t *in = coding->in, *in_end = in + coding->in_bytes;
    uint8_t *out = coding->out;
    size_t done = 0, capacity = coding->out_capacity;

    while (in < in_end) {
        size_t first = in[0], is_long = first >= LONG_MATCH;
        size_t if_match = -(size_t)(first >= FIRST_MATCH); /* a mask, so that nothing branches */
        size_t length =
            (((first >> 5) + 2 + (in[1] & -is_long)) & if_match) | ((first + 1) & ~if_match);
        size_t back = ((first % 32 << 8) + in[1 + is_long] + 1) & if_match;
        const uint8_t *from = (const uint8_t *)((((uintptr_t)out + done - back) & if_match) |
                                                ((uintptr_t)(in + 1) & ~if_match));

        in += 2 + is_long + (first & ~if_match);
        if (back > done)
            return pz_fail(err, PZ_DAMAGED, "the LZF stream is damaged");
        if (length <= COPY_BYTES && back - 1 >= length - 1 && capacity - done >= COPY_BYTES)
            copy_fixed(out + done, from);
        else if (length <= capacity - done)
            copy_any(out + done, from, length, back, capacity - done);
        else
            return in > in_end ? pz_fail_truncated(err) : pz_fail_capacity(coding, err);
        done += length;
    }
    coding->out_bytes = done;
    return in == in_end && done ? PZ_OK : pz_fail_truncated(err);
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)in;
    (void)in_bytes;
    return pz_filter_value(filter, 2, 0);
}

const struct pz_codec pz_codec_lzf = {
    .id = PZ_FILTER_LZF,
    .name = "lzf",
    .decode = decode,
    .declared_bytes = declared_bytes,
};
