/* Follows soft and external links, one at a time, so that libhdf5 never opens a file itself. */
#include <stdlib.h>

#include "base/text.h"
#include "catalog/catalog.h"
#include "store/paths.h"

struct walk {
    struct pz_catalog *catalog;
    struct pz_dependencies *dependencies;
    struct pz_place at;
    struct pz_record found; /* what is there */
    char *pending;          /* the path still to follow starts at `rest`, within this */
    char *rest;
    unsigned links;
};

void pz_place_clear(struct pz_place *place)
{
    PZ_DROP(place->file);
    free(place->path);
    *place = (struct pz_place){0};
}

static enum pz_status follow(struct walk *walk, const struct pz_record *link, struct pz_error *err)
{
    if (++walk->links > PZ_LINK_DEPTH_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "%s: the links loop, or pass the limit of %d in a row",
                       walk->at.file->label, PZ_LINK_DEPTH_MAX);
    if (*link->target_file) {
        struct pz_file *file;
        PZ_TRY(pz_store_reference(walk->catalog->store, walk->at.file, PZ_REFERENCE_LINK,
                                  link->target_file, walk->dependencies, &file, err));
        PZ_DROP(walk->at.file);
        walk->at.file = file;
    }
    if (*link->target_file || link->target_path[0] == '/')
        walk->at.path[1] = '\0';

    char *pending = pz_text_format("%s/%s", link->target_path, walk->rest ? walk->rest : "");
    free(walk->pending);
    walk->rest = walk->pending = pending;
    return pending ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status enter(struct walk *walk, const struct pz_record *member, struct pz_error *err)
{
    char *path = pz_path_join(walk->at.path, member->name);

    if (!path)
        return pz_fail_memory(err);
    free(walk->at.path);
    walk->at.path = path;
    walk->found = *member;
    return PZ_OK;
}

/* With a NULL `name`, only makes sure that the group can be listed. */
static enum pz_status step(struct walk *walk, const char *name, struct pz_error *err)
{
    struct pz_listing *listing = NULL;
    const struct pz_record *member = NULL;
    enum pz_status status = PZ_OK;

    if (walk->found.kind == PZ_RECORD_GROUP) {
        PZ_TRY(pz_catalog_listing(walk->catalog, walk->at.file, walk->at.path, &listing, err));
        member = name ? pz_listing_find(listing, name) : NULL;
        walk->found.object = listing->members.object;
    }
    if (name && !member)
        status = pz_fail(err, PZ_NOT_FOUND, "%s:%s/%s: no such object", walk->at.file->label,
                         walk->at.path[1] ? walk->at.path : "", name);
    else if (member)
        status = (member->kind == PZ_RECORD_LINK ? follow : enter)(walk, member, err);
    PZ_DROP(listing);
    return status;
}

enum pz_status pz_catalog_resolve(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_dependencies *dependencies,
                                  struct pz_place *out, struct pz_record *found,
                                  struct pz_error *err)
{
    struct walk walk = {.catalog = catalog,
                        .dependencies = dependencies,
                        .at = {PZ_HOLD(file), strdup("/")},
                        .found.kind = PZ_RECORD_GROUP,
                        .pending = strdup(path)};
    enum pz_status status = walk.at.path && walk.pending ? PZ_OK : pz_fail_memory(err);

    for (walk.rest = walk.pending; status == PZ_OK && walk.rest;) {
        const char *name = strsep(&walk.rest, "/");
        if (*name && strcmp(name, ".") != 0)
            status = step(&walk, name, err);
    }
    if (status == PZ_OK && !walk.at.path[1])
        status = step(&walk, NULL, err);
    free(walk.pending);
    if (status == PZ_OK) {
        *out = walk.at;
        *found = walk.found;
    } else {
        pz_place_clear(&walk.at);
    }
    return status;
}
