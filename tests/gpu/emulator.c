#include "tests/gpu/emulator.h"

#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STACK_BYTES = 64 << 10 };

enum state { READY, AT_EXCHANGE, AT_WARP_BARRIER, AT_BLOCK_BARRIER, ENDED };

struct fiber {
    void *stack_pointer;
    enum state state;
    int line;
    uint32_t offered;
};

static struct {
    void (*kernel)(const void *argument);
    const void *argument;
    unsigned block, thread;
    struct fiber fibers[EMU_THREADS_MAX];
    uint32_t exchanged[EMU_LANES];
    uint8_t *stacks;
    void *host_stack_pointer;
    const void *host_stack;
    size_t host_stack_bytes;
} emu;

/* Pushes the callee-saved registers and changes stack. swapcontext() would cost a system call. */
void emu_switch(void **from, void *to);

#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".text\n.hidden emu_switch\n.globl emu_switch\nemu_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 1 };
#define SAVED(op)                                                                                  \
    op " x29, x30, [sp]\n" op " x19, x20, [sp, 16]\n" op " x21, x22, [sp, 32]\n" op                \
       " x23, x24, [sp, 48]\n" op " x25, x26, [sp, 64]\n" op " x27, x28, [sp, 80]\n" op            \
       " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n" op            \
       " d14, d15, [sp, 144]\n"
__asm__(".text\n.hidden emu_switch\n.globl emu_switch\nemu_switch:\nsub sp, sp, 160\n" SAVED(
    "stp") "mov x2, sp\nstr x2, [x0]\nmov sp, x1\n" SAVED("ldp") "add sp, sp, 160\nret\n");
#endif

void emu_fault(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "emulated GPU, block %u, thread %u: ", emu.block, emu.thread);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    __sanitizer_print_stack_trace();
    abort();
}

static void stop_at(enum state state, int line)
{
    struct fiber *self = &emu.fibers[emu.thread];
    void *fake_stack = NULL;
    self->state = state;
    self->line = line;
    __sanitizer_start_switch_fiber(&fake_stack, emu.host_stack, emu.host_stack_bytes);
    emu_switch(&self->stack_pointer, emu.host_stack_pointer);
    __sanitizer_finish_switch_fiber(fake_stack, &emu.host_stack, &emu.host_stack_bytes);
}

static void fiber_main(void)
{
    __sanitizer_finish_switch_fiber(NULL, &emu.host_stack, &emu.host_stack_bytes);
    for (;;) {
        emu.kernel(emu.argument);
        stop_at(ENDED, 0);
    }
}

static void resume(unsigned thread)
{
    void *fake_stack = NULL;
    emu.thread = thread;
    __sanitizer_start_switch_fiber(&fake_stack, emu.stacks + (size_t)thread * STACK_BYTES,
                                   STACK_BYTES);
    emu_switch(&emu.host_stack_pointer, emu.fibers[thread].stack_pointer);
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}

static void make_fibers(void)
{
    emu.stacks = calloc(EMU_THREADS_MAX, STACK_BYTES);
    if (!emu.stacks)
        emu_fault("out of memory");
    for (size_t i = 0; i < EMU_THREADS_MAX; i++) {
        /* Staggered, or the tops of all stacks would compete for one set of the cache. */
        uintptr_t *frame = (uintptr_t *)(emu.stacks + (i + 1) * STACK_BYTES - i % 32 * 320);
        frame -= FRAME_WORDS;
        frame[RETURN_WORD] = (uintptr_t)fiber_main;
        emu.fibers[i].stack_pointer = frame;
    }
}

/* Returns where the threads stand, which must be one place. */
static enum state meeting_point(const struct fiber *fibers, unsigned count)
{
    for (unsigned i = 1; i < count; i++)
        if (fibers[i].state != fibers[0].state || fibers[i].line != fibers[0].line)
            emu_fault("threads diverge: one waits at line %d, another at line %d (0: has ended)",
                      fibers[0].line, fibers[i].line);
    return fibers[0].state;
}

/* Runs a warp up to the next block barrier, each lane as far ahead of the others as it can get. */
static void run_warp(unsigned warp)
{
    struct fiber *lanes = &emu.fibers[(size_t)warp * EMU_LANES];
    for (;;) {
        for (unsigned lane = 0; lane < EMU_LANES; lane++)
            resume(warp * EMU_LANES + lane);
        enum state state = meeting_point(lanes, EMU_LANES);
        if (state == AT_WARP_BARRIER)
            races_warp_barrier(warp);
        else if (state != AT_EXCHANGE)
            return;
        for (unsigned lane = 0; lane < EMU_LANES; lane++)
            emu.exchanged[lane] = lanes[lane].offered;
    }
}

void emu_launch(void (*kernel)(const void *argument), const void *argument, unsigned blocks,
                unsigned threads)
{
    if (threads == 0 || threads > EMU_THREADS_MAX || threads % EMU_LANES != 0)
        emu_fault("a block of %u threads", threads);
    if (!emu.stacks)
        make_fibers();
    emu.kernel = kernel;
    emu.argument = argument;
    races_begin_launch();
    for (emu.block = blocks; emu.block-- > 0;) {
        races_begin_block();
        do {
            for (unsigned warp = 0; warp < threads / EMU_LANES; warp++)
                run_warp(warp);
            races_block_barrier();
        } while (meeting_point(emu.fibers, threads) != ENDED);
    }
    emu.kernel = NULL;
}

unsigned emu_thread(void)
{
    return emu.thread;
}

unsigned emu_block(void)
{
    return emu.block;
}

bool emu_is_private(const void *address)
{
    return !emu.kernel ||
           (uintptr_t)address - (uintptr_t)emu.stacks < (size_t)EMU_THREADS_MAX * STACK_BYTES;
}

static void meet_warp(enum state state, uint32_t mask, uint32_t value, int line)
{
    if (mask != UINT32_MAX)
        emu_fault("a partial mask at line %d", line);
    emu.fibers[emu.thread].offered = value;
    stop_at(state, line);
}

void emu_sync_block(int line)
{
    stop_at(AT_BLOCK_BARRIER, line);
}

void emu_sync_warp(uint32_t mask, int line)
{
    meet_warp(AT_WARP_BARRIER, mask, 0, line);
}

uint32_t emu_shuffle(uint32_t mask, uint32_t value, unsigned lane, int line)
{
    meet_warp(AT_EXCHANGE, mask, value, line);
    return emu.exchanged[lane];
}

uint32_t emu_match(uint32_t mask, uint32_t value, uint32_t wanted, int line)
{
    uint32_t lanes = 0;
    meet_warp(AT_EXCHANGE, mask, value, line);
    for (unsigned lane = 0; lane < EMU_LANES; lane++)
        lanes |= (uint32_t)(emu.exchanged[lane] == wanted) << lane;
    return lanes;
}

void emu_atomic_or(uint32_t *word, uint32_t bits)
{
    *word |= bits;
}
