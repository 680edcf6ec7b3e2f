/*
 * BigDataViewer keeps its volumes in /tTIME/sSETUP/LEVEL/cells. Java has no unsigned types, so
 * int16 stands for uint16, unless the group /sSETUP has a dataType that says otherwise.
 */
#include <stdio.h>

#include "catalog/conventions/subject.h"

void pz_read_bigdataviewer(struct pz_subject *subject)
{
    const struct pz_place *place = &subject->object->place;
    struct pz_dtype *dtype = &subject->meaning->array.dtype, meant = {PZ_UINT, 2};
    char number[11];
    int end = 0;

    if (subject->meaning->array.rank != 3 || place->path[1] != 't' ||
        sscanf(place->path, "/t%*[0-9]/s%10[0-9]/%*[0-9]/cells%n", number, &end) != 1 || end == 0 ||
        place->path[end])
        return;
    const struct pz_attributed *setup = pz_subject_find(subject, place->file, "/s%s", number);
    if (!setup)
        return;

    pz_subject_set_roles(subject, "zyx");
    json_t *type = json_object_get(setup->attributes, "dataType");
    if (type && !pz_dtype_parse(pz_text_of(type), &meant)) {
        pz_subject_note(subject, "the dataType of /s%s is ignored: it names no type", number);
        meant = (struct pz_dtype){PZ_UINT, 2};
    }
    if (dtype->kind == PZ_INT && meant.kind == PZ_UINT && meant.size == dtype->size)
        *dtype = meant;
}
