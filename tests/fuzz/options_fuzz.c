/* Any text after -o either sets values in range or is bad usage. */
#include <stdlib.h>

#include "cli/arguments/options.h"
#include "tests/support/buffers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *list = strndup((const char *)data, size);
    struct pz_options options = {.tree.sources = {.threads = 1, .cache_bytes = 1},
                                 .mounting = size % 2};
    struct pz_error err;

    if (!list)
        return 0;
    enum pz_status status = pz_options_apply(&options, list, &err);
    if (status == PZ_OK)
        CHECK(options.tree.sources.threads > 0 && options.tree.sources.cache_bytes > 0 &&
                  options.tree.listed_views < 1 << PZ_VIEW_COUNT && options.mount.umask <= 0777,
              "%s", list);
    else
        CHECK(status == PZ_USAGE && err.text[0], "%s", list);
    pz_options_clear(&options);
    free(list);
    return 0;
}
