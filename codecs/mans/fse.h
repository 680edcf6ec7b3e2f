/* The blocks of R-mode, which are those of the FiniteStateEntropy library. */
#ifndef PZ_CODECS_MANS_FSE_H
#define PZ_CODECS_MANS_FSE_H

#include "codecs/mans/kernels.h"

/* Gives each of the table's cells its symbol. */
void pz_fse_spread(const struct pz_fse_counts *counts, uint8_t symbols[1 << PZ_FSE_LOG_MAX]);

/* Readies all of `run` but `out`. `body` follows its block's header and has PZ_SLACK after it. */
enum pz_status pz_fse_start(struct pz_fse_run *run, const uint8_t *body, size_t body_bytes,
                            struct pz_error *err);

/* Decodes 1 to PZ_FSE_RUNS_MAX runs of `bytes` bytes each, at least 2. False if one is damaged. */
bool pz_fse_decode(const struct pz_mans_kernels *kernels, struct pz_fse_run *runs, size_t count,
                   size_t bytes);

/* What pz_fse_encode() may write beyond the size of its input, header and junk included. */
enum { PZ_FSE_ENCODE_MARGIN = 1024 };

/* Writes a block of 1 to PZ_FSE_BLOCK bytes with its header, and yields their size. */
size_t pz_fse_encode(const uint8_t *in, size_t bytes, uint8_t *out);

#endif
