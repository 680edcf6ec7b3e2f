#include "formats/hdf5/worker/types.h"

#include "formats/record.h"

/* What the walk over a type's numbers has found. */
struct findings {
    bool reshaped;          /* some number needs more than its bytes reversed */
    unsigned swap_width;    /* of the last big-endian number */
    bool mixed;             /* they do not all sit on a grid of that width */
    uint64_t swapped_bytes; /* in them all */
    struct pz_error *err;
};

/* Where a part lies within an element. */
struct position {
    uint64_t offset, repeats;
    unsigned depth;
    bool in_record; /* so its size must stay */
};

static hid_t shown_type(hid_t type, struct position position, struct findings *findings);

static hid_t checked(hid_t type, struct findings *findings)
{
    if (type < 0)
        pz_h5_describe_failure(findings->err, "cannot read its type");
    return type;
}

static hid_t refuse(struct findings *findings, const char *why)
{
    pz_error_set(findings->err, PZ_UNSUPPORTED, 0, "%s", why);
    return H5I_INVALID_HID;
}

/* The same bits, little-endian. */
static hid_t reordered(hid_t type, struct position position, struct findings *findings)
{
    size_t size = H5Tget_size(type);
    hid_t shown = checked(H5Tcopy(type), findings);
    if (shown < 0 || H5Tget_order(type) == H5T_ORDER_LE)
        return shown;
    H5Tset_order(shown, H5T_ORDER_LE);
    if (size > 1) {
        findings->mixed |= (size != 2 && size != 4 && size != 8) || position.offset % size != 0 ||
                           (findings->swap_width && findings->swap_width != size) ||
                           H5Tget_order(type) != H5T_ORDER_BE;
        findings->swap_width = (unsigned)size;
        findings->swapped_bytes += size * position.repeats;
    }
    return shown;
}

static hid_t shown_integer(hid_t type, struct position position, struct findings *findings)
{
    size_t stored = H5Tget_size(type), size = stored;
    while (!position.in_record && size < 8 && size & (size - 1))
        size++;
    if (size == stored && H5Tget_precision(type) == 8 * size && H5Tget_offset(type) == 0)
        return reordered(type, position, findings);

    findings->reshaped = true;
    hid_t shown = H5Tcopy(H5Tget_class(type) == H5T_BITFIELD  ? H5T_STD_B8LE
                          : H5Tget_sign(type) == H5T_SGN_NONE ? H5T_STD_U8LE
                                                              : H5T_STD_I8LE);
    H5Tset_precision(shown, 8 * size); /* which sets the size too */
    return checked(shown, findings);
}

static hid_t half_float(void)
{
    static hid_t half;
    if (half <= 0) {
        half = H5Tcopy(H5T_IEEE_F32LE);
        H5Tset_fields(half, 15, 10, 5, 0, 10);
        H5Tset_size(half, 2);
        H5Tset_ebias(half, 15);
    }
    return half;
}

struct float_format {
    size_t size, sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits;
    size_t bias, offset, norm;
};

static struct float_format format_of(hid_t type)
{
    struct float_format f = {.size = H5Tget_size(type),
                             .bias = H5Tget_ebias(type),
                             .offset = (size_t)H5Tget_offset(type),
                             .norm = (size_t)H5Tget_norm(type)};
    H5Tget_fields(type, &f.sign_at, &f.exponent_at, &f.exponent_bits, &f.mantissa_at,
                  &f.mantissa_bits);
    return f;
}

static bool holds(const struct float_format *wide, const struct float_format *f)
{
    return wide->size >= f->size && wide->mantissa_bits >= f->mantissa_bits &&
           wide->exponent_bits >= f->exponent_bits && wide->bias >= f->bias &&
           (1UL << wide->exponent_bits) - wide->bias >= (1UL << f->exponent_bits) - f->bias;
}

