#include "formats/hdf5/worker/driver.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/hdf5/worker/shared.h"
#include "store/filesystem.h"

enum {
    /* Metadata comes in pieces of a few hundred bytes, which slow storage would charge for. */
    BLOCK_BYTES = 16384,
    BLOCKS = 16,
    DRIVER_NUMBER = 511, /* from the range that HDF5 leaves to private drivers */
};

struct file {
    H5FD_t base;
    int fd;
    bool growing, streamed;
    uint64_t serial;
    uint64_t size;
    haddr_t end_of_addresses;
};

struct block {
    uint64_t serial; /* of its file; 0 when unused */
    uint64_t address;
    uint8_t bytes[BLOCK_BYTES];
};

static struct block blocks[BLOCKS];
static size_t next_block;
static struct pz_range recently_read;

static const struct file *offered;    /* what the next open may have */
static struct pz_chunk_place *wanted; /* a read into this is recorded there, not made */
static struct {
    uint64_t address; /* far past any file, and never used twice, since libhdf5 caches by it */
    const uint8_t *bytes;
    size_t length; /* 0 unless pz_driver_open_header() is at work */
} made_up = {.address = (uint64_t)1 << 62};
static uint64_t bytes_read;
static int failure;
static struct pz_file_sample samples[PZ_HDF5_SAMPLES];
static size_t next_sample;

void pz_driver_reset(void)
{
    bytes_read = 0;
    failure = 0;
    memset(samples, 0, sizeof samples);
}

void pz_driver_samples(struct pz_file_sample out[PZ_HDF5_SAMPLES])
{
    memcpy(out, samples, sizeof samples);
}

int pz_driver_failure(void)
{
    return failure;
}

/* Zeros stand for what lies past the end of the file. Returns the bytes that were there, or -1. */
static ssize_t read_padded(const struct file *file, uint8_t *out, size_t length, uint64_t address)
{
    size_t done = 0;
    ssize_t got = 1;
    pz_heartbeat_reading(true);
    if (file->streamed)
        pz_filesystem_read_up_to(file->fd, &recently_read,
                                 (struct pz_range){address, address + length});
    while (got > 0 && done < length && (file->growing || address + done < file->size)) {
        got = pread(file->fd, out + done, length - done, (off_t)(address + done));
        done += got > 0 ? (size_t)got : 0;
    }
    pz_heartbeat_reading(false);
    if (got < 0) {
        failure = errno;
        return -1;
    }
    memset(out + done, 0, length - done);

    /* Reading more than the file holds suggests a cycle, so it no longer counts as progress. */
    bytes_read += length;
    if (bytes_read <= file->size)
        pz_heartbeat_step();
    return (ssize_t)done;
}

static bool read_metadata(const struct file *file, uint8_t *out, size_t length, uint64_t address)
{
    /* libhdf5 reads a live file's metadata again when a checksum shows it half written. */
    if (file->growing || length > BLOCK_BYTES / 2)
        return read_padded(file, out, length, address) >= 0;

    struct block *block = blocks;
    while (block < blocks + BLOCKS &&
           !(block->serial == file->serial && block->address <= address &&
             address + length <= block->address + BLOCK_BYTES))
        block++;
    if (block == blocks + BLOCKS) {
        block = &blocks[next_block++ % BLOCKS];
        block->serial = 0;
        block->address = address - address % (BLOCK_BYTES / 4);
        if (read_padded(file, block->bytes, BLOCK_BYTES, block->address) < 0)
            return false;
        block->serial = file->serial;
    }
    memcpy(out, block->bytes + (address - block->address), length);
    samples[next_sample++ % PZ_HDF5_SAMPLES] = pz_file_sample_of(out, length, address);
    return true;
}

static herr_t complain(const char *text)
{
    H5Epush2(H5E_DEFAULT, __FILE__, "driver", 0, H5E_ERR_CLS, H5E_VFL, H5E_READERROR, "%s", text);
    return -1;
}

