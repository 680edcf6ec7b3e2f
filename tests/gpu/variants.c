#include "tests/gpu/variants.h"

#include <stdio.h>
#include <string.h>

#include "codecs/lc/stream.h"
#include "codecs/mans/frame.h"

#define NAMED(place, ...)                                                                          \
    (snprintf(variant.name, sizeof variant.name, __VA_ARGS__), variant.output = (place), variant)

struct variant variant_of(enum pz_kernel kernel, const struct pz_launch *launch, size_t task)
{
    static const char *const fse_kinds[] = {
        [PZ_FSE_STORED] = "stored", [PZ_FSE_RUN] = "run", [PZ_FSE_CODED] = "coded"};
    struct variant variant;

    if (kernel == PZ_KERNEL_LC || kernel == PZ_KERNEL_PFPL) {
        const struct pz_lc_task *lc = (const struct pz_lc_task *)launch->tasks + task;
        return NAMED(launch->out + lc->out, "%s%s", kernel == PZ_KERNEL_LC ? "lc" : "pfpl",
                     lc->stored_bytes == lc->bytes ? "-raw"
                     : lc->bytes % 2               ? "-odd"
                                                   : "");
    }
    if (kernel == PZ_KERNEL_BITSHUFFLE) {
        const struct pz_bitshuffle_task *block =
            (const struct pz_bitshuffle_task *)launch->tasks + task;
        return NAMED(launch->out + block->out, "bitshuffle-%u%s", block->element_bytes,
                     block->bytes > PZ_BITSHUFFLE_SHARED_BYTES ? "-large" : "");
    }
    if (kernel == PZ_KERNEL_RANS) {
        const struct pz_rans_task *rans = (const struct pz_rans_task *)launch->tasks + task;
        return NAMED((rans->to_out ? launch->out : launch->work) + rans->to, "rans%s",
                     rans->to_out ? "-unmapped" : "");
    }
    if (kernel == PZ_KERNEL_FSE) {
        const struct pz_fse_task *fse = (const struct pz_fse_task *)launch->tasks + task;
        return NAMED((fse->to_out ? launch->out : launch->work) + fse->to, "fse-%s",
                     fse_kinds[fse->kind]);
    }
    if (kernel == PZ_KERNEL_ADM) {
        const struct pz_adm_task *adm = (const struct pz_adm_task *)launch->tasks + task;
        return NAMED(launch->out + adm->out, "adm-%u-%ud%s", adm->geometry.width,
                     adm->geometry.dims, adm->first > 0 ? "-range" : "");
    }
    const struct pz_delta_task *delta = (const struct pz_delta_task *)launch->tasks + task;
    return NAMED(launch->out + delta->out + 2 * (size_t)delta->first_column, "delta-%s",
                 2 * delta->columns <= PZ_DELTA_THREADS ? "narrow" : "wide");
}

void launch_lc_from_memory(const struct pz_launch *launch, size_t tasks)
{
    enum { BLOCKS_MAX = 32 };
    static struct block {
        size_t stored_bytes;
        uint8_t stored[PZ_LC_BLOCK_BYTES], decoded[PZ_LC_BLOCK_BYTES];
    } blocks[BLOCKS_MAX];
    static size_t count;

    for (const struct pz_lc_task *task = launch->tasks; tasks-- > 0; task++) {
        const uint8_t *stored = launch->in + task->in;
        struct block *block = blocks;
        while (block < blocks + count && (block->stored_bytes != task->stored_bytes ||
                                          memcmp(block->stored, stored, task->stored_bytes) != 0))
            block++;
        if (block < blocks + count) {
            memcpy(launch->out + task->out, block->decoded, task->bytes);
            continue;
        }
        struct pz_launch alone = *launch;
        alone.tasks = task;
        emu_launch(emu_kernels[PZ_KERNEL_LC].run, &alone, 1, PZ_LC_THREADS);
        if (count < BLOCKS_MAX) {
            count++;
            block->stored_bytes = task->stored_bytes;
            memcpy(block->stored, stored, task->stored_bytes);
            memcpy(block->decoded, launch->out + task->out, task->bytes);
        }
    }
}
