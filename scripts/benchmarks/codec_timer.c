/*
 * Times one codec on one core, with no filesystem around it.
 *
 *     codec_timer time|output CHUNK_BYTES FILTER_ID [CD_VALUE...] <CHUNKS
 *
 * Each chunk on stdin follows its length, a native uint64. `time` prints the seconds spent
 * decoding them all into one buffer, and `output` writes what they decode to.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/arith.h"
#include "codecs/codec.h"

enum { VALUES_MAX = 32, FIRST_VALUE = 4 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int decode_all(const struct pz_codec *codec, struct pz_coding *coding, uint8_t *in,
                      size_t in_capacity, bool output)
{
    double seconds = 0;
    uint64_t length;
    while (fread(&length, sizeof length, 1, stdin) == 1) {
        if (length > in_capacity || fread(in, 1, length, stdin) != length) {
            fputs("codec_timer: a chunk is too long or cut short\n", stderr);
            return 1;
        }
        struct pz_error err;
        coding->in_bytes = length;
        double start = now();
        if (codec->decode(coding, &err) != PZ_OK) {
            fprintf(stderr, "codec_timer: %s\n", err.text);
            return 1;
        }
        seconds += now() - start;
        if (output && fwrite(coding->out, 1, coding->out_bytes, stdout) != coding->out_bytes)
            return 1;
    }
    if (!output)
        printf("%.9f\n", seconds);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < FIRST_VALUE || argc > FIRST_VALUE + VALUES_MAX) {
        fputs("usage: codec_timer time|output CHUNK_BYTES FILTER_ID [CD_VALUE...]\n", stderr);
        return 2;
    }
    uint32_t values[VALUES_MAX];
    struct pz_filter filter = {.id = strtoul(argv[3], NULL, 10), .values = values};
    for (int i = FIRST_VALUE; i < argc; i++)
        values[filter.value_count++] = strtoul(argv[i], NULL, 10);

    size_t chunk_bytes = strtoull(argv[2], NULL, 10), in_capacity = 4 * chunk_bytes;
    const struct pz_codec *codec = pz_codec_find(filter.id);
    uint8_t *in = calloc(1, in_capacity + PZ_SLACK), *out = malloc(chunk_bytes);
    struct pz_coding coding = {
        .filter = &filter, .in = in, .out = out, .out_capacity = chunk_bytes};
    int status = 1;
    if (codec && in && out)
        status = decode_all(codec, &coding, in, in_capacity, strcmp(argv[1], "output") == 0);
    else
        fputs("codec_timer: no such codec, or no memory\n", stderr);
    free(in);
    free(out);
    return status;
}
