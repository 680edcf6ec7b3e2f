/* Compiles only if gpu/driver.h agrees with the toolkit. nvcc supplies the header. */
#include "gpu/driver.h"

#if __has_include(<cuda.h>) || defined(__NVCC__)
#include <cuda.h>

#define TEXT(symbol) #symbol
#define EXPANDED_TEXT(name) TEXT(name)

/* cuda.h maps each name to the symbol of its current version. */
#define CHECK(name, suffix, ...)                                                                   \
    _Static_assert(sizeof EXPANDED_TEXT(name) == sizeof #name #suffix, "the symbol of " #name);    \
    _Static_assert(                                                                                \
        __builtin_types_compatible_p(__typeof__(name##suffix), pz_cu_result(__VA_ARGS__)),         \
        "the type of " #name);
PZ_CU_FUNCTIONS(CHECK)

#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(PZ_CU_ERROR_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(PZ_CU_ERROR_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY);
SAME(PZ_CU_ERROR_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
SAME(PZ_CU_ERROR_NOT_READY, CUDA_ERROR_NOT_READY);
SAME(PZ_CU_ATTRIBUTE_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
SAME(PZ_CU_COMPUTE_MODE_SHARED, CU_COMPUTEMODE_DEFAULT);
SAME(PZ_CU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(PZ_CU_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC);
SAME(PZ_CU_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
#endif
