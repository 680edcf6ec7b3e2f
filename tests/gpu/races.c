/*
 * Sees every load and store of the emulated kernels, through clang's trace-loads and trace-stores.
 * It refuses misaligned accesses, reads of shared memory that the block has not written, and
 * conflicting accesses with no barrier between them. As in CUDA, a shuffle or vote is no barrier.
 */
#include <stdlib.h>

#include "tests/gpu/emulator.h"

/* The only zeroed static data that kernels have is their shared memory. */
extern char bss_start[] __asm__("__bss_start") __attribute__((visibility("hidden")));
extern char bss_end[] __asm__("_end") __attribute__((visibility("hidden")));

/* Global memory shares GLOBAL_SLOTS records by address, so far-apart conflicts can be missed. */
enum { GLOBAL_SLOTS = 1 << 17, SEVERAL = 255 };

struct access {
    uint32_t time;
    uint8_t warp, lane; /* either may be SEVERAL, for reads */
};

struct history {
    uintptr_t address;
    struct access write, read;
};

static struct history *shared, *global;
static uint32_t now, launch_began, block_began, block_met, warp_met[EMU_THREADS_MAX / EMU_LANES];

void races_begin_launch(void)
{
    if (!shared) {
        shared = calloc((size_t)(bss_end - bss_start), sizeof *shared);
        global = calloc(GLOBAL_SLOTS, sizeof *global);
        if (!shared || !global)
            emu_fault("out of memory");
    }
    launch_began = ++now;
}

void races_begin_block(void)
{
    block_began = block_met = ++now;
}

void races_block_barrier(void)
{
    block_met = ++now;
}

void races_warp_barrier(unsigned warp)
{
    warp_met[warp] = ++now;
}

/* The checks below run for every byte, and touch only this file's own tables. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

UNCHECKED static bool comes_before(struct access old, struct access self, bool is_shared)
{
    if (old.time < block_began)
        return is_shared || old.time < launch_began;
    if (old.time < block_met)
        return true;
    return old.warp == self.warp && (old.lane == self.lane || old.time < warp_met[self.warp]);
}

UNCHECKED static void record_byte(struct history *history, struct access self, bool is_shared,
                                  bool is_write)
{
    const char *space = is_shared ? "shared" : "global";
    if (!comes_before(history->write, self, is_shared))
        emu_fault("race in %s memory with a write of warp %u, lane %u", space, history->write.warp,
                  history->write.lane);
    bool follows_reads = comes_before(history->read, self, is_shared);
    if (is_write) {
        if (!follows_reads)
            emu_fault("race in %s memory with a read", space);
        history->write = self;
    } else if (is_shared && history->write.time < block_began) {
        emu_fault("read of shared memory that was never written");
    } else if (follows_reads) {
        history->read = self;
    } else if (history->read.time >= block_began) {
        history->read =
            (struct access){now, history->read.warp == self.warp ? self.warp : SEVERAL, SEVERAL};
    }
}

UNCHECKED static void record_access(const char *address, size_t bytes, bool is_write)
{
    if (emu_is_private(address))
        return;
    if ((uintptr_t)address % bytes != 0)
        emu_fault("misaligned access of %zu bytes", bytes);
    unsigned thread = emu_thread();
    struct access self = {now, thread / EMU_LANES, thread % EMU_LANES};
    bool is_shared = address >= bss_start && address < bss_end;
    for (const char *byte = address; byte < address + bytes; byte++) {
        struct history *history =
            is_shared ? &shared[byte - bss_start] : &global[(uintptr_t)byte % GLOBAL_SLOTS];
        if (history->address != (uintptr_t)byte)
            *history = (struct history){.address = (uintptr_t)byte};
        record_byte(history, self, is_shared, is_write);
    }
}

#define DEFINE_HOOK(kind, bytes, is_write)                                                         \
    void on_##kind##bytes(const char *address) __asm__("__sanitizer_cov_" #kind #bytes);           \
    void on_##kind##bytes(const char *address)                                                     \
    {                                                                                              \
        record_access(address, bytes, is_write);                                                   \
    }
#define DEFINE_HOOKS(bytes) DEFINE_HOOK(load, bytes, false) DEFINE_HOOK(store, bytes, true)

DEFINE_HOOKS(1)
DEFINE_HOOKS(2)
DEFINE_HOOKS(4)
DEFINE_HOOKS(8)
DEFINE_HOOKS(16)
