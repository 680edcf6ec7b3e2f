#include "gpu/driver.h"

#include <dlfcn.h>

#include "base/arith.h"

enum pz_status pz_driver_load(struct pz_driver *out, struct pz_error *err)
{
#define SYMBOL(name, suffix, ...) {#name #suffix, offsetof(struct pz_driver, name)},
    static const struct {
        const char *name;
        size_t member;
    } symbols[] = {PZ_CU_FUNCTIONS(SYMBOL)};

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return pz_fail(err, PZ_NOT_FOUND, "no NVIDIA driver: %s", dlerror());
    for (size_t i = 0; i < PZ_COUNT(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return pz_fail(err, PZ_UNSUPPORTED, "the NVIDIA driver is too old: it lacks %s",
                           symbols[i].name);
        memcpy((char *)out + symbols[i].member, &function, sizeof function);
    }
    return PZ_OK;
}

enum pz_status pz_driver_check(const struct pz_driver *driver, const char *name,
                               pz_cu_result result, struct pz_error *err)
{
    if (result == 0)
        return PZ_OK;
    const char *text = NULL;
    if (driver->cuGetErrorString(result, &text) != 0 || !text)
        text = "unknown error";
    return pz_fail(err, result == PZ_CU_ERROR_OUT_OF_MEMORY ? PZ_NO_MEMORY : PZ_IO,
                   "%s: %s (CUDA error %u)", name, text, result);
}
