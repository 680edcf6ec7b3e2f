/* Visits an object's attributes, even if libhdf5 cannot decode some of them. */
#ifndef PZ_FORMATS_HDF5_WORKER_ATTRIBUTES_H
#define PZ_FORMATS_HDF5_WORKER_ATTRIBUTES_H

#include "formats/hdf5/worker/library.h"

/* Each callback returns 0 to go on, or 1 to stop. */
struct pz_attribute_visitor {
    /* Its first argument is where to open the attribute. */
    H5A_operator2_t readable;
    /* Comes while libhdf5 still has the cause. `name` is NULL if that cannot be read either. */
    herr_t (*unreadable)(const char *name, void *arg);
    void *arg;
};

/* Returns 1 if a callback stopped it, and otherwise 0. */
herr_t pz_attributes_visit(hid_t object, const struct pz_attribute_visitor *visitor);

#endif
