#include "catalog/item.h"

enum pz_status pz_item_open(struct pz_catalog *catalog, const struct pz_group *group,
                            const struct pz_item *item, struct pz_dataset **out,
                            struct pz_error *err)
{
    if (item->series)
        return pz_stack_open(group, item->series, out, err);
    return item->in_bulk ? pz_catalog_part(catalog, &item->object, 0, out, err)
                         : pz_catalog_dataset(catalog, &item->object, out, err);
}

bool pz_item_is_plain(const struct pz_item *item)
{
    return item->series ? item->series->is_plain : !item->object.record.indirect;
}

enum pz_status pz_item_facts(struct pz_catalog *catalog, const struct pz_group *group,
                             const struct pz_item *item, struct pz_facts *out,
                             struct pz_dataset **dataset, struct pz_error *err)
{
    const struct pz_record *record = &item->object.record;
    const struct pz_file *file = item->series ? group->place.file : item->object.place.file;
    bool is_known = pz_item_is_plain(item) || (item->series && item->in_bulk);
    uint64_t identity = item->series ? ~(uint64_t)item->series->members[0] : record->object;
    struct pz_dataset *whole = NULL;

    if (item->series)
        identity = pz_hash_text(identity, group->place.path);
    *out = (struct pz_facts){record->has_array, record->array,
                             pz_hash(identity, &file->version, sizeof file->version),
                             file->version.modified_ns};
    if (dataset || !is_known)
        PZ_TRY(pz_item_open(catalog, group, item, &whole, err));
    if (!is_known) {
        out->has_array = whole->opened.has_array;
        out->array = whole->opened.array;
        out->stamp = pz_hash(identity, &whole->stamp, sizeof whole->stamp);
        out->modified_ns = whole->modified_ns;
    }
    if (dataset)
        *dataset = whole;
    else
        PZ_DROP(whole);
    return PZ_OK;
}