/* Like h5py: the narrowest of NumPy's floats that holds every value, or else the widest. */
static hid_t shown_float(hid_t type, struct position position, struct findings *findings)
{
    const hid_t usual[] = {half_float(), H5T_IEEE_F32LE, H5T_IEEE_F64LE, H5T_NATIVE_LDOUBLE};
    struct float_format stored = format_of(type), shown;
    size_t choice = 0;
    for (;; choice++) {
        shown = format_of(usual[choice]);
        if (holds(&shown, &stored) || choice == PZ_COUNT(usual) - 1)
            break;
    }
    if (memcmp(&shown, &stored, sizeof shown) == 0 ||
        (position.in_record && shown.size != stored.size))
        return reordered(type, position, findings);
    findings->reshaped = true;
    return checked(H5Tcopy(usual[choice]), findings);
}

/* Arrays, enumerations and HDF5's own complex numbers. */
static hid_t shown_base(hid_t type, uint64_t repeats, struct position position,
                        struct findings *findings)
{
    PZ_H5_SCOPED hid_t base = checked(H5Tget_super(type), findings);
    if (base >= 0 && pz_mul_capped(H5Tget_size(base), repeats) != H5Tget_size(type)) {
        pz_error_set(findings->err, PZ_DAMAGED, 0, "the size of its type does not match its parts");
        return H5I_INVALID_HID;
    }
    position.repeats *= repeats;
    return base < 0 ? base : shown_type(base, position, findings);
}

static hid_t shown_array(hid_t type, struct position position, struct findings *findings)
{
    hsize_t shape[H5S_MAX_RANK];
    int rank = H5Tget_array_ndims(type);
    if (rank < 1 || rank > H5S_MAX_RANK || H5Tget_array_dims2(type, shape) < 0)
        return checked(H5I_INVALID_HID, findings);
    uint64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count = pz_mul_capped(count, shape[axis]);
    PZ_H5_SCOPED hid_t base = shown_base(type, count, position, findings);
    return base < 0 ? base : checked(H5Tarray_create2(base, (unsigned)rank, shape), findings);
}

static hid_t shown_record(hid_t type, struct position position, struct findings *findings)
{
    hid_t shown = checked(H5Tcreate(H5T_COMPOUND, H5Tget_size(type)), findings);
    int count = H5Tget_nmembers(type);
    for (unsigned i = 0; shown >= 0 && (int)i < count; i++) {
        size_t offset = H5Tget_member_offset(type, i);
        struct position inner = {position.offset + offset, position.repeats, position.depth, true};
        char *name = H5Tget_member_name(type, i);
        PZ_H5_SCOPED hid_t stored = checked(H5Tget_member_type(type, i), findings);
        PZ_H5_SCOPED hid_t member = stored < 0 ? stored : shown_type(stored, inner, findings);
        if (member < 0 || checked(H5Tinsert(shown, name, offset, member), findings) < 0) {
            pz_h5_close(shown);
            shown = H5I_INVALID_HID;
        }
        H5free_memory(name);
    }
    return shown;
}

/* The type that the elements have when shown, for closing, or a negative value. */
static hid_t shown_type(hid_t type, struct position position, struct findings *findings)
{
    if (++position.depth > PZ_TYPE_DEPTH_MAX)
        return refuse(findings, "its type is nested too deeply");
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_BITFIELD:
        return shown_integer(type, position, findings);
    case H5T_FLOAT:
        return shown_float(type, position, findings);
    case H5T_TIME:
        return reordered(type, position, findings);
    case H5T_ENUM: /* converted as an enumeration, a value without a name would be lost */
        return shown_base(type, 1, position, findings);
    case H5T_ARRAY:
        return shown_array(type, position, findings);
    case H5T_COMPOUND:
        return shown_record(type, position, findings);
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX: {
        PZ_H5_SCOPED hid_t base = shown_base(type, 2, position, findings);
        return base < 0 ? base : checked(H5Tcomplex_create(base), findings);
    }
#endif
    case H5T_STRING:
    case H5T_OPAQUE:
        if (H5Tis_variable_str(type) > 0)
            return refuse(findings, "variable-length strings have no raw form");
        return checked(H5Tcopy(type), findings);
    case H5T_VLEN:
        return refuse(findings, "variable-length data has no raw form");
    case H5T_REFERENCE:
        return refuse(findings, "references have no raw form");
    default:
        return refuse(findings, "its type is of an unknown class");
    }
}

