#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/arith.h"

static locale_t utf8;

static void load_locale(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* The length of the character at `bytes`, or 0 if there is none. */
static size_t next_character(const char *bytes, size_t length, wchar_t *character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    mbstate_t state = {0};

    *character = (unsigned char)*bytes;
    if (*character < 0x80)
        return 1;
    pthread_once(&once, load_locale);
    locale_t before = uselocale(utf8);
    size_t used = mbrtowc(character, bytes, length, &state);
    uselocale(before);
    return used <= 4 && *character <= 0x10ffff ? used : 0;
}

char *pz_text_line(const char *bytes)
{
    size_t length = strlen(bytes);
    char *line = malloc(4 * length + 1), *out = line;

    if (!line)
        return NULL;
    for (size_t at = 0; at < length;) {
        wchar_t c;
        size_t used = next_character(bytes + at, length - at, &c);
        if (used && c >= 0x20 && (c < 0x7f || c >= 0xa0)) {
            out = mempcpy(out, bytes + at, used);
            at += used;
        } else {
            out += sprintf(out, "\\x%02x", (unsigned char)bytes[at++]);
        }
    }
    *out = '\0';
    return line;
}

json_t *pz_text_json(const char *bytes, size_t length)
{
    char *text = malloc(3 * length + 1), *out = text;

    if (!text)
        return NULL;
    for (size_t at = 0; at < length;) {
        wchar_t c;
        size_t used = next_character(bytes + at, length - at, &c);
        out = used ? mempcpy(out, bytes + at, used) : mempcpy(out, "\xef\xbf\xbd", 3);
        at += used ? used : 1;
    }
    json_t *string = json_stringn(text, (size_t)(out - text));
    free(text);
    return string;
}

int pz_text_json_set(json_t *object, const char *key, const char *text)
{
    return json_object_set_new(object, key, pz_text_json(text, strlen(text)));
}

const char *pz_text_size(uint64_t bytes, char out[PZ_SIZE_TEXT_MAX])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024 && unit + 1 < PZ_COUNT(units); unit++)
        value /= 1024;
    snprintf(out, PZ_SIZE_TEXT_MAX, "%.*f %s", unit && value < 100, value, units[unit]);
    return out;
}

char *pz_text_format(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return length < 0 ? NULL : text;
}
