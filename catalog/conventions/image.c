/* The HDF5 Image and Palette Specification 1.2. A palette is not applied. */
#include "catalog/conventions/subject.h"

static const char *roles_of(json_t *attributes, const struct pz_array *array)
{
    const char *interlace = pz_text_at(attributes, "INTERLACE_MODE");
    bool by_plane = strcmp(interlace, "INTERLACE_PLANE") == 0;
    bool by_pixel = !*interlace || strcmp(interlace, "INTERLACE_PIXEL") == 0; /* the default */

    if (strcmp(pz_text_at(attributes, "IMAGE_SUBCLASS"), "IMAGE_TRUECOLOR") == 0) {
        const char *model = pz_text_at(attributes, "IMAGE_COLORMODEL");
        bool is_rgb = !*model || strcmp(model, "RGB") == 0;
        /* No colour model has more than four components. */
        if (array->rank != 3 || (!by_plane && !by_pixel) || array->shape[by_plane ? 0 : 2] > 4)
            return NULL;
        return by_plane ? (is_rgb ? "syx" : "cyx") : (is_rgb ? "yxs" : "yxc");
    }
    /* A picture with one component may keep an axis for it, at either end. */
    if (array->rank == 2 || (array->rank == 3 && array->shape[0] == 1))
        return "yx";
    return array->rank == 3 && array->shape[2] == 1 ? "yxc" : NULL;
}

void pz_read_image(struct pz_subject *subject)
{
    if (strcmp(pz_text_at(subject->attributes, "CLASS"), "IMAGE") != 0)
        return;
    const char *roles = roles_of(subject->attributes, &subject->meaning->array);
    if (roles)
        pz_subject_set_roles(subject, roles);
    else
        pz_subject_note(subject, "CLASS=IMAGE is ignored: IMAGE_SUBCLASS and INTERLACE_MODE do not "
                                 "describe this shape");
}
