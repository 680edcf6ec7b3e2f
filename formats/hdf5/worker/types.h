/* How the elements of each HDF5 type are shown. */
#ifndef PZ_FORMATS_HDF5_WORKER_TYPES_H
#define PZ_FORMATS_HDF5_WORKER_TYPES_H

#include "codecs/narrow.h"
#include "formats/hdf5/worker/library.h"
#include "volume/array.h"

enum { PZ_TYPE_DEPTH_MAX = 32 }; /* of types within types */

struct pz_element {
    struct pz_array array; /* of rank 0, unless the type is an array */
    size_t stored_bytes;
    unsigned swap_width; /* if reversing each word of this size is all it takes; otherwise 0 */
    hid_t converted;     /* what libhdf5 must convert it to; otherwise negative. To be closed. */
    struct pz_narrow narrow; /* if it has bits, the daemon can make that conversion itself */
};

/* Must come before any conversion. */
bool pz_types_init(void);

/* PZ_UNSUPPORTED for a type with no raw form. After a failure there is nothing to close. */
enum pz_status pz_element_of(hid_t type, struct pz_element *out, struct pz_error *err);

/* As formats/record.h describes it. */
uint64_t pz_type_signature(hid_t type);

/* Whether it is the enumeration that h5py writes for NumPy's bool. */
bool pz_type_is_bool(hid_t type);

#endif
