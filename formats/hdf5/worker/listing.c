/* The names in a group. No member is opened. */
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/shared.h"

struct listing {
    struct pz_wire_writer *body;
    uint64_t count;
    enum pz_status status;
    struct pz_error *err;
};

static enum pz_status put_member(struct listing *listing, const char *name, const pz_h5_link *link)
{
    if (listing->count++ == PZ_HDF5_MEMBERS_MAX)
        return pz_fail(listing->err, PZ_TOO_LARGE, "the group has more than %d members",
                       PZ_HDF5_MEMBERS_MAX);
    if (!name || !*name || strchr(name, '/'))
        return pz_fail(listing->err, PZ_DAMAGED, "a member has a name that HDF5 does not allow");
    pz_wire_put_text(listing->body, name);
    pz_wire_put(listing->body, link->type == H5L_TYPE_HARD ? pz_h5_link_address(link) : 0);
    return pz_wire_check(listing->body, listing->err);
}

static herr_t visit(hid_t group, const char *name, const pz_h5_link *link, void *arg)
{
    struct listing *listing = arg;
    (void)group;
    pz_heartbeat_step();
    listing->status = put_member(listing, name, link);
    return listing->status == PZ_OK ? 0 : -1;
}

enum pz_status pz_answer_list(hid_t group, struct pz_wire_writer *body, struct pz_error *err)
{
    /* Any order but the stored one makes libhdf5 collect and sort all the links first. */
    struct listing listing = {.body = body, .err = err};
    if (pz_h5_iterate_links(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit, &listing) < 0)
        return listing.status != PZ_OK ? listing.status : pz_h5_fail(err, "cannot list the group");
    return PZ_OK;
}
