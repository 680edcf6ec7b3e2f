/* Values as people type them. Failures are PZ_USAGE; callers add the option's name. */
#ifndef PZ_CLI_ARGUMENTS_PARSE_H
#define PZ_CLI_ARGUMENTS_PARSE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A whole number from `lowest` to `highest`, in base 10 or 8. */
enum pz_status pz_parse_number(const char *text, int base, uint64_t lowest, uint64_t highest,
                               uint64_t *out, struct pz_error *err);

/* Such as 4096, 512M, 2g, 64kB or 1.5GiB. Every unit is a power of 1024. */
enum pz_status pz_parse_size(const char *text, uint64_t *out, struct pz_error *err);

/* The place of `text`, in any letter case, among `choices`, which end with NULL. */
enum pz_status pz_parse_choice(const char *text, const char *const *choices, unsigned *out,
                               struct pz_error *err);

/* Finds the word that was probably meant among those offered. */
struct pz_suggestion {
    const char *typed;
    size_t length;
    const char *best; /* NULL while nothing has come close */
    size_t distance;
};

struct pz_suggestion pz_suggestion_for(const char *typed, size_t length);
void pz_suggestion_offer(struct pz_suggestion *suggestion, const char *word);

#endif