static herr_t driver_read(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address,
                          size_t length, void *out)
{
    (void)transfer;
    const struct file *file = (const struct file *)base;
    uint64_t end;
    if (!pz_add(address, length, &end) || end > INT64_MAX - BLOCK_BYTES)
        return complain("an address is out of range");
    if (wanted && out == wanted) {
        wanted->address = address;
        wanted->bytes = length;
        return 0;
    }
    if (address >= made_up.address && end <= made_up.address + made_up.length) {
        memcpy(out, made_up.bytes + (address - made_up.address), length);
        return 0;
    }
    if (type != H5FD_MEM_DRAW)
        return read_metadata(file, out, length, address) ? 0 : -1;
    if (read_padded(file, out, length, address) != (ssize_t)length)
        return complain("the data runs past the end of the file");
    return 0;
}

static herr_t driver_write(H5FD_t *base, H5FD_mem_t type, hid_t transfer, haddr_t address,
                           size_t length, const void *bytes)
{
    (void)base, (void)type, (void)transfer, (void)address, (void)length, (void)bytes;
    return complain("the file is read-only");
}

static H5FD_t *driver_open(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    (void)name, (void)flags, (void)access, (void)limit;
    struct file *file = offered ? malloc(sizeof *file) : NULL;
    if (!file)
        return NULL;
    *file = *offered;
    return &file->base;
}

static herr_t driver_close(H5FD_t *base)
{
    free(base);
    return 0;
}

static herr_t driver_query(const H5FD_t *base, unsigned long *features)
{
    (void)base;
    *features = H5FD_FEAT_SUPPORTS_SWMR_IO;
    return 0;
}

static haddr_t driver_get_eoa(const H5FD_t *base, H5FD_mem_t type)
{
    (void)type;
    return made_up.length ? made_up.address + made_up.length
                          : ((const struct file *)base)->end_of_addresses;
}

static herr_t driver_set_eoa(H5FD_t *base, H5FD_mem_t type, haddr_t address)
{
    (void)type;
    ((struct file *)base)->end_of_addresses = address;
    return 0;
}

static haddr_t driver_get_eof(const H5FD_t *base, H5FD_mem_t type)
{
    (void)type;
    return ((const struct file *)base)->size;
}

static herr_t driver_get_handle(H5FD_t *base, hid_t access, void **handle)
{
    (void)access;
    *handle = base;
    return 0;
}

