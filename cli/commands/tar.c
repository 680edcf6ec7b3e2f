#include "cli/commands/tar.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"

struct header {
    char path[100], mode[8], user[8], group[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[8], unused[247];
};
_Static_assert(sizeof(struct header) == PZ_TAR_BLOCK, "a header is one block");

/* Members that hold a name which does not fit into the header after them. */
enum { LONG_PATH = 'L', LONG_TARGET = 'K' };

/* Octal digits and a zero byte where they fit, and otherwise big-endian bytes after a set bit. */
static void put_number(char *field, size_t room, uint64_t value)
{
    bool is_octal = value >> 3 * (room - 1) == 0;

    for (size_t i = room - is_octal; i-- > 0; value >>= is_octal ? 3 : 8)
        field[i] = (char)(is_octal ? '0' + value % 8 : value);
    if (!is_octal)
        field[0] = (char)0x80;
}

static size_t put_header(const struct pz_tar_member *member, char type, char *out)
{
    struct header header = {.type = type, .magic = "ustar  "};
    unsigned sum = 0;

    memcpy(header.path, member->path, strnlen(member->path, sizeof header.path));
    memcpy(header.target, member->target, strnlen(member->target, sizeof header.target));
    put_number(header.mode, sizeof header.mode, type == PZ_TAR_FILE ? 0644 : 0755);
    put_number(header.user, sizeof header.user, getuid());
    put_number(header.group, sizeof header.group, getgid());
    put_number(header.size, sizeof header.size, member->size);
    put_number(header.modified, sizeof header.modified, member->modified_seconds);
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    memcpy(out, &header, sizeof header);
    return sizeof header;
}

static size_t put_if_long(const char *name, char type, char *out)
{
    struct pz_tar_member holder = {.path = "././@LongLink", .target = "", .size = strlen(name) + 1};
    size_t padded = pz_round_up(holder.size, PZ_TAR_BLOCK);

    if (holder.size <= sizeof(struct header){0}.path)
        return 0;
    memset(out + PZ_TAR_BLOCK, 0, padded);
    memcpy(out + PZ_TAR_BLOCK, name, holder.size);
    return put_header(&holder, type, out) + padded;
}

size_t pz_tar_header(const struct pz_tar_member *member, char out[PZ_TAR_HEADER_MAX])
{
    size_t used = put_if_long(member->target, LONG_TARGET, out);

    used += put_if_long(member->path, LONG_PATH, out + used);
    return used + put_header(member, (char)member->type, out + used);
}
