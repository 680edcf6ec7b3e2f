/* The files of one dataset: its views, its selections and its link for ImageJ. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "catalog/conventions/conventions.h"
#include "fs/view_file.h"

/*
 * A detached header names its raw file relative to itself, so it can never be a symbolic link. Nor
 * can a view that shows the axes that the link's own group gives it.
 */
static bool is_symlink(const struct pz_tree *tree, const struct pz_group *group,
                       const struct pz_item *item, enum pz_view view)
{
    return view != PZ_VIEW_NHDR && view != PZ_VIEW_MHD && pz_item_is_symlink(tree, item) &&
           (view == PZ_VIEW_RAW || view == PZ_VIEW_NPY || !item->object.record.has_array ||
            item->object.record.array.rank == 0 || !pz_group_gives_meaning(group));
}

static bool suits_without_array(const struct pz_item *item, enum pz_view view)
{
    return view == PZ_VIEW_JSON || (view == PZ_VIEW_CSV && item->object.record.is_table);
}

static enum pz_node_kind kind_of(enum pz_view view)
{
    return view == PZ_VIEW_FRAMES ? PZ_NODE_FRAMES : PZ_NODE_VIEW;
}

/* The caller sees only ENOENT, so the reason goes to the log. */
static enum pz_status refuse(const struct pz_view_name *wanted, struct pz_error *err)
{
    const struct pz_place *place = &wanted->names->group.place;

    pz_error_prefix(err, "%s:%s/%s", place->file->label, place->path[1] ? place->path : "",
                    wanted->search->name);
    pz_log(err);
    return err->status = PZ_NOT_FOUND;
}

static enum pz_status refuse_no_array(const struct pz_view_name *wanted, struct pz_error *err)
{
    struct pz_dataset *dataset;

    PZ_TRY(pz_item_open(wanted->search->tree->catalog, &wanted->names->group, wanted->shown->item,
                        &dataset, err));
    if (dataset->error)
        *err = *dataset->error;
    else
        pz_error_set(err, PZ_NOT_FOUND, 0, "%s: the dataset has no raw form", wanted->search->name);
    PZ_DROP(dataset);
    pz_log(err);
    return err->status = PZ_NOT_FOUND;
}

static enum pz_status find_with_facts(const struct pz_view_name *wanted,
                                      const struct pz_facts *facts,
                                      const struct pz_dataset *dataset, struct pz_found *found,
                                      struct pz_error *err)
{
    const struct pz_item *item = wanted->shown->item;

    if (!facts->has_array && item->series)
        return pz_fail_absent(wanted->search, err);
    if (!facts->has_array && (!suits_without_array(item, wanted->view) || wanted->chain))
        return refuse_no_array(wanted, err);

    if (!wanted->chain &&
        is_symlink(wanted->search->tree, &wanted->names->group, item, wanted->view)) {
        if (facts->has_array && wanted->view != PZ_VIEW_JSON &&
            pz_view_suits(wanted->view, &facts->array, err) != PZ_OK)
            return refuse(wanted, err);
        return pz_symlink_to_item(wanted->search, item, pz_view_extension(wanted->view), found,
                                  err);
    }

    found->kind = kind_of(wanted->view);
    found->view = wanted->view;
    found->modified_ns = facts->modified_ns;
    enum pz_status status = pz_view_file_make(wanted, facts, dataset, found, err);
    bool is_bad_name = status == PZ_NOT_FOUND || status == PZ_UNSUPPORTED || status == PZ_TOO_LARGE;
    return is_bad_name && !wanted->search->opening ? refuse(wanted, err) : status;
}

static enum pz_status find_view(const struct pz_view_name *wanted, struct pz_found *found,
                                struct pz_error *err)
{
    struct pz_dataset *dataset = NULL;
    struct pz_facts facts;

    PZ_TRY(pz_item_facts(wanted->search->tree->catalog, &wanted->names->group, wanted->shown->item,
                         &facts, pz_view_file_opens(wanted) ? &dataset : NULL, err));
    enum pz_status status = find_with_facts(wanted, &facts, dataset, found, err);
    PZ_DROP(dataset);
    return status;
}

/* `base` is the name without its trailing `~`. */
static enum pz_status find_imagej_link(const struct pz_search *search, struct pz_names *names,
                                       const char *base, struct pz_found *found,
                                       struct pz_error *err)
{
    const char *suffix = strrchr(base, '_');
    const struct pz_shown *shown =
        suffix ? pz_names_stem(names, base, (size_t)(suffix - base)) : NULL;
    char name[PZ_NAME_ROOM];
    struct pz_facts facts;

