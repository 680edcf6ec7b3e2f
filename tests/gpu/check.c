/* gpu-check: compares a card with the CPU, and times both. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "gpu/self_test.h"
#include "tests/gpu/check.h"

enum { STATUS_USAGE = 2, STATUS_NO_CARD = 77 };

static const char usage[] =
    "usage: gpu-check [-d COPIES] [-g STREAMS] [-m MIB] [-s SEED] [-w MIB]\n"
    "  -d  damaged copies of each stream (10)\n"
    "  -g  generated streams of odd shapes (120)\n"
    "  -m  decoded size of a timed batch, at most 256; 0 times nothing (256)\n"
    "  -s  seed of the shapes and the damage (1)\n"
    "  -w  check nothing, but write that many uint16 frames of 512 x 1024 to standard output\n"
    "The status is 0 if all is well, 1 for a fault and 77 if there is no card.\n";

struct options {
    unsigned copies, streams, mebibytes, seed, frames;
};

static bool parse_options(int argc, char **argv, struct options *options)
{
    for (int letter; (letter = getopt(argc, argv, "d:g:m:s:w:")) != -1;) {
        unsigned *value = letter == 'd'   ? &options->copies
                          : letter == 'g' ? &options->streams
                          : letter == 'm' ? &options->mebibytes
                          : letter == 's' ? &options->seed
                          : letter == 'w' ? &options->frames
                                          : NULL;
        char *end;
        if (!value)
            return false;
        *value = strtoul(optarg, &end, 10);
        if (end == optarg || *end)
            return false;
    }
    return optind == argc && options->mebibytes <= 256;
}

static void report(struct checker *checker, const char *what)
{
    printf("%s: %u decoded like the CPU, %u refused as damaged\n", what, checker->accepted,
           checker->refused);
    checker->accepted = checker->refused = 0;
}

/* A volume for timing whole programs, on a machine that has nothing else to make one with. */
static int write_frames(const struct options *options)
{
    static uint16_t frame[512][1024];
    struct rng rng = {options->seed};
    for (unsigned z = 0; z < options->frames; z++) {
        for (size_t y = 0; y < PZ_COUNT(frame); y++)
            for (size_t x = 0; x < PZ_COUNT(*frame); x++)
                frame[y][x] = 1000 + z % 256 + y + x / 4 + rng_next(&rng) % 16;
        CHECK(fwrite(frame, sizeof frame, 1, stdout) == 1, "cannot write");
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct options options = {10, 120, 256, 1, 0};
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return STATUS_USAGE;
    }
    if (options.frames)
        return write_frames(&options);
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct checker checker = {.rng = {options.seed}};
    struct pz_error why;
    if (pz_gpu_open(true, &checker.gpu, &why) != PZ_OK) {
        fprintf(stderr, "gpu-check: %s\n", why.text);
        return why.status == PZ_NOT_FOUND ? STATUS_NO_CARD : EXIT_FAILURE;
    }
    printf("device: %s\n", pz_gpu_name(checker.gpu));
    MUST(pz_gpu_self_test(checker.gpu, &err));
    puts("self-test: passed");

    const struct pz_room room = {{16 * PZ_MIB, 16 * PZ_MIB, 16 * PZ_MIB, PZ_MIB}};
    MUST(pz_gpu_batch_new(checker.gpu, &room, &checker.batch, &err));
    check_vectors(&checker, options.copies);
    report(&checker, "vectors and their damaged copies");
    check_generated(&checker, options.streams, options.copies);
    report(&checker, "generated streams and their damaged copies");
    pz_gpu_batch_free(checker.batch);

    if (options.mebibytes)
        check_speed(checker.gpu, options.mebibytes * PZ_MIB);
    pz_gpu_close(checker.gpu);
    puts("all checks passed");
    return EXIT_SUCCESS;
}
