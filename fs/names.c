#include "fs/names.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "catalog/metadata_cache.h"

/* An escape leaves room for the longest extension, an ImageJ link's suffix and a few `~`. */
enum { STEM_MAX = NAME_MAX - sizeof ".frames" + 1, ESCAPE_MAX = 200, DIGEST_LENGTH = 17 };

static bool is_control(char c)
{
    return (unsigned char)c < 0x20 || c == 0x7f || c == '/';
}

static bool needs_escape(const struct pz_item *item)
{
    const char *name = item->name;
    bool is_stem = pz_item_has_views(item);

    for (const char *at = name; *at; at++)
        if (is_control(*at))
            return true;
    return strlen(name) > (is_stem ? STEM_MAX : NAME_MAX) ||
           (!is_stem && (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0));
}

/* Control bytes become %XX. What is still too long is cut, and gets a digest of the whole name. */
static void escape(const char *name, char out[PZ_NAME_ROOM])
{
    bool only_dots = strspn(name, ".") == strlen(name);
    const char *at = name;
    size_t used = 0;

    for (; *at && used <= ESCAPE_MAX; at++) {
        if (only_dots || is_control(*at))
            used += (size_t)sprintf(out + used, "%%%02X", (unsigned char)*at);
        else
            out[used++] = *at;
    }
    out[used] = '\0';
    if (used > ESCAPE_MAX || used == 0) {
        used = used ? ESCAPE_MAX - DIGEST_LENGTH : 0;
        while (used > 0 && (out[used] & 0xc0) == 0x80) /* not inside a UTF-8 character */
            used--;
        sprintf(out + used, "%%%016" PRIX64, pz_hash_text(0, name));
    }
}

static const struct pz_shown *find(struct pz_table *table, const char *text, size_t length)
{
    uint64_t hash = pz_hash(0, text, length);

    PZ_TABLE_EACH (link, table, hash) {
        const struct pz_shown *shown = PZ_CONTAINER(link, struct pz_shown, by_text);
        if (strncmp(shown->text, text, length) == 0 && shown->text[length] == '\0')
            return shown;
    }
    return NULL;
}

const struct pz_shown *pz_names_stem(struct pz_names *names, const char *text, size_t length)
{
    return find(&names->stems, text, length);
}

const struct pz_shown *pz_names_whole(struct pz_names *names, const char *text)
{
    return find(&names->whole_names, text, strlen(text));
}

const struct pz_shown *pz_names_member(const struct pz_names *names, const char *stored_name)
{
    const struct pz_listing *listing = names->group.listing;
    const struct pz_record *member = pz_listing_find(listing, stored_name);

    return member ? &names->shown[member - listing->members.items] : NULL;
}

bool pz_name_split(const char *name, size_t *stem_length, enum pz_view *view)
{
    const char *dot = strrchr(name, '.');

    for (*view = PZ_VIEW_RAW; dot && *view < PZ_VIEW_COUNT; ++*view) {
        *stem_length = (size_t)(dot - name);
        if (strcmp(dot + 1, pz_view_extension(*view)) == 0)
            return true;
    }
    return false;
}

/* A stem claims every extension, whatever its type, so that names do not depend on other files. */
static bool is_taken(struct pz_names *names, const char *name)
{
    size_t length;
    enum pz_view view;

    return pz_names_whole(names, name) ||
           (pz_name_split(name, &length, &view) && pz_names_stem(names, name, length));
}

static bool is_stem_taken(struct pz_names *names, const char *stem)
{
    char name[PZ_NAME_ROOM + 8];

    for (enum pz_view view = PZ_VIEW_RAW; names->whole_names.count && view < PZ_VIEW_COUNT;
         view++) {
        snprintf(name, sizeof name, "%s.%s", stem, pz_view_extension(view));
        if (pz_names_whole(names, name))
            return true;
    }
    return pz_names_stem(names, stem, strlen(stem));
}

