#include "fs/names.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/table.h"
#include "catalog/metadata_cache.h"

/* An escape leaves room for the longest extension, an ImageJ link's suffix and a few `~`. */
enum { STEM_MAX = NAME_MAX - sizeof ".frames" + 1, ESCAPE_MAX = 200, DIGEST_LENGTH = 17 };

static bool is_control(char c)
{
    return (unsigned char)c < 0x20 || c == 0x7f || c == '/';
}

static bool needs_escape(const char *name, bool is_stem)
{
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

bool pz_name_is_stem(const char *name)
{
    return !needs_escape(name, true);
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

struct renaming {
    struct pz_table_link by_text, by_source;
    bool is_stem, is_stack;
    size_t index; /* in the listing: of the member, or of the series */
    char text[];
};

/* All the renamed items of a group. It is cached. */
struct pz_renamed {
    struct pz_ref ref;
    struct pz_dependencies dependencies;
    struct pz_table by_text, by_source;
    size_t bytes;
};

struct pz_names_item {
    struct pz_names_item *next;
    struct pz_item item;
    struct pz_shown shown;
};

enum pz_status pz_names_open(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_names *names, struct pz_error *err)
{
    names->renamed = NULL;
    names->items = NULL;
    names->failure.status = PZ_OK;
    return pz_group_open(catalog, file, path, &names->group, err);
}

void pz_names_close(struct pz_names *names)
{
    for (struct pz_names_item *kept = names->items, *next; kept; kept = next) {
        next = kept->next;
        pz_item_clear(&kept->item);
        free(kept);
    }
    PZ_DROP(names->renamed);
    pz_group_close(&names->group);
}

enum pz_status pz_names_status(const struct pz_names *names, enum pz_status status,
                               struct pz_error *err)
{
    if (names->failure.status == PZ_OK)
        return status;
    *err = names->failure;
    return pz_error_status(err);
}

/* Takes over `item`. */
static struct pz_shown *keep(struct pz_names *names, struct pz_item *item)
{
    struct pz_names_item *kept = malloc(sizeof *kept);

    if (!kept) {
        (void)pz_fail_memory(&names->failure);
        pz_item_clear(item);
        return NULL;
    }
    *kept = (struct pz_names_item){names->items, *item, {&kept->item, item->name}};
    names->items = kept;
    return &kept->shown;
}

/* By its stored name, which is its `text` until the caller knows better. */
static struct pz_shown *find_member(struct pz_names *names, const char *name)
{
    struct pz_item item = {0};
    struct pz_error err;

    /* One request often asks twice. */
    if (names->items && !names->items->item.series && strcmp(names->items->item.name, name) == 0)
        return &names->items->shown;
    if (names->failure.status != PZ_OK)
        return NULL;
    if (pz_group_find(&names->group, name, &item, &err) != PZ_OK)
        names->failure = err;
    else if (item.kind != PZ_ITEM_ABSENT)
        return keep(names, &item);
    pz_item_clear(&item);
    return NULL;
}

/* The dataset that has this stem as its stored name. */
static struct pz_shown *find_plain_stem(struct pz_names *names, const char *text, size_t length)
{
    char name[STEM_MAX + 1];

    if (length > STEM_MAX)
        return NULL;
    *(char *)mempcpy(name, text, length) = '\0';
    struct pz_shown *shown = needs_escape(name, true) ? NULL : find_member(names, name);
    return shown && pz_item_has_views(shown->item) ? shown : NULL;
}

/* A stem claims every extension, whatever its type, so that names do not depend on other files. */
static bool keeps_whole_name(struct pz_names *names, const char *name)
{
    size_t length;
    enum pz_view view;

    return !needs_escape(name, false) &&
           !(pz_name_split(name, &length, &view) && find_plain_stem(names, name, length));
}

static bool keeps_name(struct pz_names *names, const struct pz_item *item)
{
    return !item->series && (pz_item_has_views(item) ? !needs_escape(item->name, true)
                                                     : keeps_whole_name(names, item->name));
}

/* True for every text that renaming can give, and for few others. */
static bool looks_renamed(const char *text, size_t length, bool is_stem)
{
    size_t suffix = strlen(PZ_STACK_SUFFIX);

    return memchr(text, '%', length) || (length > 0 && text[length - 1] == '~') ||
           (is_stem && length >= suffix &&
            memcmp(text + length - suffix, PZ_STACK_SUFFIX, suffix) == 0);
}

static bool load_renamed(struct pz_names *names);

static const struct pz_shown *find_renamed(struct pz_names *names, const char *text, size_t length,
                                           bool is_stem)
{
    uint64_t hash = pz_hash(is_stem, text, length);

    if (!looks_renamed(text, length, is_stem) || !load_renamed(names))
        return NULL;
    const struct pz_listing *listing = names->group.listing;
    PZ_TABLE_EACH (link, &names->renamed->by_text, hash) {
        const struct renaming *renaming = PZ_CONTAINER(link, struct renaming, by_text);
        struct pz_shown *shown;
        struct pz_item stack;
        if (renaming->is_stem != is_stem || strncmp(renaming->text, text, length) != 0 ||
            renaming->text[length])
            continue;
        if (renaming->is_stack) {
            pz_group_stack(&names->group, &listing->series.items[renaming->index], &stack);
            shown = keep(names, &stack);
        } else {
            shown = find_member(names, pz_listing_name(listing, renaming->index));
        }
        if (!shown || pz_item_has_views(shown->item) != is_stem)
            return NULL;
        shown->text = renaming->text;
        return shown;
    }
    return NULL;
}

const struct pz_shown *pz_names_stem(struct pz_names *names, const char *text, size_t length)
{
    const struct pz_shown *shown = find_plain_stem(names, text, length);

    return shown ? shown : find_renamed(names, text, length, true);
}

const struct pz_shown *pz_names_whole(struct pz_names *names, const char *text)
{
    const struct pz_shown *shown = keeps_whole_name(names, text) ? find_member(names, text) : NULL;

    return shown && !pz_item_has_views(shown->item)
               ? shown
               : find_renamed(names, text, strlen(text), false);
}

static uint64_t source_hash(bool is_stack, size_t index)
{
    return pz_hash(is_stack, &index, sizeof index);
}

const char *pz_names_text(struct pz_names *names, const struct pz_item *item)
{
    bool is_stack = item->series;
    size_t index = 0;

    if (keeps_name(names, item))
        return item->name;
    if (!load_renamed(names))
        return NULL;
    if (is_stack)
        index = (size_t)(item->series - names->group.listing->series.items);
    if (is_stack || pz_listing_find(names->group.listing, item->name, &index)) {
        PZ_TABLE_EACH (link, &names->renamed->by_source, source_hash(is_stack, index)) {
            const struct renaming *renaming = PZ_CONTAINER(link, struct renaming, by_source);
            if (renaming->is_stack == is_stack && renaming->index == index)
                return renaming->text;
        }
    }
    pz_error_set(&names->failure, PZ_STALE, 0, "%s has changed", names->group.place.file->label);
    return NULL;
}

const struct pz_shown *pz_names_member(struct pz_names *names, const char *stored_name)
{
    struct pz_shown *shown = find_member(names, stored_name);
    const char *text = shown ? pz_names_text(names, shown->item) : NULL;

    if (text)
        shown->text = text;
    return text ? shown : NULL;
}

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

    for (enum pz_view view = PZ_VIEW_RAW; view < PZ_VIEW_COUNT; view++) {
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

static void add_renaming(struct pz_names *names, const struct pz_item *item, size_t index)
{
    struct pz_renamed *renamed = names->renamed;
    bool is_stem = pz_item_has_views(item);
    char text[PZ_NAME_ROOM];

    if (needs_escape(item->name, is_stem))
        escape(item->name, text);
    else
        stpcpy(text, item->name);
    make_unique(names, text, is_stem ? is_stem_taken : is_taken);

    size_t bytes = sizeof(struct renaming) + strlen(text) + 1;
    struct renaming *renaming = malloc(bytes);
    if (!renaming) {
        (void)pz_fail_memory(&names->failure);
        return;
    }
    *renaming = (struct renaming){.is_stem = is_stem, .is_stack = item->series, .index = index};
    stpcpy(renaming->text, text);
    pz_table_add(&renamed->by_text, &renaming->by_text, pz_hash(is_stem, text, strlen(text)));
    pz_table_add(&renamed->by_source, &renaming->by_source, source_hash(item->series, index));
    renamed->bytes += bytes + 2 * sizeof(struct pz_table_link);
}

/* Datasets choose first, then the other members, then stacks. */
static void rename_all(struct pz_names *names)
{
    const struct pz_listing *listing = names->group.listing;
    struct pz_item item;
    size_t length;
    enum pz_view view;

    for (int stems = 1; stems >= 0; stems--) {
        for (size_t i = 0; i < listing->count && names->failure.status == PZ_OK; i++) {
            const char *name = pz_listing_name(listing, i);
            struct pz_error err;
            if (!needs_escape(name, stems) && (stems || !pz_name_split(name, &length, &view)))
                continue;
            item = (struct pz_item){0};
            if (pz_group_find(&names->group, name, &item, &err) != PZ_OK)
                names->failure = err;
            else if (pz_item_has_views(&item) == stems && !keeps_name(names, &item))
                add_renaming(names, &item, i);
            pz_item_clear(&item);
        }
    }
    for (size_t i = 0; i < listing->series.count; i++) {
        pz_group_stack(&names->group, &listing->series.items[i], &item);
        add_renaming(names, &item, i);
    }
}

static void free_renaming(struct pz_table_link *link)
{
    free(PZ_CONTAINER(link, struct renaming, by_text));
}

static void destroy_renamed(struct pz_ref *ref)
{
    struct pz_renamed *renamed = PZ_CONTAINER(ref, struct pz_renamed, ref);

    pz_table_clear(&renamed->by_source, NULL);
    pz_table_clear(&renamed->by_text, free_renaming);
    pz_dependencies_clear(&renamed->dependencies);
    free(renamed);
}

static enum pz_status make_renamed(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                   struct pz_error *err)
{
    const struct pz_group *group = arg;
    struct pz_renamed *renamed = calloc(1, sizeof *renamed);
    /* Its lookups see the table as far as it has got, and it collects what they rest on. */
    struct pz_names names = {.group = *group, .renamed = renamed};

    (void)outdated;
    if (!renamed)
        return pz_fail_memory(err);
    pz_ref_init(&renamed->ref, destroy_renamed);
    names.group.dependencies = &renamed->dependencies;
    rename_all(&names);
    pz_dependencies_seal(&renamed->dependencies);

    enum pz_status status = pz_names_status(&names, PZ_OK, err);
    if (status == PZ_OK)
        *out = (struct pz_metadata){&PZ_HOLD(renamed)->ref, &renamed->dependencies,
                                    sizeof *renamed + renamed->bytes};
    names.group = (struct pz_group){0}; /* it was borrowed */
    pz_names_close(&names);
    return status;
}

static bool load_renamed(struct pz_names *names)
{
    struct pz_group *group = &names->group;
    struct pz_ref *ref = NULL;
    struct pz_error err;

    if (names->renamed || names->failure.status != PZ_OK)
        return names->renamed;
    enum pz_status status = pz_group_load(group, &err);
    if (status == PZ_OK) {
        /* The table holds places in one listing, so it is good for no other. */
        struct pz_metadata_key key = {make_renamed, group->place.file, group->place.path,
                                      group->listing->serial};
        status = pz_metadata_get(group->catalog->metadata, &key, group, &ref, &err);
    }
    if (status == PZ_OK)
        names->renamed = PZ_CONTAINER(ref, struct pz_renamed, ref);
    else
        names->failure = err;
    return names->renamed;
}
