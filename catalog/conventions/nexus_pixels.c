/*
 * NeXus's NXdetector has x_pixel_size for the last axis of its frames, and y_pixel_size for the one
 * before. The frames may lie in it, or in an NXdata group of the same entry.
 */
#include "catalog/conventions/subject.h"

/* Each member of an entry or an instrument costs a request, and real ones have far fewer. */
enum { MEMBERS_TRIED_MAX = 256 };

static bool has_class(json_t *attributes, const char *class)
{
    return strcmp(pz_text_at(attributes, "NX_class"), class) == 0;
}

static const struct pz_attributed *find_in(struct pz_subject *subject, const struct pz_place *group,
                                           const char *name)
{
    return pz_subject_find(subject, group->file, "%s/%s", group->path, name);
}

/* Whether the name is `data`, or that of a numbered part such as an Eiger's data_000001. */
static bool is_data(const char *name)
{
    return strncmp(name, "data", 4) == 0 && !name[4 + strspn(name + 4, "_0123456789")];
}

struct search {
    struct pz_subject *subject;
    const struct pz_attributed *owner; /* the detector whose `data` is the subject */
    const struct pz_attributed *idle;  /* one that has no `data` */
    unsigned detectors;
};

static void try_detector(struct search *search, const struct pz_attributed *detector)
{
    const struct pz_object *own = search->subject->object;
    const struct pz_attributed *data = find_in(search->subject, &detector->object.place, "data");

    search->detectors++;
    if (!data)
        search->idle = detector;
    else if (data->object.record.object == own->record.object &&
             strcmp(data->object.place.file->path, own->place.file->path) == 0)
        search->owner = detector;
}

static void search_group(struct search *search, const struct pz_place *group, bool is_entry)
{
    struct pz_subject *subject = search->subject;
    struct pz_listing *listing;
    struct pz_error err;

    if (pz_catalog_listing(subject->catalog, group, &listing, &err) != PZ_OK) {
        pz_subject_fail(subject, &err);
        return;
    }
    for (size_t i = 0; listing->count <= MEMBERS_TRIED_MAX && i < listing->count; i++) {
        struct pz_record record = pz_listing_record(listing, i);
        const struct pz_attributed *member =
            record.kind == PZ_RECORD_GROUP ? find_in(subject, group, record.name) : NULL;
        if (member && has_class(member->attributes, "NXdetector"))
            try_detector(search, member);
        else if (member && is_entry && has_class(member->attributes, "NXinstrument"))
            search_group(search, &member->object.place, false);
    }
    pz_listing_drop(listing);
}

/*
 * An NXdata group may hold what was computed from the frames, so the detector must have this very
 * dataset. Or else it is as in an NXmx master file: the only detector has no data of its own, and
 * its frames are in the entry's group `data`.
 */
static const struct pz_attributed *find_detector(struct pz_subject *subject)
{
    const struct pz_place *group = subject->group;
    const struct pz_attributed *entry = pz_subject_find_parent(subject, group);
    struct search search = {.subject = subject};

    if (entry)
        search_group(&search, &entry->object.place, true);
    if (!search.owner && search.detectors == 1 && is_data(subject->name) &&
        strcmp(strrchr(group->path, '/'), "/data") == 0)
        return search.idle;
    return search.owner;
}

static void read_size(struct pz_subject *subject, const struct pz_place *detector, const char *name,
                      unsigned axis)
{
    const struct pz_attributed *size = find_in(subject, detector, name);
    const struct pz_axis *known = &subject->meaning->axes[axis];

    /* An axis with another name, such as "energy", is not measured in pixels. */
    if (!size || (*known->name && known->role != *name))
        return;
    /* It may be given for each pixel. */
    struct pz_progression sizes = pz_subject_progression(subject, size);
    if (!sizes.is_even || sizes.step != 0 || sizes.first <= 0) {
        pz_subject_note(subject, "%s is ignored: it is not one positive size", name);
        return;
    }
    pz_subject_set_voxel_size(subject, axis, *name, sizes.first,
                              pz_text_at(size->attributes, "units"));
}

void pz_read_nexus_pixels(struct pz_subject *subject)
{
    const struct pz_array *array = &subject->meaning->array;
    json_t *group = array->rank >= 2 ? pz_subject_group_attributes(subject) : NULL;
    const struct pz_place *detector = NULL;
    const struct pz_attributed *found;

    if (has_class(group, "NXdetector") && is_data(subject->name))
        detector = subject->group;
    else if (has_class(group, "NXdata") && (found = find_detector(subject)))
        detector = &found->object.place;
    if (!detector || subject->meaning->axes[array->rank - 1].role == 's' ||
        find_in(subject, detector, "time_of_flight")) /* which is then the last axis */
        return;
    read_size(subject, detector, "y_pixel_size", array->rank - 2);
    read_size(subject, detector, "x_pixel_size", array->rank - 1);
}
