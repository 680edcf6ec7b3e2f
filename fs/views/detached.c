#include "fs/views/detached.h"

#include <string.h>
#include <strings.h>

/*
 * Neither format can quote a name. Their readers take `%` or four words for a pattern of numbered
 * files, LIST for a list, `~` and `C:` for absolute paths, `\` for a separator and `:=` for a key,
 * and they drop blanks, `=` and `:` from the start.
 */
static bool is_misread(const char *name)
{
    unsigned spaces = 0;

    for (const char *c = name; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '%' || *c == '\\')
            return true;
        spaces += *c == ' ';
    }
    return spaces >= 3 || strchr(" =:~", name[0]) || name[1] == ':' || strstr(name, ":=") ||
           strncasecmp(name, "LIST", 4) == 0;
}

size_t pz_detached_write_name(const char *raw_name, FILE *head)
{
    if (!is_misread(raw_name)) {
        fputs(raw_name, head);
        return strlen(raw_name);
    }
    fputs(PZ_VIEW_HEX_PREFIX, head);
    for (const char *at = raw_name; *at; at++)
        fprintf(head, "%02x", (unsigned char)*at);
    return strlen(PZ_VIEW_HEX_PREFIX) + 2 * strlen(raw_name);
}