static bool member_is(hid_t type, unsigned index, const char *expected)
{
    char *name = H5Tget_member_name(type, index);
    bool same = name && strcmp(name, expected) == 0;
    H5free_memory(name);
    return same;
}

bool pz_type_is_bool(hid_t type)
{
    uint8_t no = 1, yes = 0;
    return H5Tget_class(type) == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 &&
           H5Tenum_valueof(type, "FALSE", &no) >= 0 && H5Tenum_valueof(type, "TRUE", &yes) >= 0 &&
           no == 0 && yes == 1;
}

static bool is_complex(hid_t type)
{
    size_t size = H5Tget_size(type);
    if (size != 8 && size != 16 && size != 2 * sizeof(long double))
        return false;
    if (H5Tget_class(type) != H5T_COMPOUND)
        return true;
    if (H5Tget_nmembers(type) != 2 || !member_is(type, 0, "r") || !member_is(type, 1, "i"))
        return false;
    PZ_H5_SCOPED hid_t real = H5Tget_member_type(type, 0);
    PZ_H5_SCOPED hid_t imaginary = H5Tget_member_type(type, 1);
    return H5Tget_class(real) == H5T_FLOAT && H5Tequal(real, imaginary) > 0 &&
           2 * H5Tget_size(real) == size && H5Tget_member_offset(type, 0) == 0;
}

static enum pz_kind kind_of(hid_t stored, hid_t shown)
{
    size_t size = H5Tget_size(shown);
    bool is_word = size <= 8 && !(size & (size - 1));
    switch (H5Tget_class(shown)) {
    case H5T_INTEGER:
        if (pz_type_is_bool(stored))
            return PZ_BOOL;
        return !is_word ? PZ_RECORD : H5Tget_sign(shown) == H5T_SGN_NONE ? PZ_UINT : PZ_INT;
    case H5T_BITFIELD:
        return is_word ? PZ_UINT : PZ_RECORD;
    case H5T_FLOAT:
        return PZ_FLOAT;
    case H5T_STRING:
        return PZ_STRING;
    case H5T_OPAQUE:
    case H5T_TIME:
        return PZ_RECORD;
    default:
        return is_complex(shown) ? PZ_COMPLEX : PZ_RECORD;
    }
}

/* Peels the array types off both, which are alike in that. False if there are too many axes. */
static bool unfold(hid_t stored, hid_t shown, struct pz_array *out)
{
    if (H5Tget_class(shown) != H5T_ARRAY) {
        out->dtype = (struct pz_dtype){kind_of(stored, shown), (uint32_t)H5Tget_size(shown)};
        return true;
    }
    hsize_t shape[H5S_MAX_RANK];
    int rank = H5Tget_array_dims2(shown, shape);
    for (int axis = 0; axis < rank; axis++) {
        if (out->rank == PZ_RANK_MAX)
            return false;
        out->shape[out->rank++] = shape[axis];
    }
    PZ_H5_SCOPED hid_t stored_base = H5Tget_super(stored);
    PZ_H5_SCOPED hid_t shown_base = H5Tget_super(shown);
    return unfold(stored_base, shown_base, out);
}

