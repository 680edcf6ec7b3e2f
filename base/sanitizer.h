/* Builds with a sanitizer. `make SANITIZE=...` sets PZ_SANITIZED to 1. */
#ifndef PZ_BASE_SANITIZER_H
#define PZ_BASE_SANITIZER_H

#ifndef PZ_SANITIZED
#define PZ_SANITIZED 0
#endif

#if PZ_SANITIZED
#include <sanitizer/asan_interface.h> /* its macros do nothing under the other sanitizers */
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

#endif
