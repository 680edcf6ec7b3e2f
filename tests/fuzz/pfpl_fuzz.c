/* A whole PFPL stream. */
#include "tests/fuzz/lc_stream.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_stream(PZ_KIND_PFPL, data, size);
    return 0;
}
