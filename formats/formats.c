#include "formats/formats.h"

#include <stdio.h>

const struct pz_format *const pz_formats[] = {&pz_format_pzc, &pz_format_hdf5, &pz_format_zarr,
                                              NULL};

/* .nc, .mat and .hdf are in no list: only some versions of those formats are HDF5. */
enum pz_guess pz_guess_by_name(const char *name)
{
    static const char others[] = " tif tiff cbf edf mrc dcm png jpg jpeg gif bmp raw npy npz sgy "
                                 "segy txt log csv tsv md json xml yaml yml pdf py sh zip gz bz2 "
                                 "xz zst tar ";
    const char *dot = strrchr(name, '.');
    char word[16];

    if (!dot || strchr(dot, ' ') ||
        snprintf(word, sizeof word, " %s ", dot + 1) >= (int)sizeof word)
        return PZ_GUESS_UNKNOWN;
    for (const struct pz_format *const *format = pz_formats; *format; format++)
        if ((*format)->extensions && strcasestr((*format)->extensions, word))
            return PZ_GUESS_SOURCE;
    return strcasestr(others, word) ? PZ_GUESS_OTHER : PZ_GUESS_UNKNOWN;
}

static enum pz_status refuse(struct pz_file *file, struct pz_error *err)
{
    char first[4];

    if (file->is_folder)
        return pz_fail(err, PZ_UNSUPPORTED, "it is a folder with no metadata of Zarr or N5");
    PZ_TRY(pz_file_peek(file, first, sizeof first, 0, err));
    const char *hint = file->version.size == 0                 ? "it is empty"
                       : memcmp(first, "CDF", 3) == 0          ? "it is classic netCDF"
                       : memcmp(first, "\x0e\3\x13\1", 4) == 0 ? "it is HDF4"
                       : memcmp(first, "PK\3\4", 4) == 0
                           ? "it is a zip archive, and Zarr must be unpacked"
                           : "it has the signature of neither";
    return pz_fail(err, PZ_UNSUPPORTED, "not an HDF5 or .pzc file: %s", hint);
}

enum pz_status pz_probe(const struct pz_store *store, struct pz_file *file, size_t *index,
                        struct pz_error *err)
{
    for (*index = 0; pz_formats[*index]; ++*index) {
        bool is_mine = false;
        if (pz_formats[*index]->is_folder == file->is_folder)
            PZ_TRY(pz_formats[*index]->probe(store, file, &is_mine, err));
        if (is_mine)
            return PZ_OK;
    }
    return refuse(file, err);
}
