/* What a process that lives long must not keep from the one that started it. */
#ifndef PZ_BASE_INHERITED_H
#define PZ_BASE_INHERITED_H

#include <stdbool.h>

/* Closes `first` and every descriptor above it. No other thread may be running. */
bool pz_close_from(int first);

#endif
