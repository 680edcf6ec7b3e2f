#include "tests/support/buffers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"

enum { JUNK = 0xA5 };

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The mapping is a page that holds its length, the buffer's pages, and the guard page. */
uint8_t *guarded_new(size_t bytes)
{
    size_t page = page_bytes();
    size_t length = pz_round_up(bytes, page) + 2 * page;
    uint8_t *map = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(map != MAP_FAILED, "cannot map %zu bytes", length);
    uint8_t *guard = map + length - page;
    pz_store_le64(map, length);
    CHECK(mprotect(map, page, PROT_READ) == 0 && mprotect(guard, page, PROT_NONE) == 0,
          "cannot protect a guard page");
    return memset(guard - bytes, JUNK, bytes);
}

uint8_t *guarded_copy(const void *from, size_t bytes)
{
    uint8_t *copy = guarded_new(bytes);

    return bytes ? memcpy(copy, from, bytes) : copy;
}

uint8_t *guarded_input(const void *from, size_t bytes)
{
    uint8_t *copy = guarded_new(bytes + PZ_SLACK);

    return bytes ? memcpy(copy, from, bytes) : copy;
}

void guarded_free(const void *buffer)
{
    if (!buffer)
        return;
    size_t page = page_bytes();
    uint8_t *map = (uint8_t *)buffer - (uintptr_t)buffer % page - page;
    munmap(map, pz_load_le64(map));
}

/* SplitMix64, for which every seed is good. */
uint64_t rng_next(struct rng *rng)
{
    uint64_t mixed = rng->state += 0x9E3779B97F4A7C15;

    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
}

uint64_t rng_below(struct rng *rng, uint64_t limit)
{
    return rng_next(rng) % limit;
}

void rng_fill(struct rng *rng, void *to, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = rng_next(rng);
        memcpy((uint8_t *)to + at, &word, pz_min(sizeof word, bytes - at));
    }
}

uint8_t *guarded_file(const char *path, size_t *bytes)
{
    FILE *file = fopen(path, "rb");
    struct stat status;

    CHECK(file && fstat(fileno(file), &status) == 0, "cannot open %s", path);
    *bytes = (size_t)status.st_size;
    uint8_t *content = guarded_new(*bytes + PZ_SLACK);
    CHECK(fread(content, 1, *bytes, file) == *bytes && fclose(file) == 0, "cannot read %s", path);
    return content;
}

void check_failed(const char *file, int line, const char *condition, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)fprintf(stderr, "%s:%d: not true: %s: ", file, line, condition);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}
