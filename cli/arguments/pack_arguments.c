#include "cli/arguments/pack_arguments.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/arguments/parse.h"
#include "cli/commands/command.h"
#include "pack/hdf5_writer.h"
#include "pack/pzc_writer.h"

enum { SHAPE = 1, DTYPE, CODEC, DELTA, CHUNKS, DATASET, ERROR_BOUND, FORCE, OPTION_END };

static const struct option names[] = {
    {"shape", required_argument, NULL, SHAPE},
    {"dtype", required_argument, NULL, DTYPE},
    {"codec", required_argument, NULL, CODEC},
    {"delta", no_argument, NULL, DELTA},
    {"chunks", required_argument, NULL, CHUNKS},
    {"dataset", required_argument, NULL, DATASET},
    {"error-bound", required_argument, NULL, ERROR_BOUND},
    {"force", no_argument, NULL, FORCE},
    {NULL, 0, NULL, 0},
};

/* In the order of enum pz_pack_codec. */
static const char *const codecs[] = {"lc", "mans-p", "mans-r", "pfpl", "zstd", "gzip", NULL};

/* 64,512,512, and also 64x512x512 or Python's (64, 512, 512). */
static enum pz_status parse_lengths(const char *text, uint64_t *lengths, unsigned *rank,
                                    struct pz_error *err)
{
    const char *at = text + strspn(text, " ([");
    for (*rank = 0; *rank < PZ_RANK_MAX && isdigit((unsigned char)*at);) {
        char *end;
        lengths[*rank] = strtoull(at, &end, 10);
        if (lengths[(*rank)++] == 0)
            return pz_fail(err, PZ_USAGE, "every length must be at least 1");
        at = end + strspn(end, " ");
        at += *at && strchr(",xX", *at);
        at += strspn(at, " ");
    }
    if (*rank == 0 || at[strspn(at, " )]")])
        return pz_fail(err, PZ_USAGE,
                       "\"%s\" is not a list of up to %d lengths, such as 64,512,512", text,
                       PZ_RANK_MAX);
    return PZ_OK;
}

static enum pz_status parse_dtype(const char *text, struct pz_dtype *out, struct pz_error *err)
{
    if (pz_dtype_parse(text, out) && out->kind != PZ_STRING && out->kind != PZ_RECORD &&
        out->size <= (out->kind == PZ_COMPLEX ? 16 : 8))
        return PZ_OK;
    return pz_fail(err, PZ_USAGE, "\"%s\" is not a numeric type such as uint16 or float32", text);
}

static enum pz_status parse_bound(const char *text, float *out, struct pz_error *err)
{
    char *end;
    *out = (float)strtod(text, &end); /* in two steps, as PhotonZip's Python rounds it */
    if (!*end && *out > 0 && *out <= FLT_MAX)
        return PZ_OK;
    return pz_fail(err, PZ_USAGE, "\"%s\" is not a positive number such as 1e-3", text);
}

static enum pz_status apply(int option, const char *text, struct pz_pack_job *job,
                            struct pz_error *err)
{
    unsigned number = 0;
    switch (option) {
    case SHAPE:
        return parse_lengths(text, job->array.shape, &job->array.rank, err);
    case DTYPE:
        return parse_dtype(text, &job->array.dtype, err);
    case CODEC:
        PZ_TRY(pz_parse_choice(text, codecs, &number, err));
        job->codec = (enum pz_pack_codec)number;
        return PZ_OK;
    case CHUNKS:
        PZ_TRY(parse_lengths(text, job->chunk, &number, err));
        if (number != job->array.rank)
            return pz_fail(err, PZ_USAGE, "expected %u lengths, as in --shape", job->array.rank);
        return PZ_OK;
    case ERROR_BOUND:
        return parse_bound(text, &job->error_bound, err);
    default:
        return PZ_OK;
    }
}

