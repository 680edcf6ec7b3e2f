#include "cli/commands/progress_bar.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"
#include "base/wait.h"

enum { REDRAW_MS = 100, BAR_WIDTH = 20, USUAL_COLUMNS = 80, LONGEST_SECONDS = 100 * 3600 - 1 };

#define ERASE_TO_END "\033[K"

void pz_progress_bar_start(struct pz_progress_bar *progress, const char *label,
                           uint64_t total_bytes)
{
    uint64_t now = pz_now_ms();

    *progress = (struct pz_progress_bar){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .label = label,
        .total = total_bytes,
        .started_ms = now,
        .drawn_ms = now,
        .wanted = isatty(STDERR_FILENO),
    };
}

static int terminal_columns(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

static void draw(struct pz_progress_bar *progress, uint64_t now)
{
    double share = (double)progress->done / (double)pz_max(progress->total, progress->done);
    double seconds = (double)(now - progress->started_ms) / 1000;
    double estimate = seconds * (1 - share) / share + 0.5;
    unsigned left = estimate < LONGEST_SECONDS ? (unsigned)estimate : LONGEST_SECONDS;
    char bar[BAR_WIDTH + 1] = "";
    char total[PZ_SIZE_TEXT_MAX];
    char rate[PZ_SIZE_TEXT_MAX];
    char line[160];

    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    snprintf(line, sizeof line, "%s [%-*s] %3d%% of %s, %s/s, %u:%02u:%02u left", progress->label,
             BAR_WIDTH, bar, (int)(share * 100), pz_text_size(progress->total, total),
             pz_text_size(pz_mul_capped(progress->done / (now - progress->started_ms), 1000), rate),
             left / 3600, left / 60 % 60, left % 60);
    /* A line that wraps could not be drawn over. */
    fprintf(stderr, "\r%.*s" ERASE_TO_END, terminal_columns() - 1, line);
    progress->drawn_ms = now;
    progress->visible = true;
}

static void erase(struct pz_progress_bar *progress)
{
    if (progress->visible)
        fputs("\r" ERASE_TO_END, stderr);
    progress->visible = false;
}

void pz_progress_bar_add(struct pz_progress_bar *progress, uint64_t bytes)
{
    if (!progress->wanted || bytes == 0)
        return;
    pthread_mutex_lock(&progress->lock);
    uint64_t now = pz_now_ms();
    progress->done += pz_min(bytes, UINT64_MAX - progress->done);
    if (now - progress->drawn_ms >= REDRAW_MS)
        draw(progress, now);
    pthread_mutex_unlock(&progress->lock);
}

void pz_progress_bar_print(struct pz_progress_bar *progress, const char *line)
{
    pthread_mutex_lock(&progress->lock);
    erase(progress);
    puts(line);
    fflush(stdout);
    pthread_mutex_unlock(&progress->lock);
}

void pz_progress_bar_end(struct pz_progress_bar *progress)
{
    erase(progress);
    pthread_mutex_destroy(&progress->lock);
}
