/* Turns bytes from files into text that is safe to show. */
#ifndef PZ_BASE_TEXT_H
#define PZ_BASE_TEXT_H

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* For free(): valid UTF-8 on one line, with control and invalid bytes written as \xNN. */
char *pz_text_line(const char *bytes);

/* A JSON string of any bytes. Those that are not UTF-8 become U+FFFD. */
json_t *pz_text_json(const char *bytes, size_t length);
/* Sets `key` to that string for `text`. 0, or -1 when out of memory. */
int pz_text_json_set(json_t *object, const char *key, const char *text);

/* Such as "1.5 GiB". Returns `out`. */
enum { PZ_SIZE_TEXT_MAX = 16 };
const char *pz_text_size(uint64_t bytes, char out[PZ_SIZE_TEXT_MAX]);

/* asprintf() that returns the string, or NULL when out of memory. */
__attribute__((format(printf, 1, 2))) char *pz_text_format(const char *format, ...);

#endif
