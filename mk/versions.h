/* The oldest releases that pzfs builds with. make only preprocesses this, and reports each NEED. */
#include <H5public.h>
#include <features.h>
#include <jansson.h>
#include <zfp.h>
#include <zstd.h>

#if __GLIBC__ == 2 && __GLIBC_MINOR__ < 28
NEED("glibc 2.28")
#endif
#if !defined(__clang__) && __GNUC__ < 8
NEED("gcc 8")
#endif
#if PZ_FUSE_MINOR < 3
NEED("libfuse 3.3")
#endif
#if !H5_VERSION_GE(1, 10, 5)
NEED("HDF5 1.10.5")
#endif
#if JANSSON_VERSION_HEX < 0x020b00
NEED("jansson 2.11")
#endif
#if ZFP_VERSION_MAJOR == 0 && ZFP_VERSION < 0x055
NEED("zfp 0.5.5")
#endif
#if ZSTD_VERSION_NUMBER < 10400
NEED("zstd 1.4")
#endif
