/*
 * The Imaris 5.5 file format. Each volume is padded to whole chunks, and its group has the true
 * size. /DataSetInfo/Image has the extent, which all resolution levels share. Numbers are text.
 */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "catalog/conventions/subject.h"

/* Imaris counts axes from x, so its dimension `d` is this axis. */
static unsigned axis_of(unsigned d)
{
    return 2 - d;
}

static bool read_size(struct pz_subject *subject, json_t *channel)
{
    static const char *const keys[] = {"ImageSizeX", "ImageSizeY", "ImageSizeZ"};
    struct pz_array array = subject->meaning->array;

    for (unsigned d = 0; d < 3; d++) {
        uint64_t *extent = &array.shape[axis_of(d)];
        double size;
        if (!pz_number_of(json_object_get(channel, keys[d]), &size) || size < 1 ||
            size > (double)*extent || size != floor(size)) {
            pz_subject_note(subject,
                            "the Imaris size and extent are ignored: the group's %s is "
                            "not a size within the stored one",
                            keys[d]);
            return false;
        }
        *extent = pz_min((uint64_t)size, *extent);
    }
    subject->meaning->array = array;
    return true;
}

static void read_extent(struct pz_subject *subject, json_t *image)
{
    static const char *const keys[][2] = {
        {"ExtMin0", "ExtMax0"}, {"ExtMin1", "ExtMax1"}, {"ExtMin2", "ExtMax2"}};
    const char *unit = pz_text_at(image, "Unit");

    for (unsigned d = 0; d < 3; d++) {
        double low, high, count = (double)subject->meaning->array.shape[axis_of(d)];
        if (!pz_number_of(json_object_get(image, keys[d][0]), &low) ||
            !pz_number_of(json_object_get(image, keys[d][1]), &high) || low == high) {
            pz_subject_note(subject, "the Imaris %s and %s are ignored: they are not two numbers",
                            keys[d][0], keys[d][1]);
            continue;
        }
        double rounding = DBL_EPSILON * (fabs(low) + fabs(high));
        pz_subject_set_spacing(subject, axis_of(d),
                               pz_number_shortened((high - low) / count, rounding / count),
                               *unit ? unit : "um");
    }
}

void pz_read_imaris(struct pz_subject *subject)
{
    const struct pz_place *place = &subject->object->place;
    size_t prefix = strlen("/DataSet");
    int end = 0;

    if (subject->meaning->array.rank != 3 || strncmp(place->path, "/DataSet", prefix) != 0)
        return;
    /* A file's further images are in /DataSet1 and /DataSetInfo1, and so on. */
    const char *number = place->path + prefix;
    int digits = (int)strspn(number, "0123456789");
    sscanf(number + digits, "/ResolutionLevel %*[0-9]/TimePoint %*[0-9]/Channel %*[0-9]/Data%n",
           &end);
    if (end == 0 || number[digits + end])
        return;

    const struct pz_attributed *channel = pz_subject_find_parent(subject, place);
    const struct pz_attributed *image =
        pz_subject_find(subject, place->file, "/DataSetInfo%.*s/Image", digits, number);
    pz_subject_set_roles(subject, "zyx");
    if (channel && read_size(subject, channel->attributes) && image)
        read_extent(subject, image->attributes);
}