static void make_unique(struct pz_names *names, char name[PZ_NAME_ROOM],
                        bool (*taken)(struct pz_names *, const char *))
{
    for (size_t length = strlen(name); length + 1 < PZ_NAME_ROOM && taken(names, name);) {
        name[length++] = '~';
        name[length] = '\0';
    }
}

void pz_names_give_way(struct pz_names *names, char name[PZ_NAME_ROOM])
{
    make_unique(names, name, is_taken);
}

bool pz_names_imagej(struct pz_names *names, const struct pz_shown *shown,
                     const struct pz_array *array, char out[PZ_NAME_ROOM])
{
    char suffix[PZ_IMAGEJ_SUFFIX_MAX];

    if (!pz_array_is_image(array))
        return false;
    pz_view_imagej_suffix(array, suffix);
    snprintf(out, PZ_NAME_ROOM, "%s%s", shown->text, suffix);
    pz_names_give_way(names, out);
    return strlen(out) <= NAME_MAX;
}

static bool name_item(struct pz_names *names, struct pz_shown *shown, bool escaped)
{
    const struct pz_item *item = shown->item;
    bool is_stem = pz_item_has_views(item);
    char text[PZ_NAME_ROOM];

    if (escaped)
        escape(item->name, text);
    else
        stpcpy(text, item->name);
    make_unique(names, text, is_stem ? is_stem_taken : is_taken);
    shown->text = strcmp(text, item->name) == 0 ? item->name : strdup(text);
    if (shown->text)
        pz_table_add(is_stem ? &names->stems : &names->whole_names, &shown->by_text,
                     pz_hash_text(0, text));
    return shown->text;
}

/* Datasets choose first, then groups, then stacks; within each, those that need no escape. */
static bool name_items(struct pz_names *names)
{
    for (enum pz_item_kind kind = PZ_ITEM_DATASET; kind <= PZ_ITEM_STACK; kind++)
        for (int escaped = 0; escaped <= 1; escaped++)
            for (size_t i = 0; i < names->group.count; i++) {
                struct pz_shown *shown = &names->shown[i];
                shown->item = &names->group.items[i];
                if (shown->item->kind == kind && !shown->text &&
                    needs_escape(shown->item) == escaped && !name_item(names, shown, escaped))
                    return false;
            }
    return true;
}

static void destroy(struct pz_ref *ref)
{
    struct pz_names *names = PZ_CONTAINER(ref, struct pz_names, ref);

    for (size_t i = 0; names->shown && i < names->group.count; i++)
        if (names->shown[i].text != names->group.items[i].name)
            free((char *)names->shown[i].text);
    free(names->shown);
    pz_table_clear(&names->stems, NULL);
    pz_table_clear(&names->whole_names, NULL);
    pz_group_clear(&names->group);
    free(names);
}

struct request {
    struct pz_catalog *catalog;
    struct pz_file *file;
    const char *path;
};

static enum pz_status make(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_names *names = calloc(1, sizeof *names);

    if (!names)
        return pz_fail_memory(err);
    pz_ref_init(&names->ref, destroy);

    struct pz_group *group = &names->group;
    enum pz_status status =
        pz_group_load(request->catalog, request->file, request->path, group, err);
    if (status == PZ_OK) {
        names->shown = calloc(group->count + 1, sizeof *names->shown);
        if (!names->shown || !name_items(names))
            status = pz_fail_memory(err);
    }
    if (status == PZ_OK)
        *out = (struct pz_made){&names->ref, &group->dependencies,
                                512 + 256 * (group->count + group->dependencies.count)};
    else
        PZ_DROP(names);
    return status;
}

enum pz_status pz_names_get(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                            struct pz_names **out, struct pz_error *err)
{
    static const struct pz_recipe recipe = {make, .exclusive = true};
    struct request request = {catalog, file, path};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_cache_get(catalog->metadata, &recipe, file, path, &request, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_names, ref);
    return PZ_OK;
}
