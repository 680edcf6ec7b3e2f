/* Large batches: checked against the CPU, then timed. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/arith.h"
#include "tests/gpu/check.h"

enum { VARIANTS = 3, STREAMS = 4, TRIALS = 5, LAUNCHES = 8 };

/* A batch repeats a few chunks, each copy in its own memory. */
struct load {
    struct pz_sample samples[VARIANTS];
    uint8_t *expected[VARIANTS];
    size_t chunk_bytes, chunks;
};

struct worker {
    pthread_t thread;
    const struct load *load;
    struct pz_gpu_batch *batch; /* NULL on the CPU */
    uint8_t *out;
    size_t chunks;
    struct pz_job *jobs;
};

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void make_load(struct load *load, enum pz_sample_kind kind, size_t batch_bytes)
{
    load->chunk_bytes = batch_bytes < 64 * PZ_MIB ? 128 * PZ_KIB : 2 * PZ_MIB;
    load->chunks = batch_bytes / load->chunk_bytes;
    for (size_t i = 0; i < VARIANTS; i++) {
        unsigned width = kind == PZ_SAMPLE_PFPL ? 4 : 2;
        uint64_t edge = load->chunk_bytes < PZ_MIB ? 32 : 128;
        struct pz_sample_spec spec = {
            .kind = kind,
            .width = width,
            .rank = 3,
            .shape = {load->chunk_bytes / width / edge / edge, edge, edge},
            .noise_bits = 4 + i,
            .seed = i};
        MUST(pz_sample_make(&spec, &load->samples[i], &err));
        load->expected[i] = guarded_new(load->chunk_bytes);
        MUST(pz_sample_decode_on_cpu(&load->samples[i], load->expected[i], &err));
    }
}

static struct worker new_worker(struct pz_gpu *gpu, const struct load *load, size_t chunks)
{
    size_t bytes = chunks * load->chunk_bytes;
    struct worker worker = {.load = load, .chunks = chunks};
    if (gpu) {
        struct pz_room room = {{bytes, bytes, bytes, bytes / 32}};
        MUST(pz_gpu_batch_new(gpu, &room, &worker.batch, &err));
        worker.jobs = (struct pz_job *)guarded_new(chunks * sizeof *worker.jobs);
    } else {
        worker.out = guarded_new(bytes);
    }
    return worker;
}

static void free_worker(struct worker *worker)
{
    for (size_t i = 0; worker->batch && i < worker->chunks; i++) {
        const uint8_t *result = pz_gpu_batch_result(worker->batch, &worker->jobs[i]);
        CHECK(result &&
                  !memcmp(result, worker->load->expected[i % VARIANTS], worker->jobs[i].bytes),
              "chunk %zu of a large batch", i);
    }
    pz_gpu_batch_free(worker->batch);
    guarded_free(worker->jobs);
    guarded_free(worker->out);
}

static void decode_once(struct worker *worker)
{
    if (worker->batch)
        pz_gpu_plan_clear(pz_gpu_batch_plan(worker->batch));
    for (size_t i = 0; i < worker->chunks; i++) {
        const struct pz_sample *sample = &worker->load->samples[i % VARIANTS];
        MUST(worker->batch
                 ? pz_sample_plan(sample, pz_gpu_batch_plan(worker->batch), &worker->jobs[i], &err)
                 : pz_sample_decode_on_cpu(sample, worker->out + i * sample->bytes, &err));
    }
    if (worker->batch)
        check_run(worker->batch, PZ_GPU_ALL_STEPS);
}

/* A small batch proves the code, but is not worth repeating. */
static unsigned repeats(const struct load *load, unsigned full)
{
    return load->chunk_bytes < PZ_MIB ? 1 : full;
}

static void *work(void *arg)
{
    struct worker *worker = arg;
    for (unsigned i = 0; i < repeats(worker->load, LAUNCHES); i++)
        decode_once(worker);
    return NULL;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* In GB/s. `steps` of one worker's batch, or with 0 the whole work of all. */
static double median_rate(struct worker *workers, size_t count, unsigned steps)
{
    const struct load *load = workers->load;
    unsigned trials = repeats(load, TRIALS), launches = repeats(load, LAUNCHES);
    double rates[TRIALS];
    for (unsigned trial = 0; trial < trials; trial++) {
        double start = seconds();
        if (steps) {
            for (unsigned i = 1; i < launches; i++)
                MUST(pz_gpu_batch_start(workers->batch, steps, &err));
            check_run(workers->batch, steps);
        } else {
            for (size_t i = 0; i < count; i++)
                CHECK(!pthread_create(&workers[i].thread, NULL, work, &workers[i]), "no thread");
            for (size_t i = 0; i < count; i++)
                pthread_join(workers[i].thread, NULL);
        }
        size_t bytes = count * workers->chunks * load->chunk_bytes * launches;
        rates[trial] = (double)bytes / (seconds() - start) / 1e9;
    }
    qsort(rates, trials, sizeof *rates, by_value);
    return rates[trials / 2];
}

static double team_rate(struct pz_gpu *gpu, const struct load *load, size_t count)
{
    struct worker *workers = (struct worker *)guarded_new(count * sizeof *workers);
    for (size_t i = 0; i < count; i++)
        workers[i] = new_worker(gpu, load, pz_div_up(load->chunks, count));
    double rate = median_rate(workers, count, 0);
    for (size_t i = 0; i < count; i++)
        free_worker(&workers[i]);
    guarded_free(workers);
    return rate;
}

void check_speed(struct pz_gpu *gpu, size_t batch_bytes)
{
    cpu_set_t processors;
    CHECK(sched_getaffinity(0, sizeof processors, &processors) == 0, "no affinity mask");
    printf("\nGB/s of decoded bytes; batches of %zu MiB, %d streams, %d processors\n",
           (size_t)(batch_bytes / PZ_MIB), STREAMS, CPU_COUNT(&processors));
    printf("%-15s %6s %8s %13s %8s %12s\n", "", "ratio", "kernels", "host to host", "CPU",
           "pinned copy");
    for (int kind = 0; kind < PZ_SAMPLE_KIND_COUNT; kind++) {
        struct load load;
        make_load(&load, kind, batch_bytes);
        struct worker whole = new_worker(gpu, &load, load.chunks);
        decode_once(&whole);
        double kernels = median_rate(&whole, 1, PZ_GPU_DECODE);
        double copy = median_rate(&whole, 1, PZ_GPU_DOWNLOAD);
        size_t stored = pz_gpu_batch_plan(whole.batch)->now.used.bytes[PZ_AREA_IN];
        free_worker(&whole);
        double through = team_rate(gpu, &load, STREAMS);
        printf("%-15s %6.2f %8.1f %13.1f %8.1f %12.1f\n", pz_sample_kind_name(kind),
               (double)batch_bytes / (double)stored, kernels, through,
               team_rate(NULL, &load, CPU_COUNT(&processors)), copy);
        for (size_t i = 0; i < VARIANTS; i++) {
            free(load.samples[i].stream);
            guarded_free(load.expected[i]);
        }
    }
}