static struct pz_narrow narrow_of(hid_t type)
{
    size_t size = H5Tget_size(type), bits = H5Tget_precision(type);
    size_t offset = (size_t)H5Tget_offset(type);
    if (size > 8 || size & (size - 1) || bits > 8 * size || offset > 8 * size - bits)
        return (struct pz_narrow){0};
    return (struct pz_narrow){(unsigned)bits, (unsigned)offset, H5Tget_sign(type) == H5T_SGN_2,
                              H5Tget_order(type) == H5T_ORDER_BE};
}

static bool is_narrow_swap(hid_t from, hid_t to)
{
    size_t size = H5Tget_size(from), bits = H5Tget_precision(from);
    return size <= 8 && bits > 0 && bits < 8 * size && H5Tget_offset(from) == 0 &&
           H5Tget_order(from) == H5T_ORDER_BE && H5Tget_order(to) == H5T_ORDER_LE &&
           H5Tget_size(to) == size && H5Tget_precision(to) == 8 * size;
}

/* An H5T_conv_t, which works in place. */
static herr_t widen_swapped(hid_t from, hid_t to, H5T_cdata_t *state, size_t count, size_t stride,
                            size_t background_stride, void *elements, void *background,
                            hid_t transfer)
{
    (void)background_stride, (void)background, (void)transfer;
    if (state->command == H5T_CONV_INIT)
        return is_narrow_swap(from, to) ? 0 : -1;
    if (state->command != H5T_CONV_CONV)
        return 0;
    size_t size = H5Tget_size(from);
    struct pz_narrow narrow = {.bits = (unsigned)H5Tget_precision(from),
                               .is_signed = H5Tget_class(from) == H5T_INTEGER &&
                                            H5Tget_sign(from) == H5T_SGN_2,
                               .big_endian = true};
    for (uint8_t *at = elements; count-- > 0; at += stride ? stride : size) {
        uint8_t stored[8] = {0}, shown[8];
        memcpy(stored + sizeof stored - size, at, size);
        pz_narrow_widen(&narrow, sizeof stored, stored, 1, shown);
        memcpy(at, shown, size);
    }
    return 0;
}

/*
 * Between big- and little-endian numbers of one size and no offset, libhdf5 only swaps the bytes,
 * whatever their precision. The sign would stay unextended, and the padding would become digits.
 */
bool pz_types_init(void)
{
    return H5Tregister(H5T_PERS_SOFT, "widen", H5T_STD_I16BE, H5T_STD_I16LE, widen_swapped) >= 0 &&
           H5Tregister(H5T_PERS_SOFT, "widen", H5T_STD_B16BE, H5T_STD_B16LE, widen_swapped) >= 0;
}

enum pz_status pz_element_of(hid_t type, struct pz_element *out, struct pz_error *err)
{
    *out = (struct pz_element){.stored_bytes = H5Tget_size(type), .converted = H5I_INVALID_HID};
    struct findings findings = {.err = err};
    PZ_H5_SCOPED hid_t shown = shown_type(type, (struct position){.repeats = 1}, &findings);
    if (shown < 0)
        return pz_error_status(err);
    size_t shown_bytes = H5Tget_size(shown);
    if (pz_max(out->stored_bytes, shown_bytes) > PZ_ELEMENT_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "one element is over the limit of 1 GiB");
    if (!unfold(type, shown, &out->array))
        return pz_fail(err, PZ_TOO_LARGE, "it has more than %d axes", PZ_RANK_MAX);
    if (!pz_record_accepts(out->array.dtype) || shown_bytes == 0 ||
        (!findings.reshaped && shown_bytes != out->stored_bytes))
        return pz_fail(err, PZ_DAMAGED, "the size of its type does not match its parts");

    if (findings.reshaped || findings.mixed ||
        (findings.swap_width && findings.swapped_bytes != out->stored_bytes)) {
        H5Iinc_ref(shown);
        out->converted = shown;
        if (H5Tget_class(type) == H5T_INTEGER)
            out->narrow = narrow_of(type);
    } else {
        out->swap_width = findings.swap_width;
    }
    return PZ_OK;
}
