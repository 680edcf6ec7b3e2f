/* A progress bar on standard error, drawn only on a terminal. Any thread may call. */
#ifndef PZ_CLI_COMMANDS_PROGRESS_BAR_H
#define PZ_CLI_COMMANDS_PROGRESS_BAR_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct pz_progress_bar {
    pthread_mutex_t lock;
    const char *label;
    uint64_t total, done; /* in bytes */
    uint64_t started_ms, drawn_ms;
    bool wanted, visible;
};

/* `label` is borrowed. Nothing shows for a job that ends within a moment. */
void pz_progress_bar_start(struct pz_progress_bar *progress, const char *label,
                           uint64_t total_bytes);
void pz_progress_bar_add(struct pz_progress_bar *progress, uint64_t bytes);
/* Writes a line to standard output without tearing the bar. */
void pz_progress_bar_print(struct pz_progress_bar *progress, const char *line);
void pz_progress_bar_end(struct pz_progress_bar *progress); /* Erases the bar. */

#endif
