/* The records of some members of a group. */
#include <stdlib.h>

#include "base/json.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/scales.h"
#include "formats/hdf5/worker/shared.h"
#include "formats/hdf5/worker/values.h"

/* A reply ends with the record that passes this size, since each may hold large attributes. */
#define REPLY_BYTES PZ_MIB

/* A record, and what its pointers lead to. */
struct member {
    struct pz_record record;
    const struct pz_request *request;
    struct pz_wire_writer storage, codec;
    char *link, *details, *value, *attributes;
};

/* A link that cannot be read, or is of a user's own class, points at nothing. */
static enum pz_status read_link(struct member *member, hid_t group, const pz_h5_link *link,
                                struct pz_error *err)
{
    struct pz_record *record = &member->record;
    size_t size = pz_min(link->u.val_size, UINT16_MAX + 1);
    char *value = member->link = calloc(size + 2, 1);
    if (!value)
        return pz_fail_memory(err);
    const char *file = "", *path = value;
    unsigned flags;
    bool known = H5Lget_val(group, record->name, value, size, H5P_DEFAULT) >= 0 &&
                 (link->type == H5L_TYPE_SOFT ||
                  (link->type == H5L_TYPE_EXTERNAL &&
                   H5Lunpack_elink_val(value, size, &flags, &file, &path) >= 0 && *file));
    record->kind = PZ_RECORD_LINK;
    record->target_file = known ? file : "";
    record->target_path = known ? path : "/(a link that pzfs cannot follow)";
    return PZ_OK;
}

static enum pz_status read_filters(struct member *member, const struct pz_h5_dataset *dataset,
                                   struct pz_error *err)
{
    int count = H5Pget_nfilters(dataset->creation);
    struct pz_h5_filter stored;
    for (unsigned i = 0; (int)i < count && pz_h5_dataset_filter(dataset, i, &stored, err) == PZ_OK;
         i++) {
        const char *name = pz_h5_filter_name(&stored);
        pz_wire_put_raw(&member->codec, "+", i > 0);
        pz_wire_put_raw(&member->codec, name, strlen(name));
        member->record.lossy |= pz_filter_is_lossy(&stored.filter);
    }
    pz_wire_put_text(&member->codec, "");
    return pz_wire_check(&member->codec, err);
}

static enum pz_status read_details(struct member *member, const struct pz_h5_dataset *dataset,
                                   struct pz_error *err)
{
    const struct pz_request *request = member->request;
    json_t *json = pz_answer_details(dataset);

    member->value = dataset->has_array ? pz_answer_numbers(dataset) : NULL;
    if ((member->record.has_attributes && !pz_scales_add(json, dataset, request)) ||
        (!member->value && !pz_json_add_values(json, dataset, request->wanted & PZ_WANT_VALUES))) {
        json_decref(json);
        json = NULL;
    }
    return pz_json_dump(json, &member->details, err);
}

/* Failing, it leaves in the record all that it could tell. */
static enum pz_status read_dataset(struct member *member, const struct pz_h5_dataset *dataset,
                                   struct pz_error *err)
{
    struct pz_record *record = &member->record;
    if (member->request->wanted & (PZ_WANT_STORAGE | PZ_WANT_SUMMARY))
        PZ_TRY(read_filters(member, dataset, err));
    if (member->request->wanted & PZ_WANT_SUMMARY) {
        pz_answer_summary(dataset, record);
        record->codec = (const char *)member->codec.bytes;
    }
    if (member->request->wanted & PZ_WANT_DETAILS)
        PZ_TRY(read_details(member, dataset, err));
    if (!dataset->has_array) {
        *err = dataset->why_no_array;
        record->no_raw_form = err->status == PZ_UNSUPPORTED;
        record->is_text = record->no_raw_form && pz_values_are_text(dataset);
        record->is_table = record->is_text && pz_values_are_table(dataset);
        return pz_error_status(err);
    }

