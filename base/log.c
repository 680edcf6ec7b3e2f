#include "base/log.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <time.h>

#include "base/counters.h"
#include "base/table.h"
#include "base/text.h"

enum { LINES_KEPT = 1000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum pz_log_echo echo_to;
static size_t next;
static struct {
    uint64_t hash;
    time_t when;
    char *text;
} lines[LINES_KEPT];

void pz_log_set_echo(enum pz_log_echo echo)
{
    echo_to = echo;
    if (echo == PZ_LOG_SYSLOG)
        openlog("pzfs", LOG_PID, LOG_USER);
}

/* False if the log holds the line already. */
static bool record(const char *text)
{
    uint64_t hash = pz_hash_text(0, text);
    bool is_new = true;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < LINES_KEPT && is_new; i++)
        is_new = !lines[i].text || lines[i].hash != hash;
    if (is_new) {
        free(lines[next].text);
        lines[next].hash = hash;
        lines[next].when = time(NULL);
        lines[next].text = strdup(text);
        next = (next + 1) % LINES_KEPT;
    }
    pthread_mutex_unlock(&lock);
    return is_new;
}

static void add_line(const struct pz_error *err, enum pz_log_echo echo)
{
    char *text = err->status == PZ_INTERRUPTED ? NULL : pz_text_line(err->text);

    if (text && record(text)) {
        pz_count(PZ_ERRORS, 1);
        if (echo == PZ_LOG_STDERR)
            fprintf(stderr, "pzfs: %s\n", text);
        else if (echo == PZ_LOG_SYSLOG)
            syslog(LOG_WARNING, "%s", text);
    }
    free(text);
}

void pz_log(const struct pz_error *err)
{
    add_line(err, echo_to);
}

void pz_log_aloud(const struct pz_error *err)
{
    add_line(err, echo_to == PZ_LOG_QUIET ? PZ_LOG_STDERR : echo_to);
}

char *pz_log_text(void)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    pthread_mutex_lock(&lock);
    for (size_t age = 0; age < LINES_KEPT; age++) {
        size_t i = (next + age) % LINES_KEPT;
        char stamp[32];
        struct tm utc;
        if (!lines[i].text)
            continue;
        strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&lines[i].when, &utc));
        fprintf(out, "%s %s\n", stamp, lines[i].text);
    }
    pthread_mutex_unlock(&lock);
    fclose(out);
    return text;
}
