#include "catalog/links.h"

#include "base/text.h"
#include "catalog/listing.h"
#include "store/paths.h"

struct walk {
    struct pz_catalog *catalog;
    struct pz_dependencies *dependencies;
    struct pz_object *at; /* without `records`, it is a group that has not been asked about */
    char *pending;        /* the path still to follow starts at `rest`, within this */
    char *rest;
    unsigned links;
};

/* Starts afresh at a group. Takes over both arguments; a NULL `path` is a lack of memory. */
static enum pz_status jump(struct walk *walk, struct pz_file *file, char *path,
                           struct pz_error *err)
{
    pz_object_clear(walk->at);
    walk->at->place = (struct pz_place){file, path};
    walk->at->record.kind = PZ_RECORD_GROUP;
    return path ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status prepend(struct walk *walk, const char *path, struct pz_error *err)
{
    char *pending = pz_text_format("%s/%s", path, walk->rest ? walk->rest : "");

    free(walk->pending);
    walk->rest = walk->pending = pending;
    return pending ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status follow(struct walk *walk, const struct pz_object *link, struct pz_error *err)
{
    const struct pz_record *record = &link->record;
    struct pz_file *file = link->place.file;

    if (++walk->links > PZ_LINK_DEPTH_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "%s: the links loop, or pass the limit of %d in a row",
                       file->label, PZ_LINK_DEPTH_MAX);
    if (*record->target_file)
        PZ_TRY(pz_store_reference(walk->catalog->store, link->place.file, PZ_REFERENCE_LINK,
                                  record->target_file, walk->dependencies, &file, err));
    else
        pz_ref_take(&file->ref);
    bool from_root = *record->target_file || record->target_path[0] == '/';
    PZ_TRY(jump(walk, file, from_root ? strdup("/") : pz_path_parent(link->place.path), err));
    return prepend(walk, record->target_path, err);
}

/* Most links lead to a dataset that is about to be opened, so its storage is fetched along. */
static enum pz_status get_member(struct walk *walk, const char *name, struct pz_object *out,
                                 struct pz_error *err)
{
    const struct pz_place *group = &walk->at->place;
    struct pz_listing *listing = pz_catalog_cached_listing(walk->catalog, group);
    enum pz_status status = PZ_OK;
    size_t index;

    if (!listing)
        return pz_catalog_member(walk->catalog, group, name, PZ_WANT_STORAGE, out, err);
    if (pz_listing_find(listing, name, &index)) {
        struct pz_wire_reader reader = pz_listing_read(listing, index);
        status = pz_object_take(group, &listing->records, &reader, listing->parts, out, err);
    }
    pz_listing_drop(listing);
    return status;
}

static enum pz_status step(struct walk *walk, const char *name, struct pz_error *err)
{
    const struct pz_place *place = &walk->at->place;
    struct pz_object next = {0};
    enum pz_status status =
        walk->at->record.kind == PZ_RECORD_GROUP ? get_member(walk, name, &next, err) : PZ_OK;

    if (status == PZ_OK && next.record.kind == PZ_RECORD_ABSENT) {
        status = pz_fail(err, PZ_NOT_FOUND, "%s:%s/%s: no such object", place->file->label,
                         place->path[1] ? place->path : "", name);
    } else if (status == PZ_OK && next.record.kind == PZ_RECORD_LINK) {
        status = follow(walk, &next, err);
    } else if (status == PZ_OK) {
        pz_object_clear(walk->at);
        *walk->at = next;
        return PZ_OK;
    }
    pz_object_clear(&next);
    return status;
}

/* `status` is that of setting out. */
static enum pz_status finish(struct walk *walk, enum pz_status status, struct pz_error *err)
{
    while (status == PZ_OK && walk->rest) {
        const char *name = strsep(&walk->rest, "/");
        if (*name && strcmp(name, ".") != 0)
            status = step(walk, name, err);
    }
    free(walk->pending);
    if (status != PZ_OK || walk->at->records)
        return status;

    struct pz_place group = walk->at->place;
    *walk->at = (struct pz_object){0};
    status = pz_catalog_member(walk->catalog, &group, "", 0, walk->at, err);
    pz_place_clear(&group);
    return status;
}

enum pz_status pz_catalog_resolve(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_dependencies *dependencies,
                                  struct pz_object *out, struct pz_error *err)
{
    struct walk walk = {.catalog = catalog, .dependencies = dependencies, .at = out};

    PZ_TRY(jump(&walk, PZ_HOLD(file), strdup("/"), err));
    return finish(&walk, prepend(&walk, path, err), err);
}

enum pz_status pz_catalog_follow(struct pz_catalog *catalog, const struct pz_object *link,
                                 struct pz_dependencies *dependencies, struct pz_object *out,
                                 struct pz_error *err)
{
    struct walk walk = {.catalog = catalog, .dependencies = dependencies, .at = out};

    return finish(&walk, follow(&walk, link, err), err);
}