    record->is_placeholder = record->has_attributes && pz_scales_is_placeholder(dataset);
    record->has_array = true;
    record->array = dataset->array;
    record->type_signature = pz_type_signature(dataset->type);
    record->indirect = dataset->creation >= 0 && (dataset->layout == H5D_VIRTUAL ||
                                                  H5Pget_external_count(dataset->creation) > 0);
    if (!(member->request->wanted & PZ_WANT_STORAGE))
        return PZ_OK;
    if (pz_answer_storage(dataset, &member->storage, err) != PZ_OK ||
        pz_wire_check(&member->storage, err) != PZ_OK) {
        record->has_array = !dataset->open_ended; /* only its sources could tell its extent */
        return pz_error_status(err);
    }
    record->storage = pz_wire_read(&member->storage);
    return PZ_OK;
}

static enum pz_status read_object(struct member *member, hid_t object, struct pz_error *err)
{
    struct pz_record *record = &member->record;
    pz_h5_header header;
    /* Damaged attributes must not cost the object. */
    bool counted = pz_h5_get_header(object, &header, H5O_INFO_BASIC | H5O_INFO_NUM_ATTRS) >= 0;
    if (!counted && pz_h5_get_header(object, &header, H5O_INFO_BASIC) < 0)
        return pz_h5_fail(err, "cannot read its header");
    record->object = pz_h5_header_address(&header);
    record->hard_links = header.rc;
    record->has_attributes = !counted || header.num_attrs > 0;
    if (member->request->wanted & PZ_WANT_ATTRIBUTES)
        PZ_TRY(pz_json_dump(record->has_attributes ? pz_json_attributes(object) : json_object(),
                            &member->attributes, err));
    if (header.type != H5O_TYPE_DATASET) {
        record->kind = header.type == H5O_TYPE_GROUP ? PZ_RECORD_GROUP : PZ_RECORD_ABSENT;
        return PZ_OK;
    }

    struct pz_h5_dataset dataset;
    H5Iinc_ref(object);
    enum pz_status status =
        pz_h5_dataset_load(object, !(member->request->wanted & ~PZ_WANT_ATTRIBUTES), &dataset, err);
    if (status == PZ_OK)
        status = read_dataset(member, &dataset, err);
    pz_h5_dataset_close(&dataset);
    return status;
}

static enum pz_status read_member(struct member *member, hid_t group, struct pz_error *err)
{
    struct pz_record *record = &member->record;
    if (!*record->name)
        return read_object(member, group, err);
    if (!record->object) {
        pz_h5_link link;
        if (pz_h5_get_link(group, record->name, &link, H5P_DEFAULT) < 0) {
            pz_h5_describe_failure(err, "cannot look it up");
            record->kind = PZ_RECORD_ABSENT;
            return H5Lexists(group, record->name, H5P_DEFAULT) == 0 ? PZ_OK : pz_error_status(err);
        }
        if (link.type != H5L_TYPE_HARD)
            return read_link(member, group, &link, err);
        record->object = pz_h5_link_address(&link);
    }
    PZ_H5_SCOPED hid_t object = pz_h5_open_address(group, record->object);
    return object < 0 ? pz_h5_fail(err, "cannot open the dataset")
                      : read_object(member, object, err);
}

enum pz_status pz_answer_describe(hid_t group, const struct pz_request *request,
                                  struct pz_wire_writer *body, struct pz_error *err)
{
    struct pz_wire_reader asked = request->members;
    enum pz_status status = PZ_OK;
    while (status == PZ_OK && asked.left && !asked.bad && body->length < REPLY_BYTES) {
        struct member member = {.record.kind = PZ_RECORD_DATASET, .request = request};
        struct pz_record *record = &member.record;
        record->name = pz_wire_take_text(&asked);
        record->object = pz_wire_take(&asked, UINT64_MAX);
        pz_heartbeat_step();
        status = read_member(&member, group, err);
        if (pz_status_is_lasting(status)) {
            record->fault = status;
            record->reason = err->text;
            status = PZ_OK;
        }
        record->details = member.details;
        record->value = member.value;
        record->attributes = member.attributes;
        pz_record_put(body, record);
        free(member.storage.bytes);
        free(member.codec.bytes);
        free(member.link);
        free(member.details);
        free(member.value);
        free(member.attributes);
    }
    return status;
}
