/*
 * The dataset that conventions are being tried on, and the calls that they are written with. To add
 * a convention, write a function of a pz_subject, and name it here and in conventions.c.
 *
 * Nothing here returns a failure. One that may pass is kept in the subject, and fails the whole
 * interpretation; until then, whatever is asked for seems absent.
 */
#ifndef PZ_CATALOG_CONVENTIONS_SUBJECT_H
#define PZ_CATALOG_CONVENTIONS_SUBJECT_H

#include "base/json.h"
#include "catalog/attributes.h"
#include "catalog/conventions/conventions.h"
#include "catalog/values.h"

struct pz_subject {
    const struct pz_object *object; /* where it is stored */
    /* Where it is seen. The conventions are tried at both ends of a link. */
    const struct pz_place *group;
    const char *name;
    json_t *attributes;         /* its own, or NULL */
    json_t *details;            /* the other keys of its NAME.json, or NULL without attributes */
    struct pz_meaning *meaning; /* starts as the stored array, with nothing known of the axes */

    /* Private */
    struct pz_catalog *catalog;
    const char *value;                  /* as for pz_interpret() */
    const struct pz_listing *listing;   /* of `group`, or NULL */
    const struct pz_attributed *parent; /* `group`, once it has been asked about */
    struct pz_interpretation *result;
    struct pz_attributed **held;
    size_t held_count, held_capacity;
    struct pz_error failure;
};

typedef void pz_convention(struct pz_subject *subject);

pz_convention pz_read_axistags, pz_read_bigdataviewer, pz_read_dimension_names,
    pz_read_dimension_scales, pz_read_element_size, pz_read_image, pz_read_imaris, pz_read_matlab,
    pz_read_nexus_axes, pz_read_nexus_pixels, pz_read_ome_zarr;

/* subject.c. Unless it is a reference, what these return lasts as long as the subject. */

/* Tells the user, under "notes" in NAME.json, why something was ignored. */
PZ_PRINTF(2, 3) void pz_subject_note(struct pz_subject *subject, const char *format, ...);
/* Sets a key of NAME.json, and uses `value` up. */
void pz_subject_set(struct pz_subject *subject, const char *key, json_t *value);
/* A reference to its "value", or NULL. */
json_t *pz_subject_value(const struct pz_subject *subject);
/* NULL or empty if `group` has none. */
json_t *pz_subject_group_attributes(struct pz_subject *subject);
/* What lies at a path from the root of `file`, or NULL. It may cost requests, so look with cause.
 */
PZ_PRINTF(3, 4)
const struct pz_attributed *pz_subject_find(struct pz_subject *subject, struct pz_file *file,
                                            const char *format, ...);
const struct pz_attributed *pz_subject_find_parent(struct pz_subject *subject,
                                                   const struct pz_place *place);
struct pz_progression pz_subject_progression(struct pz_subject *subject,
                                             const struct pz_attributed *dataset);
void pz_subject_fail(struct pz_subject *subject, const struct pz_error *err);

/* Writers differ, so these look inside a list of one. They accept NULL. */

const char *pz_text_of(json_t *value);         /* "" unless it is a string */
bool pz_number_of(json_t *value, double *out); /* a finite number, or the text of one */
const char *pz_text_at(json_t *object, const char *key);

/* axes.c. What is known already stays, so the earlier convention wins. */

void pz_subject_set_role(struct pz_subject *subject, unsigned axis, char role);
/* Gives the last axes these roles, as in "zyx". The rank must allow it. */
void pz_subject_set_roles(struct pz_subject *subject, const char *roles);
/* Names the axis. A word such as "Z" or "time" gives it a role too. */
void pz_subject_set_name(struct pz_subject *subject, unsigned axis, const char *name);
/* `unit` is as the file spells it, or "". A spacing with a unit replaces one without. */
void pz_subject_set_spacing(struct pz_subject *subject, unsigned axis, double spacing,
                            const char *unit);
/* The role and its spacing, on an axis that may have been chosen only for its place. */
void pz_subject_set_voxel_size(struct pz_subject *subject, unsigned axis, char role, double size,
                               const char *unit);
/* Takes the spacing from a dataset of coordinates, if they are evenly spaced, and its "units". */
void pz_subject_set_coordinates(struct pz_subject *subject, unsigned axis,
                                const struct pz_attributed *coordinates);

#endif
