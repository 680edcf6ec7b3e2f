/* attributes.json: the attributes of a group, or of a source file's root. */
#include "catalog/attributes.h"
#include "catalog/description.h"
#include "fs/find.h"

#define NAME "attributes.json"

static void choose_name(struct pz_names *names, char out[PZ_NAME_ROOM])
{
    stpcpy(out, NAME);
    pz_names_give_way(names, out);
}

bool pz_attributes_file_is(struct pz_names *names, const char *name)
{
    char own[PZ_NAME_ROOM];

    if (strncmp(name, NAME, strlen(NAME)) != 0)
        return false;
    choose_name(names, own);
    return strcmp(name, own) == 0;
}

enum pz_status pz_attributes_file_find(const struct pz_group *group, struct pz_found *found,
                                       struct pz_error *err)
{
    struct pz_attributed *attributed;

    PZ_TRY(pz_group_attributes(group->catalog, &group->place, &attributed, err));
    const struct pz_record *record = &attributed->object.record;
    enum pz_status status = record->fault
                                ? pz_fail(err, record->fault, "%s:%s: %s", group->place.file->label,
                                          group->place.path, record->reason)
                                : pz_found_text(found, pz_json_text(attributed->attributes), err);
    found->kind = PZ_NODE_ATTRIBUTES;
    PZ_DROP(attributed);
    return status;
}

enum pz_status pz_attributes_file_list(struct pz_names *names, struct pz_directory *out,
                                       struct pz_error *err)
{
    char text[PZ_NAME_ROOM];

    if (!names->group.listing->has_attributes)
        return PZ_OK;
    choose_name(names, text);
    PZ_TRY(pz_names_status(names, PZ_OK, err));
    return pz_directory_add(
        out, (struct pz_name){.text = text, .kind = PZ_NODE_ATTRIBUTES, .is_slow = true}, err);
}
