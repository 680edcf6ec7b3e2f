#include "pack/hdf5_driver.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

struct sink_file {
    H5FD_t base;
    struct pz_hdf5_output *sink;
    haddr_t allocated, written;
};

static H5FD_t *sink_open(const char *name, unsigned flags, hid_t fapl, haddr_t highest)
{
    (void)name, (void)flags, (void)highest;
    struct pz_hdf5_output *const *sink = H5Pget_driver_info(fapl);
    struct sink_file *file = sink ? calloc(1, sizeof *file) : NULL;
    if (!file)
        return NULL;
    file->sink = *sink;
    return &file->base;
}

static herr_t sink_close(H5FD_t *file)
{
    free(file);
    return 0;
}

static herr_t sink_query(const H5FD_t *file, unsigned long *features)
{
    (void)file;
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
}

static haddr_t sink_get_eoa(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct sink_file *)file)->allocated;
}

static herr_t sink_set_eoa(H5FD_t *file, H5FD_mem_t type, haddr_t end)
{
    (void)type;
    ((struct sink_file *)file)->allocated = end;
    return 0;
}

static haddr_t sink_get_eof(const H5FD_t *file, H5FD_mem_t type)
{
    (void)type;
    return ((const struct sink_file *)file)->written;
}

static herr_t sink_read(H5FD_t *file, H5FD_mem_t type, hid_t dxpl, haddr_t at, size_t length,
                        void *out)
{
    (void)type, (void)dxpl;
    memset(out, 0, length);
    int fd = ((struct sink_file *)file)->sink->output.fd;
    return TEMP_FAILURE_RETRY(pread(fd, out, length, (off_t)at)) < 0 ? -1 : 0;
}

static herr_t sink_write(H5FD_t *base, H5FD_mem_t type, hid_t dxpl, haddr_t at, size_t length,
                         const void *bytes)
{
    (void)type, (void)dxpl;
    struct sink_file *file = (struct sink_file *)base;
    if (file->sink->error.status == PZ_OK)
        pz_pack_write(&file->sink->output, bytes, length, at, &file->sink->error);
    file->written = pz_max(file->written, at + length);
    return 0;
}

static herr_t sink_truncate(H5FD_t *base, hid_t dxpl, hbool_t closing)
{
    (void)dxpl, (void)closing;
    struct sink_file *file = (struct sink_file *)base;
    struct pz_hdf5_output *sink = file->sink;
    if (sink->error.status == PZ_OK && ftruncate(sink->output.fd, (off_t)file->allocated) != 0)
        (void)pz_fail_errno(&sink->error, errno, "cannot write %s", sink->output.name);
    file->written = file->allocated;
    return 0;
}

static const H5FD_class_t sink_class = {
#if H5_VERSION_GE(1, 13, 0)
    .version = H5FD_CLASS_VERSION,
    .value = H5_VFD_RESERVED + 1, /* no file records it */
#endif
    .name = "pzfs_sink",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG,
    .fapl_size = sizeof(struct pz_hdf5_output *),
    .open = sink_open,
    .close = sink_close,
    .query = sink_query,
    .get_eoa = sink_get_eoa,
    .set_eoa = sink_set_eoa,
    .get_eof = sink_get_eof,
    .read = sink_read,
    .write = sink_write,
    .truncate = sink_truncate,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t pz_hdf5_output_create(struct pz_hdf5_output *sink)
{
    hid_t fapl = H5Pcreate(H5P_FILE_ACCESS), file = H5I_INVALID_HID;
    /* Left to itself, HDF5 2 would write formats that the oldest readers lack. */
    if (H5Pset_driver(fapl, H5FDregister(&sink_class), &sink) >= 0 &&
        H5Pset_libver_bounds(fapl, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18) >= 0)
        file = H5Fcreate(sink->output.name, H5F_ACC_TRUNC, H5P_DEFAULT, fapl);
    H5Pclose(fapl);
    return file;
}
