#include "formats/hdf5/worker/library.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"

static struct {
    hid_t minor;
    char text[400];
} cause;

static herr_t keep_first(unsigned depth, const H5E_error2_t *entry, void *unused)
{
    (void)unused;
    if (depth == 0) {
        cause.minor = entry->min_num;
        snprintf(cause.text, sizeof cause.text, "%s", entry->desc ? entry->desc : "");
    }
    return 0;
}

const char *pz_h5_cause(void)
{
    cause.minor = H5I_INVALID_HID;
    cause.text[0] = '\0';
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, NULL);
    return cause.text;
}

/* libhdf5 reports a newer format and damage with the same codes. Only its text differs. */
static bool may_be_newer(const char *text)
{
    return strstr(text, "bad version") || strstr(text, "unknown datatype class") ||
           strstr(text, "superblock version");
}

/* If memory is free, a failed allocation was the fault of a size in the file, and will recur. */
static bool has_memory_to_spare(void)
{
    void *volatile probe = malloc(256 * PZ_MIB);
    bool had = probe != NULL;
    free(probe);
    return had;
}

void pz_h5_describe_failure(struct pz_error *err, const char *what)
{
    bool starved = errno == ENOMEM;
    const char *text = pz_h5_cause();
    unsigned major = 0, minor = 0, release = 0;
    errno = 0;
    if (starved || cause.minor == H5E_NOSPACE) {
        pz_error_set(err, has_memory_to_spare() ? PZ_TOO_LARGE : PZ_NO_MEMORY, 0,
                     "%s: it needs more memory than a worker may use", what);
    } else if (may_be_newer(text) && H5get_libversion(&major, &minor, &release) >= 0) {
        pz_error_set(err, PZ_UNSUPPORTED, 0,
                     "%s: HDF5 %u.%u.%u, which this pzfs uses, is too old for it, or else it is "
                     "damaged (%s); %s",
                     what, major, minor, release, text,
                     major < 2 ? "the pzfs bundle has HDF5 2 (see 'make bundle')"
                               : "a new pzfs bundle may have a newer one (see 'make bundle')");
    } else {
        pz_error_set(err,
                     cause.minor == H5E_NOTFOUND && strstr(text, "doesn't exist") ? PZ_NOT_FOUND
                                                                                  : PZ_DAMAGED,
                     0, "%s%s%s", what, *text ? ": " : "", text);
    }
}

void pz_h5_close(hid_t id)
{
    if (id >= 0)
        H5Idec_ref(id);
}

void pz_h5_close_at(const hid_t *id)
{
    pz_h5_close(*id);
}

#if H5_VERSION_GE(1, 12, 0)

uint64_t pz_h5_link_address(const pz_h5_link *link)
{
    return pz_load_le64(&link->u.token);
}

uint64_t pz_h5_header_address(const pz_h5_header *header)
{
    return pz_load_le64(&header->token);
}

hid_t pz_h5_open_address(hid_t group, uint64_t address)
{
    H5O_token_t token = {0};
    pz_store_le64(&token, address);
    return H5Oopen_by_token(group, token);
}

void pz_h5_reclaim(hid_t type, hid_t space, void *values)
{
    H5Treclaim(type, space, H5P_DEFAULT, values);
}

#else

uint64_t pz_h5_link_address(const pz_h5_link *link)
{
    return link->u.address;
}

uint64_t pz_h5_header_address(const pz_h5_header *header)
{
    return header->addr;
}

hid_t pz_h5_open_address(hid_t group, uint64_t address)
{
    return H5Oopen_by_addr(group, address);
}

void pz_h5_reclaim(hid_t type, hid_t space, void *values)
{
    H5Dvlen_reclaim(type, space, H5P_DEFAULT, values);
}

#endif

hsize_t pz_h5_attribute_count(hid_t object)
{
    pz_h5_header header;
    return pz_h5_get_header(object, &header, H5O_INFO_NUM_ATTRS) < 0 ? 0 : header.num_attrs;
}

herr_t pz_h5_read_chunk(hid_t dataset, const hsize_t *corner, uint32_t *skipped, void *out)
{
#if H5_VERSION_GE(2, 0, 0)
    size_t room = SIZE_MAX;
    return H5Dread_chunk2(dataset, H5P_DEFAULT, corner, skipped, out, &room);
#else
    return H5Dread_chunk(dataset, H5P_DEFAULT, corner, skipped, out);
#endif
}
