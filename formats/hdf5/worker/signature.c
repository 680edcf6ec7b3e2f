/* Signatures guard against mistakes: a file that forges one misleads only about itself. */
#include "base/table.h"
#include "formats/hdf5/worker/types.h"
#include "formats/record.h"

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return pz_hash(hash, &value, sizeof value);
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
    uint64_t hash = name ? pz_hash_text(1, name) : 0;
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

uint64_t pz_type_signature(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    bool number = class == H5T_INTEGER || class == H5T_FLOAT;
    if (number && H5Tget_precision(type) == 8 * H5Tget_size(type))
        return H5Tget_order(type) == H5T_ORDER_BE ? PZ_TYPE_BIG_ENDIAN : 0;
    uint64_t flags = number || class == H5T_ENUM ? PZ_TYPE_RESTRICTED : PZ_TYPE_NO_NUMBER;
    return (hash_type(type) & INT64_MAX & ~(uint64_t)PZ_TYPE_FLAGS) | flags;
}
