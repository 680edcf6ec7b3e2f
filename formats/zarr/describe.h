/* The record of one group or array. Any thread may call it. */
#ifndef PZ_FORMATS_ZARR_DESCRIBE_H
#define PZ_FORMATS_ZARR_DESCRIBE_H

#include "formats/format.h"
#include "formats/zarr/node.h"

/*
 * Completes `record`, which has its name, object and storage, from the node that was found in
 * `folder`, and puts it. It fails, having put nothing, if the node cannot be read.
 */
enum pz_status pz_zarr_describe(const struct pz_key_folder *folder, struct pz_zarr_node *node,
                                unsigned wanted, struct pz_record record, struct pz_answer *out,
                                struct pz_error *err);

#endif
