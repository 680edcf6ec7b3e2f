#include "cli/arguments/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/arith.h"

enum pz_status pz_parse_number(const char *text, int base, uint64_t lowest, uint64_t highest,
                               uint64_t *out, struct pz_error *err)
{
    char *end;

    errno = 0;
    *out = strtoull(text, &end, base);
    if (isdigit((unsigned char)*text) && !*end && !errno && *out >= lowest && *out <= highest)
        return PZ_OK;
    if (base == 8)
        return pz_fail(err, PZ_USAGE, "\"%s\" is not an octal number from %" PRIo64 " to %" PRIo64,
                       text, lowest, highest);
    return pz_fail(err, PZ_USAGE, "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, text,
                   lowest, highest);
}

enum pz_status pz_parse_size(const char *text, uint64_t *out, struct pz_error *err)
{
    static const char units[] = "kmgtp";
    char *end;
    double size = strtod(text, &end);
    bool plain = end > text && end == text + strspn(text, "0123456789.");

    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    if (unit) {
        size *= (double)(PZ_KIB << (10 * (unit - units)));
        end += tolower((unsigned char)end[1]) == 'i' ? 2 : 1;
    }
    if (!plain || (*end && strcasecmp(end, "b") != 0))
        return pz_fail(err, PZ_USAGE, "\"%s\" is not a size such as 512M, 2g or 1.5GiB", text);
    if (size >= 0x1p62)
        return pz_fail(err, PZ_USAGE, "%s is too large", text);
    *out = (uint64_t)size;
    return PZ_OK;
}

enum pz_status pz_parse_choice(const char *text, const char *const *choices, unsigned *out,
                               struct pz_error *err)
{
    char list[256] = "";

    for (unsigned i = 0; choices[i]; i++) {
        size_t used = strlen(list);
        const char *separator = choices[i + 1] ? ", " : " or ";

        if (strcasecmp(text, choices[i]) == 0) {
            *out = i;
            return PZ_OK;
        }
        snprintf(list + used, sizeof list - used, "%s%s", i ? separator : "", choices[i]);
    }
    return pz_fail(err, PZ_USAGE, "expected %s, not \"%s\"", list, text);
}

enum { WORD_MAX = 32 };

/* The edits that turn one into the other. Swapping neighbours is one edit, and case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t edits[WORD_MAX + 1][WORD_MAX + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            uint64_t best = i + j;

            if (i > 0 && j > 0) {
                best = pz_min(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = pz_min(best, edits[i - 1][j - 1] + !!strncasecmp(a + i - 1, b + j - 1, 1));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = pz_min(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[a_length][b_length];
}

struct pz_suggestion pz_suggestion_for(const char *typed, size_t length)
{
    return (struct pz_suggestion){.typed = typed, .length = length, .distance = SIZE_MAX};
}

void pz_suggestion_offer(struct pz_suggestion *suggestion, const char *word)
{
    size_t typed = suggestion->length;
    size_t length = strlen(word);

    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edit_distance(suggestion->typed, typed, word, length);
    bool abbreviates = typed >= 4 && strncasecmp(suggestion->typed, word, typed) == 0;
    if ((distance <= pz_max(typed, length) / 3 || abbreviates) && distance < suggestion->distance) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
