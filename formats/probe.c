#include "formats/probe.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

#include "base/arith.h"
#include "formats/format.h"

enum { SIGNATURE_BYTES = 8, USER_BLOCK_MIN = 512 };

static bool is_among(const char *word, const char *words)
{
    size_t length = strlen(word);

    for (size_t next; *words; words += next + (words[next] == ' '))
        if ((next = strcspn(words, " ")) == length && strncasecmp(word, words, length) == 0)
            return true;
    return false;
}

/* .nc, .mat and .hdf are in neither list: only some versions of those formats are HDF5. */
enum pz_guess pz_recognise_name(const char *name)
{
    const char *dot = strrchr(name, '.');

    if (dot && is_among(dot + 1, "pzc h5 hdf5 he5 hd5 nxs nx5 nxspe nc4 ims cxi h5ad h5oina"))
        return PZ_GUESS_SOURCE;
    if (dot && is_among(dot + 1, "tif tiff cbf edf mrc dcm png jpg jpeg gif bmp raw npy npz sgy "
                                 "segy txt log csv tsv md json xml yaml yml pdf py sh zip gz bz2 "
                                 "xz zst tar"))
        return PZ_GUESS_OTHER;
    return PZ_GUESS_UNKNOWN;
}

/* Reads without checking the version: a file that is being written is a source all the same. */
static enum pz_status sniff(int fd, uint64_t size, const struct pz_format **out,
                            struct pz_error *err)
{
    char first[SIGNATURE_BYTES] = "";

    /* HDF5's signature follows a user block, whose size is a power of two. */
    for (uint64_t at = 0; at + SIGNATURE_BYTES <= size; at = pz_max(2 * at, USER_BLOCK_MIN)) {
        char later[SIGNATURE_BYTES] = "", *bytes = at ? later : first;
        if (pread(fd, bytes, SIGNATURE_BYTES, (off_t)at) < 0)
            return pz_fail_errno(err, errno, "cannot read");
        *out = memcmp(first, "PZC1", 4) == 0 ? &pz_format_pzc : &pz_format_hdf5;
        if (*out == &pz_format_pzc || memcmp(bytes, "\x89HDF\r\n\x1a\n", SIGNATURE_BYTES) == 0)
            return PZ_OK;
    }
    const char *hint = size == 0                               ? "it is empty"
                       : memcmp(first, "CDF", 3) == 0          ? "it is classic netCDF"
                       : memcmp(first, "\x0e\3\x13\1", 4) == 0 ? "it is HDF4"
                                                               : "it has the signature of neither";
    return pz_fail(err, PZ_UNSUPPORTED, "not an HDF5 or .pzc file: %s", hint);
}

enum pz_status pz_recognise(struct pz_file *file, const struct pz_format **out,
                            struct pz_error *err)
{
    int fd;

    PZ_TRY(pz_file_borrow(file, &fd, err));
    enum pz_status status = sniff(fd, file->version.size, out, err);
    pz_file_give_back(file);
    return status;
}
