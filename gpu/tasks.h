/*
 * What the host hands to the kernels. A task is the work of one thread block. The host has checked
 * every position and length in it, so a kernel distrusts only the bytes that they point to.
 */
#ifndef PZ_GPU_TASKS_H
#define PZ_GPU_TASKS_H

#include <stdint.h>

#include "codecs/mans/geometry.h"

/*
 * For each kernel: its constant, its name, its task's type and the threads in a block. They run in
 * this order, so each may read what those before it wrote.
 */
#define PZ_GPU_KERNELS(X)                                                                          \
    X(LC, lc, pz_lc_task, 256)                                                                     \
    X(PFPL, pfpl, pz_lc_task, 128)                                                                 \
    X(BITSHUFFLE, bitshuffle, pz_bitshuffle_task, 32)                                              \
    X(RANS, rans, pz_rans_task, 256)                                                               \
    X(FSE, fse, pz_fse_task, 32)                                                                   \
    X(ADM, adm, pz_adm_task, 256)                                                                  \
    X(DELTA, delta, pz_delta_task, 256)

#define PZ_KERNEL_CONSTANT(constant, name, task, threads) PZ_KERNEL_##constant,
enum pz_kernel { PZ_GPU_KERNELS(PZ_KERNEL_CONSTANT) PZ_KERNEL_COUNT };

#define PZ_KERNEL_THREADS(constant, name, task, threads) PZ_##constant##_THREADS = (threads),
enum { PZ_GPU_KERNELS(PZ_KERNEL_THREADS) };

enum {
    /* Every region of an area starts and ends at a multiple of this, and all of it may be used. */
    PZ_GPU_ALIGN = 16,
    /* Kernels may read this far past the last region of `in` and `work`. */
    PZ_GPU_SLACK = 32,

    PZ_RANS_TASK_BLOCKS = 8, /* a warp for each, which share one copy of the table */
    /* Eight full tiles of 16 x 16 x 16; an estimate, never tuned on a card. */
    PZ_ADM_TASK_ELEMENTS = 32768,
    PZ_BITSHUFFLE_SHARED_BYTES = 8192, /* larger blocks pass through `work` */
};

/* Every kernel's one argument. Positions in a task count bytes from the start of an area. */
struct pz_launch {
    const void *tasks;
    const uint8_t *in;
    uint8_t *work;
    uint8_t *out;
    uint32_t *damaged; /* a flag for each job, which a kernel sets on damage */
};

/* One block of LC or PFPL. */
struct pz_lc_task {
    uint32_t job;
    uint32_t in, out;
    uint16_t stored_bytes, bytes;
    float step;
};

/* One LZ4 block. With no `element_bytes`, the few plain bytes that end a chunk. */
struct pz_bitshuffle_task {
    uint32_t job;
    uint32_t in, work, out;
    uint32_t stored_bytes, bytes, element_bytes;
};

/* Up to PZ_RANS_TASK_BLOCKS consecutive blocks. */
struct pz_rans_task {
    uint32_t job;
    uint32_t slots, states, directory, words; /* in `in` */
    uint32_t first_word;                      /* the directory's number for the one at `words` */
    uint32_t blocks;
    uint32_t to, to_out; /* in `work`, or in `out` if `to_out` */
};

/* One block. */
struct pz_fse_task {
    uint32_t job;
    uint32_t kind;       /* enum pz_fse_kind */
    uint32_t counts, in; /* in `in`: a struct pz_fse_counts, and the body without its table */
    uint32_t stored_bytes, bytes;
    uint32_t to, to_out;
};

/* Some lanes of a box of consecutive tiles, which decodes as if it were a whole array. */
struct pz_adm_task {
    struct pz_mans_geometry geometry; /* of the box */
    uint32_t job;
    uint32_t first_lane, lanes;                       /* in the kernel's own order */
    uint32_t offsets, centers, flags, codes, signals; /* in `work` */
    uint32_t first_flag;                /* the first tile's bit in the byte at `flags` */
    uint32_t first_offset, last_offset; /* bounds for the box's offsets */
    uint32_t first, end; /* the elements wanted; `codes` and `out` start with `first` */
    uint32_t out;
};

/* A running sum, in place, down some columns of rows of 16-bit elements. */
struct pz_delta_task {
    uint32_t out;
    uint32_t elements, row_elements; /* the last row may be short */
    uint32_t first_column, columns;  /* at most PZ_DELTA_THREADS */
    uint32_t bias;                   /* added to every row but the first */
};

#endif
