/* libhdf5's failures as pzfs reports them, and the calls that differ between its releases. */
#ifndef PZ_FORMATS_HDF5_WORKER_LIBRARY_H
#define PZ_FORMATS_HDF5_WORKER_LIBRARY_H

#include <hdf5.h>
#include <stdint.h>

#include "base/error.h"

/*
 * Describes the last call's failure as "`what`: its first cause". Any other call to libhdf5 wipes
 * the cause, so this comes before cleaning up.
 */
void pz_h5_describe_failure(struct pz_error *err, const char *what);
#define pz_h5_fail(err, what) (pz_h5_describe_failure(err, what), pz_error_status(err))

/* The first cause, as libhdf5 words it. It lasts until the next call. */
const char *pz_h5_cause(void);

/* Closes an identifier of any kind. Accepts a negative one. */
void pz_h5_close(hid_t id);

/* Closes the variable's identifier at the end of its scope. */
#define PZ_H5_SCOPED __attribute__((cleanup(pz_h5_close_at)))
void pz_h5_close_at(const hid_t *id);

#if H5_VERSION_GE(1, 12, 0)
typedef H5L_info2_t pz_h5_link;
#define pz_h5_iterate_links H5Literate2
#define pz_h5_visit_links H5Lvisit2
#define pz_h5_get_link H5Lget_info2
typedef H5O_info2_t pz_h5_header;
#define pz_h5_get_header H5Oget_info3
#else
typedef H5L_info_t pz_h5_link;
#define pz_h5_iterate_links H5Literate
#define pz_h5_visit_links H5Lvisit
#define pz_h5_get_link H5Lget_info
typedef H5O_info_t pz_h5_header;
#define pz_h5_get_header H5Oget_info2
#endif

/* An object's address identifies it within its file. The link must be a hard one. */
uint64_t pz_h5_link_address(const pz_h5_link *link);
uint64_t pz_h5_header_address(const pz_h5_header *header);
hid_t pz_h5_open_address(hid_t group, uint64_t address);

hsize_t pz_h5_attribute_count(hid_t object); /* 0 on failure */

herr_t pz_h5_read_chunk(hid_t dataset, const hsize_t *corner, uint32_t *skipped, void *out);
void pz_h5_reclaim(hid_t type, hid_t space, void *values);

#endif
