/* A selection of a volume, as a volume. It names each source axis at most once. */
#ifndef PZ_VOLUME_TRANSFORM_SELECT_H
#define PZ_VOLUME_TRANSFORM_SELECT_H

#include "volume/volume.h"

void pz_selection_all(const struct pz_array *source, struct pz_selection *out);
void pz_selection_array(const struct pz_selection *selection, struct pz_dtype dtype,
                        struct pz_array *out);

/* `selection` must lie inside `source`, of which the result takes its own reference. */
enum pz_status pz_select_new(struct pz_volume *source, const struct pz_selection *selection,
                             struct pz_volume **out, struct pz_error *err);

/* What `volume` is a selection of, borrowed. Any other volume is all of itself. */
struct pz_volume *pz_select_source(struct pz_volume *volume, struct pz_selection *selection);

/* pz_volume_visit_flat() for a selection. Here the first axis may share a later one's source. */
enum pz_status pz_selection_visit_flat(struct pz_volume *source,
                                       const struct pz_selection *selection,
                                       struct pz_flat_range range, struct pz_visitor *visitor,
                                       struct pz_error *err);

#endif
