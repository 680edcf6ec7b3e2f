#include "formats/hdf5/worker/mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/format.h"
#include "volume/mosaic/mosaic.h"

static bool is_unlimited(hid_t space)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0 ||
        H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    for (int axis = H5Sget_simple_extent_ndims(space); axis-- > 0;)
        if (count[axis] == H5S_UNLIMITED || block[axis] == H5S_UNLIMITED)
            return true;
    return false;
}

hid_t pz_worker_virtual_space(hid_t dataset, hid_t dcpl, bool *open_ended)
{
    size_t count = 0;
    *open_ended = false;
    if (H5Pget_virtual_count(dcpl, &count) < 0)
        return H5I_INVALID_HID;
    if (count == 0)
        return H5Dget_space(dataset);
    for (size_t i = 0; i < count && !*open_ended; i++) {
        hid_t space = H5Pget_virtual_vspace(dcpl, i);
        if (space < 0)
            return space;
        *open_ended = is_unlimited(space);
        H5Sclose(space);
    }
    /* Opening the dataset gave each mapping the dataset's extent. */
    hid_t space = H5Pget_virtual_vspace(dcpl, 0);
    if (space >= 0)
        H5Sselect_all(space);
    return space;
}

static bool print_regular(FILE *text, hid_t space, int rank)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    if (H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    fprintf(text, "regular %d", rank);
    for (int axis = 0; axis < rank; axis++)
        fprintf(text, " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64, (uint64_t)start[axis],
                (uint64_t)stride[axis], (uint64_t)count[axis], (uint64_t)block[axis]);
    return true;
}

static bool print_blocks(FILE *text, hid_t space, int rank)
{
    hssize_t count = H5Sget_select_hyper_nblocks(space);
    if (count <= 0 || count > PZ_MOSAIC_TILES_MAX)
        return false;
    hsize_t *corners = calloc((size_t)count * 2 * (size_t)rank, sizeof *corners);
    bool ok = corners && H5Sget_select_hyper_blocklist(space, 0, (hsize_t)count, corners) >= 0;
    fprintf(text, "blocks %d %" PRIu64, rank, (uint64_t)count);
    for (hssize_t i = 0; ok && i < count; i++) {
        const hsize_t *first = corners + i * 2 * rank, *last = first + rank;
        for (int axis = 0; axis < rank; axis++)
            fprintf(text, " %" PRIu64 " %" PRIu64, (uint64_t)first[axis],
                    (uint64_t)(last[axis] - first[axis] + 1));
    }
    free(corners);
    return ok;
}

/* Closes `space`. */
static bool print_selection(FILE *text, hid_t space)
{
    if (space < 0)
        return false;
    H5S_sel_type type = H5Sget_select_type(space);
    int rank = H5Sget_simple_extent_ndims(space);
    bool ok = false;
    if (type == H5S_SEL_ALL || type == H5S_SEL_NONE)
        ok = fputs(type == H5S_SEL_ALL ? "all" : "none", text) >= 0;
    else if (type == H5S_SEL_HYPERSLABS && rank > 0)
        ok = H5Sis_regular_hyperslab(space) > 0 ? print_regular(text, space, rank)
                                                : print_blocks(text, space, rank);
    H5Sclose(space);
    fputc(' ', text);
    return ok;
}

static bool print_name(FILE *text, hid_t dcpl, size_t index,
                       ssize_t (*get)(hid_t, size_t, char *, size_t))
{
    ssize_t length = get(dcpl, index, NULL, 0);
    char *name = length < 0 ? NULL : malloc((size_t)length + 1);
    bool ok = name && get(dcpl, index, name, (size_t)length + 1) == length;
    for (ssize_t i = 0; ok && i < length; i++)
        fprintf(text, "%02x", (unsigned char)name[i]);
    fputc(';', text);
    free(name);
    return ok;
}

/* One string, in the form that formats/mapping.h gives: far smaller than a tree of
 * numbers. */
static json_t *describe_mapping(hid_t dcpl, size_t index)
{
    char *line = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&line, &length);
    if (!text)
        return NULL;
    hid_t target = H5Pget_virtual_vspace(dcpl, index);
    /* libhdf5 cannot hand out the source's side of a mapping that selects nothing. */
    bool empty = target >= 0 && H5Sget_select_type(target) == H5S_SEL_NONE;
    bool ok = print_selection(text, target) &&
              (empty ? fputs("none ", text) >= 0
                     : print_selection(text, H5Pget_virtual_srcspace(dcpl, index))) &&
              print_name(text, dcpl, index, H5Pget_virtual_filename) &&
              print_name(text, dcpl, index, H5Pget_virtual_dsetname) && !ferror(text);
    json_t *json = fclose(text) == 0 && ok ? json_stringn(line, length) : NULL;
    free(line);
    return json;
}

