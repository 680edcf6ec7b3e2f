/* What the text headers that describe a raw file beside them have in common. */
#ifndef PZ_FS_VIEWS_DETACHED_H
#define PZ_FS_VIEWS_DETACHED_H

#include "fs/views/format.h"

/* Writes the raw file's name, or a spelling of it that readers take as it is. Returns its length.
 */
size_t pz_detached_write_name(const char *raw_name, FILE *head);

#endif