    if (!shown || !isdigit((unsigned char)suffix[1]))
        return pz_fail_absent(search, err);
    PZ_TRY(pz_item_facts(search->tree->catalog, &names->group, shown->item, &facts, NULL, err));
    if (!facts.has_array || !pz_names_imagej(names, shown, &facts.array, name) ||
        strcmp(name, search->name) != 0)
        return pz_fail_absent(search, err);
    return pz_symlink_to_text(found, pz_text_format("%s.raw", shown->text), err);
}

/* A dataset can have `@` or `[` in its own name, so the longest stem that exists is the one meant.
 */
static enum pz_status find_selection(struct pz_view_name *wanted, char *base,
                                     struct pz_found *found, struct pz_error *err)
{
    char free_name[PZ_NAME_ROOM];
    size_t length;

    stpcpy(free_name, base);
    pz_names_give_way(wanted->names, free_name);
    if (strcmp(free_name, wanted->search->name) != 0 ||
        !pz_name_split(base, &length, &wanted->view))
        return pz_fail_absent(wanted->search, err);

    base[length] = '\0';
    while (length-- > 0) {
        wanted->chain = base + length;
        if (strchr("@[", base[length]) &&
            (wanted->shown = pz_names_stem(wanted->names, base, length)))
            return find_view(wanted, found, err);
    }
    return pz_fail_absent(wanted->search, err);
}

/* False unless `name` is the spelling in hexadecimal that fs/views/views.h describes. */
static bool decode_hex(const char *name, char out[PZ_NAME_ROOM])
{
    size_t prefix = strlen(PZ_VIEW_HEX_PREFIX), length = 0;

    if (strncmp(name, PZ_VIEW_HEX_PREFIX, prefix) != 0)
        return false;
    for (name += prefix; isxdigit((unsigned char)name[0]) && isxdigit((unsigned char)name[1]);
         name += 2)
        out[length++] = (char)strtoul((char[]){name[0], name[1], '\0'}, NULL, 16);
    out[length] = '\0';
    return !*name && strlen(out) == length;
}

enum pz_status pz_dataset_file_find(const struct pz_search *search, struct pz_names *names,
                                    struct pz_found *found, struct pz_error *err)
{
    struct pz_view_name wanted = {.search = search, .names = names};
    char base[PZ_NAME_ROOM];
    size_t length;

    if (pz_name_split(search->name, &length, &wanted.view) &&
        (wanted.shown = pz_names_stem(names, search->name, length)))
        return find_view(&wanted, found, err);

    if (decode_hex(search->name, base)) {
        struct pz_search plain = *search;
        plain.name = base;
        return pz_dataset_file_find(&plain, names, found, err);
    }

    for (length = strlen(search->name); length > 0 && search->name[length - 1] == '~';)
        length--;
    *(char *)mempcpy(base, search->name, length) = '\0';
    enum pz_status status = find_imagej_link(search, names, base, found, err);
    return status == PZ_NOT_FOUND ? find_selection(&wanted, base, found, err) : status;
}

enum pz_status pz_dataset_files_list(struct pz_tree *tree, struct pz_names *names,
                                     const struct pz_shown *shown, struct pz_directory *out,
                                     struct pz_error *err)
{
    unsigned views = tree->listed_views | 1U << PZ_VIEW_RAW | 1U << PZ_VIEW_NHDR;
    const struct pz_item *item = shown->item;
    char text[PZ_NAME_ROOM];
    struct pz_facts facts;

    /* A listing that left names out would make a copy of the folder silently incomplete. */
    PZ_TRY(pz_item_facts(tree->catalog, &names->group, item, &facts, NULL, err));
    if (!facts.has_array && item->series)
        return PZ_OK;

    for (enum pz_view view = PZ_VIEW_RAW; view < PZ_VIEW_COUNT; view++) {
        if (view != PZ_VIEW_JSON &&
            !(views >> view & 1 &&
              (facts.has_array ? pz_view_suits(view, &facts.array, err) == PZ_OK
                               : suits_without_array(item, view))))
            continue;
        bool link = is_symlink(tree, &names->group, item, view);
        snprintf(text, sizeof text, "%s.%s", shown->text, pz_view_extension(view));
        PZ_TRY(pz_directory_add(
            out,
            (struct pz_name){text, link ? PZ_NODE_LINK : kind_of(view), view,
                             .is_slow = !link && pz_view_file_is_slow(view, &facts.array)},
            err));
    }
    if (facts.has_array && pz_names_imagej(names, shown, &facts.array, text))
        return pz_directory_add(out, (struct pz_name){.text = text, .kind = PZ_NODE_LINK}, err);
    return PZ_OK;
}
