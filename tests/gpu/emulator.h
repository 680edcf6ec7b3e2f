/*
 * Runs a CUDA grid on the CPU: one block at a time, a fiber for each thread. Whatever a card may
 * get wrong silently ends the process here. One host thread at a time may call.
 */
#ifndef PZ_TESTS_GPU_EMULATOR_H
#define PZ_TESTS_GPU_EMULATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EMU_LANES = 32, EMU_THREADS_MAX = 256 };

void emu_launch(void (*kernel)(const void *argument), const void *argument, unsigned blocks,
                unsigned threads);

__attribute__((noreturn, format(printf, 1, 2))) void emu_fault(const char *format, ...);

/* For the running thread. `line` tells one call site from another. */
unsigned emu_thread(void);
unsigned emu_block(void);
bool emu_is_private(const void *address); /* on its stack, or no thread is running */
void emu_sync_block(int line);
void emu_sync_warp(uint32_t mask, int line);
uint32_t emu_shuffle(uint32_t mask, uint32_t value, unsigned lane, int line);
uint32_t emu_match(uint32_t mask, uint32_t value, uint32_t wanted, int line);
void emu_atomic_or(uint32_t *word, uint32_t bits);

/* What races.c needs to know of the order of things. */
void races_begin_launch(void);
void races_begin_block(void);
void races_block_barrier(void);
void races_warp_barrier(unsigned warp);

/* Defined beside the kernels. The last has no name. */
struct emu_kernel {
    const char *name;
    void (*run)(const void *argument);
    unsigned threads;
};
extern const struct emu_kernel emu_kernels[];

#ifdef __cplusplus
}
#endif

#endif
