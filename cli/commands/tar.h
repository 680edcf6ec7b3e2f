/* The headers of GNU tar's format, which has no limit on names or sizes. */
#ifndef PZ_CLI_COMMANDS_TAR_H
#define PZ_CLI_COMMANDS_TAR_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* A member's bytes are padded with zeros to whole blocks, and two blocks of zeros end the stream.
 */
enum { PZ_TAR_BLOCK = 512, PZ_TAR_HEADER_MAX = 3 * PZ_TAR_BLOCK + 2 * PATH_MAX };

enum pz_tar_type { PZ_TAR_FILE = '0', PZ_TAR_SYMLINK = '2', PZ_TAR_DIRECTORY = '5' };

struct pz_tar_member {
    enum pz_tar_type type;
    const char *path, *target; /* shorter than PATH_MAX; the target is "" but for a link */
    uint64_t size, modified_seconds;
};

/* Returns how many bytes it wrote, which are whole blocks. */
size_t pz_tar_header(const struct pz_tar_member *member, char out[PZ_TAR_HEADER_MAX]);

#endif