static enum pz_status choose_container(struct pz_pack_arguments *arguments, struct pz_error *err)
{
    const char *dot = strrchr(arguments->out, '.');
    arguments->hdf5 = dot && (strcasecmp(dot, ".h5") == 0 || strcasecmp(dot, ".hdf5") == 0);
    if (arguments->hdf5 || (dot && strcasecmp(dot, ".pzc") == 0))
        return PZ_OK;
    return pz_fail(err, PZ_USAGE, "%s must end in .pzc or .h5", arguments->out);
}

/* The types for which the codec's own software writes, and so reads, a file. */
static enum pz_status check_dtype(const struct pz_pack_job *job, struct pz_error *err)
{
    static const char *const takes[] = {
        "uint16", "uint16 or uint32", "uint16 or uint32", "float32", NULL, NULL};
    char name[PZ_DTYPE_NAME_MAX];
    struct pz_dtype dtype = job->array.dtype;
    bool fits = job->codec == PZ_PACK_PFPL
                    ? dtype.kind == PZ_FLOAT && dtype.size == 4
                    : dtype.kind == PZ_UINT &&
                          (dtype.size == 2 || (dtype.size == 4 && job->codec != PZ_PACK_LC));
    if (fits || !takes[job->codec])
        return PZ_OK;
    return pz_fail(err, PZ_USAGE, "%s takes only %s; for %s, write an .h5 file with zstd or gzip",
                   codecs[job->codec], takes[job->codec], pz_dtype_name(dtype, name));
}

static enum pz_status check_combination(const struct pz_pack_arguments *arguments,
                                        const char *const *given, struct pz_error *err)
{
    bool pfpl = arguments->job.codec == PZ_PACK_PFPL;
    if (arguments->hdf5 && given[DELTA])
        return pz_fail(err, PZ_USAGE, "--delta is only for a .pzc; an .h5 file cannot record it");
    if (!arguments->hdf5 && (given[CHUNKS] || given[DATASET]))
        return pz_fail(err, PZ_USAGE, "--chunks and --dataset are only for an .h5 file");
    if (!pfpl && given[ERROR_BOUND])
        return pz_fail(err, PZ_USAGE, "--error-bound is only for pfpl; the others are lossless");
    if (pfpl && arguments->hdf5 && !given[ERROR_BOUND])
        return pz_fail(err, PZ_USAGE, "pfpl is lossy and needs --error-bound, such as 1e-3");
    return check_dtype(&arguments->job, err);
}

enum pz_status pz_pack_arguments_parse(int argc, char **argv, struct pz_pack_arguments *out,
                                       struct pz_error *err)
{
    const char *given[OPTION_END] = {NULL};
    for (int option; (option = pz_command_option(argc, argv, ":", names, err)) != -1;) {
        if (option >= OPTION_END)
            return pz_error_status(err);
        given[option] = optarg ? optarg : "";
    }
    PZ_TRY(pz_command_operands(argc, argv, 2, "RAW and OUT", err));
    *out = (struct pz_pack_arguments){
        .raw = argv[optind],
        .out = argv[optind + 1],
        .force = given[FORCE] != NULL,
        .job = {.delta = given[DELTA] != NULL, .dataset = given[DATASET] ? given[DATASET] : "data"},
    };
    PZ_TRY(choose_container(out, err));
    for (int option = SHAPE; option < OPTION_END; option++) {
        if (!given[option] && option <= CODEC)
            return pz_fail(err, PZ_USAGE, "pack needs --%s", names[option - SHAPE].name);
        if (given[option] && apply(option, given[option], &out->job, err) != PZ_OK)
            return pz_fail_in(err, "--%s", names[option - SHAPE].name);
    }
    PZ_TRY(pz_array_check(&out->job.array, err));
    PZ_TRY(check_combination(out, given, err));
    if (!out->hdf5)
        return pz_pzc_writer_check(&out->job, err);
    if (!given[CHUNKS])
        pz_hdf5_default_chunks(&out->job.array, out->job.chunk);
    return pz_hdf5_writer_check(&out->job, err);
}
