/* The log of recent failures, as `.pzfs/errors` shows it. Any thread may call. */
#ifndef PZ_BASE_LOG_H
#define PZ_BASE_LOG_H

#include "base/error.h"

enum pz_log_echo { PZ_LOG_QUIET, PZ_LOG_STDERR, PZ_LOG_SYSLOG };

/* Where lines go besides `.pzfs/errors`. The default is PZ_LOG_QUIET. */
void pz_log_set_echo(enum pz_log_echo echo);

/* Adds one line, unless the log already holds it. Interruptions are not failures. */
void pz_log(const struct pz_error *err);
/* The same for a failure that no caller will report, so it is echoed even if the log is quiet. */
void pz_log_aloud(const struct pz_error *err);

/* The log, oldest line first, for free(). NULL when out of memory. */
char *pz_log_text(void);

#endif