static int rank_of(hid_t dcpl)
{
    hid_t space = H5Pget_virtual_vspace(dcpl, 0);
    int rank = H5Sget_simple_extent_ndims(space);
    H5Sclose(space);
    return rank;
}

json_t *pz_worker_mappings(hid_t dcpl, struct pz_error *err)
{
    size_t count = 0;
    if (H5Pget_virtual_count(dcpl, &count) < 0) {
        pz_error_set(err, PZ_DAMAGED, 0, "its mappings cannot be read");
        return NULL;
    }
    json_t *list = json_array();
    for (size_t i = 0; list && i < count; i++) {
        if (json_array_append_new(list, describe_mapping(dcpl, i)) != 0) {
            pz_error_set(err, PZ_UNSUPPORTED, 0, "mapping %zu cannot be read, or is too intricate",
                         i);
            json_decref(list);
            return NULL;
        }
    }
    json_t *json = json_pack("{sosi}", "list", list, "rank", count ? rank_of(dcpl) : 0);
    if (!json)
        (void)pz_fail_memory(err);
    return json;
}

/* FNV-1a. Prints guard against mistakes; a file that forges one misleads only about itself. */
static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
    return hash;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return mix_bytes(hash, &value, sizeof value);
}

static uint64_t hash_type(hid_t type);

/* Closes `type`. */
static uint64_t mix_type(uint64_t hash, hid_t type)
{
    if (type < 0)
        return hash;
    hash = mix(hash, hash_type(type));
    H5Tclose(type);
    return hash;
}

static uint64_t hash_member(hid_t type, unsigned index)
{
    char *name = H5Tget_member_name(type, index);
    uint64_t hash = name ? mix_bytes(1, name, strlen(name)) : 0;
    H5free_memory(name);
    if (H5Tget_class(type) == H5T_COMPOUND)
        return mix_type(mix(hash, H5Tget_member_offset(type, index)),
                        H5Tget_member_type(type, index));
    uint64_t value = 0;
    size_t size = H5Tget_size(type);
    if (size > 0 && size <= sizeof value && H5Tget_member_value(type, index, &value) >= 0 &&
        H5Tget_order(type) == H5T_ORDER_BE)
        value = __builtin_bswap64(value) >> (64 - 8 * size);
    return mix(hash, value);
}

/* Of everything that gives the bytes their meaning, but not their order or that of the members. */
static uint64_t hash_type(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    uint64_t hash = mix(mix(1, (uint64_t) class), H5Tget_size(type));
    if (class == H5T_INTEGER)
        hash = mix(hash, (uint64_t)H5Tget_sign(type));
    if (class == H5T_FLOAT)
        hash = mix(hash, H5Tget_ebias(type));
    if (class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD)
        hash = mix(mix(hash, H5Tget_precision(type)), (uint64_t)H5Tget_offset(type));
    if (class == H5T_STRING)
        hash = mix(hash, (uint64_t)H5Tget_strpad(type));
    if (class == H5T_ARRAY) {
        hsize_t shape[H5S_MAX_RANK];
        for (int axis = H5Tget_array_dims2(type, shape); axis-- > 0;)
            hash = mix(hash, shape[axis]);
    }
    if (class == H5T_ARRAY || class == H5T_ENUM)
        hash = mix_type(hash, H5Tget_super(type));
    if (class == H5T_COMPOUND || class == H5T_ENUM)
        for (int i = H5Tget_nmembers(type); i-- > 0;)
            hash += hash_member(type, (unsigned)i);
    return hash;
}

uint64_t pz_worker_type_print(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    bool number = class == H5T_INTEGER || class == H5T_FLOAT;
    if (number && H5Tget_precision(type) == 8 * H5Tget_size(type))
        return H5Tget_order(type) == H5T_ORDER_BE ? PZ_PRINT_FOREIGN : 0;
    uint64_t flags = number || class == H5T_ENUM ? PZ_PRINT_RESTRICTED : PZ_PRINT_NO_NUMBER;
    return (hash_type(type) & INT64_MAX & ~(uint64_t)PZ_PRINT_FLAGS) | flags;
}
