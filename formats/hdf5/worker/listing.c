#include <stdlib.h>

#include "formats/format.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/shared.h"

struct listing {
    struct pz_wire_writer *body;
    bool names_only;
    uint64_t count;
    enum pz_status status;
    struct pz_error *err;
};

static void put_head(struct listing *listing, const char *name, enum pz_member_kind kind)
{
    pz_wire_put_text(listing->body, name);
    pz_wire_put(listing->body, kind);
    listing->count++;
}

/* A link that cannot be read, or is of a user's own class, points at nothing. */
static enum pz_status put_link(struct listing *listing, hid_t group, const char *name,
                               const pz_h5_link *link)
{
    size_t size = pz_min(link->u.val_size, UINT16_MAX + 1);
    char *value = calloc(size + 2, 1);
    if (!value)
        return pz_fail_memory(listing->err);
    const char *file = "", *path = value;
    unsigned flags;
    bool known = H5Lget_val(group, name, value, size, H5P_DEFAULT) >= 0 &&
                 (link->type == H5L_TYPE_SOFT ||
                  (link->type == H5L_TYPE_EXTERNAL &&
                   H5Lunpack_elink_val(value, size, &flags, &file, &path) >= 0 && *file));
    put_head(listing, name, PZ_MEMBER_LINK);
    pz_wire_put_text(listing->body, known ? file : "");
    pz_wire_put_text(listing->body, known ? path : "/(a link that pzfs cannot follow)");
    free(value);
    return PZ_OK;
}

static enum pz_status put_object(struct listing *listing, hid_t group, const char *name,
                                 const pz_h5_link *link)
{
    struct pz_h5_dataset dataset;
    enum pz_status status = PZ_OK;
    bool has_array = false, indirect = false;
    hid_t object = listing->names_only ? H5I_INVALID_HID : pz_h5_open_link(group, link);
    H5I_type_t kind = listing->names_only ? pz_h5_member_kind(group, name)
                      : object < 0        ? H5I_BADID
                                          : H5Iget_type(object);
    if (kind == H5I_BADID) {
        status = pz_h5_fail(listing->err, "cannot open a member");
    } else if (object >= 0 && kind == H5I_DATASET) {
        status = pz_h5_dataset_load(object, true, &dataset, listing->err);
        has_array = status == PZ_OK && dataset.has_array;
        indirect = has_array && dataset.creation >= 0 &&
                   (dataset.layout == H5D_VIRTUAL || H5Pget_external_count(dataset.creation) > 0);
        pz_h5_dataset_close(&dataset);
    } else {
        pz_h5_close(object);
    }
    if (status != PZ_OK && !pz_status_is_lasting(status))
        return status;
    if (kind == H5I_DATATYPE)
        return PZ_OK;

    put_head(listing, name, kind == H5I_GROUP ? PZ_MEMBER_GROUP : PZ_MEMBER_DATASET);
    pz_wire_put(listing->body, pz_h5_link_address(link));
    if (kind != H5I_GROUP)
        pz_wire_put(listing->body, has_array);
    if (has_array) {
        pz_wire_put(listing->body, indirect);
        pz_wire_put_array(listing->body, &dataset.array);
    }
    return PZ_OK;
}

static enum pz_status put_member(struct listing *listing, hid_t group, const char *name,
                                 const pz_h5_link *link)
{
    if (listing->count == PZ_HDF5_MEMBERS_MAX)
        return pz_fail(listing->err, PZ_TOO_LARGE, "the group has more than %d members",
                       PZ_HDF5_MEMBERS_MAX);
    if (!name || !*name || strchr(name, '/'))
        return pz_fail(listing->err, PZ_DAMAGED, "a member has a name that HDF5 does not allow");
    PZ_TRY(link->type == H5L_TYPE_HARD ? put_object(listing, group, name, link)
                                       : put_link(listing, group, name, link));
    return pz_wire_check(listing->body, listing->err);
}

static herr_t visit(hid_t group, const char *name, const pz_h5_link *link, void *arg)
{
    struct listing *listing = arg;
    uint64_t before = listing->count;
    listing->status = put_member(listing, group, name, link);
    if (listing->count > before)
        pz_heartbeat_step();
    return listing->status == PZ_OK ? 0 : -1;
}

enum pz_status pz_answer_list(hid_t file, const char *path, bool names_only,
                              struct pz_wire_writer *body, struct pz_error *err)
{
    PZ_H5_SCOPED hid_t group = H5Gopen2(file, path, H5P_DEFAULT);
    if (group < 0)
        return pz_h5_fail(err, "cannot open the group");
    uint64_t address;
    PZ_TRY(pz_h5_object_address(group, &address, err));
    size_t count_at = body->length;
    pz_wire_put(body, 0);
    pz_wire_put(body, address);
    PZ_TRY(pz_wire_check(body, err));

    /* Any order but the stored one makes libhdf5 collect and sort all the links first. */
    struct listing listing = {.body = body, .names_only = names_only, .err = err};
    if (pz_h5_iterate_links(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit, &listing) < 0)
        return listing.status != PZ_OK ? listing.status : pz_h5_fail(err, "cannot list the group");
    pz_store_le64(body->bytes + count_at, listing.count);
    return PZ_OK;
}