hid_t pz_driver_access_list(void)
{
    static const H5FD_class_t driver = {
#ifdef H5FD_CLASS_VERSION
        .version = H5FD_CLASS_VERSION,
        .value = DRIVER_NUMBER,
#endif
        .name = "pzfs",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_STRONG,
        .open = driver_open,
        .close = driver_close,
        .query = driver_query,
        .get_eoa = driver_get_eoa,
        .set_eoa = driver_set_eoa,
        .get_eof = driver_get_eof,
        .get_handle = driver_get_handle,
        .read = driver_read,
        .write = driver_write,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    hid_t id = H5FDregister(&driver);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    return id >= 0 && access >= 0 && H5Pset_driver(access, id, NULL) >= 0 ? access : -1;
}

/* What the superblock says of a writer. Only its version 3 keeps that up to date. */
static enum pz_status read_marks(const struct file *file, unsigned *marks, uint64_t *marks_at,
                                 struct pz_error *err)
{
    enum { VERSION_AT = 8, MARKS_AT = 11 };
    uint8_t head[MARKS_AT + 1];
    for (uint64_t at = 0; at < file->size; at = pz_hdf5_next_superblock(at)) {
        if (!read_metadata(file, head, sizeof head, at))
            return pz_fail_errno(err, failure, "cannot read it");
        if (memcmp(head, PZ_HDF5_SIGNATURE, sizeof PZ_HDF5_SIGNATURE - 1) == 0) {
            *marks = head[VERSION_AT] >= 3 ? head[MARKS_AT] : 0;
            *marks_at = at + MARKS_AT;
            return PZ_OK;
        }
    }
    return pz_fail(err, PZ_DAMAGED, "not an HDF5 file: %s",
                   file->size ? "it has no HDF5 signature" : "it is empty");
}

/*
 * A file that is spread over several names its driver just after the superblock. libhdf5 compares
 * sizes before it looks there, and calls the file truncated.
 */
static enum pz_status explain_failure(const struct file *file, uint64_t superblock_at,
                                      struct pz_error *err)
{
    uint8_t head[512];
    pz_h5_describe_failure(err, "cannot open it as HDF5");
    if (!read_metadata(file, head, sizeof head, superblock_at))
        return pz_error_status(err);
    if (memmem(head, sizeof head, "NCSAfami", 8))
        return pz_fail(err, PZ_UNSUPPORTED,
                       "it is the first of a family of HDF5 files; join them with "
                       "h5repart -family_to_single 'NAME%%d.h5' JOINED.h5");
    if (memmem(head, sizeof head, "NCSAmult", 8))
        return pz_fail(err, PZ_UNSUPPORTED,
                       "it is one part of an HDF5 file that the multi or split driver wrote; copy "
                       "the data into a single file");
    return pz_error_status(err);
}

enum pz_status pz_driver_open(int fd, uint64_t size, hid_t access, hid_t *file,
                              uint64_t *swmr_mark_at, struct pz_error *err)
{
    enum { SWMR_ATTEMPTS = 26 }; /* libhdf5 doubles its pause each time, from a nanosecond */
    static uint64_t serial;
    struct file offer = {.fd = fd, .serial = ++serial, .size = size};
    unsigned marks = 0;
    uint64_t marks_at = 0;
    struct stat st;
    pz_heartbeat_reading(true);
    offer.streamed = fstat(fd, &st) == 0 && pz_filesystem_of(st.st_dev) == PZ_FILESYSTEM_STREAMED;
    pz_heartbeat_reading(false);
    recently_read = (struct pz_range){0};
    PZ_TRY(read_marks(&offer, &marks, &marks_at, err));
    offer.growing = (marks & PZ_HDF5_SWMR_MARK) == PZ_HDF5_SWMR_MARK;
    *swmr_mark_at = offer.growing ? marks_at : 0;

    PZ_H5_SCOPED hid_t lenient = marks ? H5Pcopy(access) : H5I_INVALID_HID;
    hbool_t yes = true;
    if (offer.growing)
        H5Pset_metadata_read_attempts(lenient, SWMR_ATTEMPTS);
    else if (marks)
        H5Pset(lenient, "clear_status_flags", &yes); /* in memory only */

    offered = &offer;
    *file = H5Fopen("/", H5F_ACC_RDONLY | (offer.growing ? H5F_ACC_SWMR_READ : 0),
                    marks ? lenient : access);
    offered = NULL;
    return *file < 0 ? explain_failure(&offer, marks_at - marks_at % PZ_HDF5_USER_BLOCK_MIN, err)
                     : PZ_OK;
}

herr_t pz_driver_locate(hid_t dataset, const hsize_t *corner, struct pz_chunk_place *place)
{
    uint32_t skipped = 0;
    wanted = place;
    herr_t result = pz_h5_read_chunk(dataset, corner, &skipped, place);
    wanted = NULL;
    place->skipped = skipped;
    return result;
}

static const struct file *file_of(hid_t object)
{
    PZ_H5_SCOPED hid_t id = H5Iget_file_id(object);
    void *file;
    return H5Fget_vfd_handle(id, H5P_DEFAULT, &file) < 0 ? NULL : file;
}

bool pz_driver_read(hid_t object, uint64_t address, uint8_t *out, size_t length)
{
    const struct file *file = file_of(object);
    return file && address < made_up.address &&
           read_metadata(file, out, length, file->base.base_addr + address);
}

hid_t pz_driver_open_header(hid_t neighbour, const uint8_t *header, size_t length)
{
    const struct file *file = file_of(neighbour);
    if (!file)
        return H5I_INVALID_HID;
    uint64_t address = made_up.address - file->base.base_addr;
    made_up.bytes = header;
    made_up.length = length;
    hid_t object = pz_h5_open_address(neighbour, address);
    made_up.address += length;
    made_up.length = 0;
    return object;
}
