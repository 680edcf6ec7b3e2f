/* The element types of Zarr and N5. */
#ifndef PZ_FORMATS_ZARR_TYPES_H
#define PZ_FORMATS_ZARR_TYPES_H

#include "formats/zarr/json.h"

/* Big-endian numbers that follow each other within an element. */
struct pz_zarr_swap {
    uint32_t offset, width, count;
};

/* Starts zeroed, and is for pz_zarr_type_clear() whatever happens. */
struct pz_zarr_type {
    struct pz_dtype dtype;
    bool is_utf32;    /* NumPy's U, which is shown as opaque bytes */
    bool is_variable; /* it has no fixed size, and so parsing it has failed */
    struct pz_zarr_swap *swaps;
    size_t swap_count, swap_capacity;
    json_t *fields; /* as under "fields" in NAME.json, or NULL */
};

/* Zarr 2's: NumPy's string for a type, such as "<u2", or a list of fields. */
enum pz_status pz_zarr_numpy_type(const json_t *json, struct pz_zarr_type *out,
                                  struct pz_error *err);
/* Zarr 3's and N5's: a name, such as "uint16". It counts as big-endian until told otherwise. */
enum pz_status pz_zarr_named_type(const json_t *json, struct pz_zarr_type *out,
                                  struct pz_error *err);
void pz_zarr_type_clear(struct pz_zarr_type *type);

/* The width of its words, if an element is nothing but big-endian words of one width. Else 0. */
unsigned pz_zarr_swap_width(const struct pz_zarr_type *type);
/* Turns stored elements into little-endian ones. */
void pz_zarr_swap(const struct pz_zarr_type *type, uint8_t *elements, size_t bytes);

#endif
