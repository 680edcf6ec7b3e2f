#include "pack/hdf5_driver.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

struct driver_file {
    H5FD_t base;
    struct pz_hdf5_output *target;
    haddr_t allocated, written;
};

static H5FD_t *driver_open(const char *name, unsigned flags, hid_t fapl, haddr_t highest)
{
    (void)name, (void)flags, (void)highest;
    struct pz_hdf5_output *const *target = H5Pget_driver_info(fapl);
    struct driver_file *file = target ? calloc(1, sizeof *file) : NULL;
    if (!file)
        return NULL;
    file->target = *target;
    return &file->base;
}

static herr_t driver_close(H5FD_t *file)
{
    free(file);
    return 0;
}

static herr_t driver_query(const H5FD_t *file, unsigned long *features)
{
    (void)file;
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
}

static haddr_t driver_get_eoa(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct driver_file *)file)->allocated;
}

static herr_t driver_set_eoa(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((struct driver_file *)file)->allocated = end;
    return 0;
}

static haddr_t driver_get_eof(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct driver_file *)file)->written;
}

static herr_t driver_read(H5FD_t *file, H5FD_mem_t type, hid_t dxpl, haddr_t at, size_t length,
                          void *out)
{
    (void)type, (void)dxpl;
    memset(out, 0, length);
    int fd = ((struct driver_file *)file)->target->output.fd;
    return TEMP_FAILURE_RETRY(pread(fd, out, length, (off_t)at)) < 0 ? -1 : 0;
}

static herr_t driver_write(H5FD_t *base, H5FD_mem_t type, hid_t dxpl, haddr_t at, size_t length,
                           const void *bytes)
{
    (void)type, (void)dxpl;
    struct driver_file *file = (struct driver_file *)base;
    if (file->target->error.status == PZ_OK)
        pz_pack_write(&file->target->output, bytes, length, at, &file->target->error);
    file->written = pz_max(file->written, at + length);
    return 0;
}

static herr_t driver_truncate(H5FD_t *base, hid_t dxpl, hbool_t closing)
{
    (void)dxpl, (void)closing;
    struct driver_file *file = (struct driver_file *)base;
    struct pz_hdf5_output *target = file->target;
    if (target->error.status == PZ_OK && ftruncate(target->output.fd, (off_t)file->allocated) != 0)
        (void)pz_fail_errno(&target->error, errno, "cannot write %s", target->output.name);
    file->written = file->allocated;
    return 0;
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 13, 0)
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED + 1, /* no file records it */
#endif
    .name = "pzfs_descriptor",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(struct pz_hdf5_output *),
    .open = driver_open,
    .close = driver_close,
    .query = driver_query,
    .get_eoa = driver_get_eoa,
    .set_eoa = driver_set_eoa,
    .get_eof = driver_get_eof,
    .read = driver_read,
    .write = driver_write,
    .truncate = driver_truncate,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t pz_hdf5_output_create(struct pz_hdf5_output *target)
{
    hid_t fapl = H5Pcreate(H5P_FILE_ACCESS), file = H5I_INVALID_HID;
    /* Left to itself, HDF5 2 would write formats that the oldest readers lack. */
    if (H5Pset_driver(fapl, H5FDregister(&driver_class), &target) >= 0 &&
        H5Pset_libver_bounds(fapl, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18) >= 0)
        file = H5Fcreate(target->output.name, H5F_ACC_TRUNC, H5P_DEFAULT, fapl);
    H5Pclose(fapl);
    return file;
}
