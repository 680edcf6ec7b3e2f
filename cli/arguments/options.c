#include "cli/arguments/options.h"

#include <ctype.h>
#include <grp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/grow.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/arguments/paths.h"

enum { THREADS_MAX = 1024, CACHE_SHARE_OF_MEMORY = 4, CACHE_BYTES_MIN = 4096 };

static enum pz_status set_cache_size(struct pz_options *options, char *value, struct pz_error *err)
{
    PZ_TRY(pz_parse_size(value, &options->tree.sources.cache_bytes, err));
    if (options->tree.sources.cache_bytes < CACHE_BYTES_MIN)
        return pz_fail(err, PZ_USAGE, "%s is too small; give a unit, as in 512M", value);
    return PZ_OK;
}

static enum pz_status set_threads(struct pz_options *options, char *value, struct pz_error *err)
{
    uint64_t threads;

    PZ_TRY(pz_parse_number(value, 10, 1, THREADS_MAX, &threads, err));
    options->tree.sources.threads = (unsigned)threads;
    return PZ_OK;
}

static enum pz_status set_backend(struct pz_options *options, char *value, struct pz_error *err)
{
    static const char *const names[] = {
        [PZ_BACKEND_AUTO] = "auto", [PZ_BACKEND_CPU] = "cpu", [PZ_BACKEND_CUDA] = "cuda", NULL};
    unsigned choice;

    PZ_TRY(pz_parse_choice(value, names, &choice, err));
    options->tree.sources.backend = (enum pz_backend)choice;
    return PZ_OK;
}

static enum pz_status set_missing(struct pz_options *options, char *value, struct pz_error *err)
{
    static const char *const names[] = {"error", "fill", NULL};
    unsigned choice;

    PZ_TRY(pz_parse_choice(value, names, &choice, err));
    options->tree.sources.fill_missing = choice == 1;
    return PZ_OK;
}

static enum pz_status set_views(struct pz_options *options, char *value, struct pz_error *err)
{
    const char *names[PZ_VIEW_COUNT + 1] = {NULL};

    for (unsigned view = 0; view < PZ_VIEW_COUNT; view++)
        names[view] = pz_view_extension((enum pz_view)view);
    options->tree.listed_views = 0;
    if (strcmp(value, "none") == 0)
        return PZ_OK;
    for (const char *name; (name = strsep(&value, "+"));) {
        unsigned view;

        PZ_TRY(pz_parse_choice(name, names, &view, err));
        options->tree.listed_views |= 1U << view;
    }
    return PZ_OK;
}

static enum pz_status add_folder(struct pz_path_list *list, const char *path,
                                 const char *const **setting, struct pz_error *err)
{
    if (!PZ_GROW(list->paths, list->capacity, list->count + 2))
        return pz_fail_memory(err);

    char **paths = list->paths;
    *setting = (const char *const *)paths;
    paths[list->count] = paths[list->count + 1] = NULL;

    /* A shell leaves "~" alone in the middle of a word. */
    const char *home = getenv("HOME");
    bool at_home = home && path[0] == '~' && (!path[1] || path[1] == '/');
    char *whole = pz_text_format("%s%s", at_home ? home : "", path + at_home);
    enum pz_status status =
        whole ? pz_path_folder(whole, &paths[list->count], err) : pz_fail_memory(err);

    free(whole);
    list->count += status == PZ_OK;
    return status;
}

static enum pz_status add_plugin_path(struct pz_options *options, char *value, struct pz_error *err)
{
    return add_folder(&options->plugin_paths, value, &options->tree.sources.plugin_paths, err);
}

static enum pz_status add_allow_path(struct pz_options *options, char *value, struct pz_error *err)
{
    return add_folder(&options->allow_paths, value, &options->tree.sources.allow_paths, err);
}

static enum pz_status set_gid(struct pz_options *options, char *value, struct pz_error *err)
{
    uint64_t gid;

    if (isdigit((unsigned char)*value)) {
        PZ_TRY(pz_parse_number(value, 10, 0, (gid_t)-2, &gid, err));
    } else {
        const struct group *group = getgrnam(value);
        if (!group)
            return pz_fail(err, PZ_USAGE, "there is no group \"%s\"", value);
        gid = group->gr_gid;
    }
    options->mount.gid = (gid_t)gid;
    return PZ_OK;
}

static enum pz_status set_umask(struct pz_options *options, char *value, struct pz_error *err)
{
    uint64_t mask;

    PZ_TRY(pz_parse_number(value, 8, 0, 0777, &mask, err));
    options->mount.umask = (mode_t)mask;
    return PZ_OK;
}

static const struct own_option {
    const char *name;
    /* An option either takes a value or turns on the bool at `flag` in struct pz_options. */
    enum pz_status (*set)(struct pz_options *options, char *value, struct pz_error *err);
    const char *example;
    size_t flag;
} own_options[] = {
    {"cache_size", .set = set_cache_size, .example = "512M"},
    {"threads", .set = set_threads, .example = "4"},
    {"backend", .set = set_backend, .example = "cpu"},
    {"plugin_path", .set = add_plugin_path, .example = "DIR"},
    {"allow_path", .set = add_allow_path, .example = "DIR"},
    {"missing", .set = set_missing, .example = "fill"},
    {"views", .set = set_views, .example = "tif+npy"},
    {"gid", .set = set_gid, .example = "users"},
    {"umask", .set = set_umask, .example = "027"},
    {"allow_other", .flag = offsetof(struct pz_options, mount.allow_other)},
    {"direct_io", .flag = offsetof(struct pz_options, mount.direct_io)},
};

/* What mount(8), mount.fuse3 and fstab add, and which means nothing to a read-only tree. */
static const char *const ignored_options[] = {
    "rw",     "dev",      "suid",     "defaults",    "auto",     "noauto",     "user",
    "nouser", "users",    "owner",    "group",       "nofail",   "_netdev",    "comment",
    "atime",  "diratime", "relatime", "strictatime", "lazytime", "norelatime", "nonempty",
};

static const char *const fuse_options[] = {
    "allow_root", "auto_unmount", "default_permissions",
    "fsname",     "subtype",      "max_read",
    "debug",      "context",      "fscontext",
    "defcontext", "rootcontext",  "ro",
    "nosuid",     "nodev",        "exec",
    "noexec",     "async",        "sync",
    "dirsync",    "noatime",      "nodiratime",
};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static enum pz_status apply_own(struct pz_options *options, const struct own_option *option,
                                char *value, struct pz_error *err)
{
    if (!option->set) {
        if (value)
            return pz_fail(err, PZ_USAGE, "%s takes no value", option->name);
        *(bool *)((char *)options + option->flag) = true;
        return PZ_OK;
    }
    if (!value || !*value)
        return pz_fail(err, PZ_USAGE, "%s needs a value, as in %s=%s", option->name, option->name,
                       option->example);
    return option->set(options, value, err) == PZ_OK ? PZ_OK : pz_fail_in(err, "%s", option->name);
}

void pz_options_suggest(struct pz_suggestion *suggestion)
{
    for (size_t i = 0; i < PZ_COUNT(own_options); i++)
        pz_suggestion_offer(suggestion, own_options[i].name);
}

static enum pz_status check_foreign(const struct pz_options *options, const char *name,
                                    struct pz_error *err)
{
    struct pz_suggestion suggestion = pz_suggestion_for(name, strlen(name));

    if (is_among(name, fuse_options, PZ_COUNT(fuse_options)))
        return PZ_OK;
    for (enum pz_view view = 0; view < PZ_VIEW_COUNT; view++)
        if (strcmp(name, pz_view_extension(view)) == 0)
            return pz_fail(err, PZ_USAGE,
                           "unknown option \"%s\"; join views with +, as in views=tif+npy", name);
    pz_options_suggest(&suggestion);
    for (size_t i = 0; i < PZ_COUNT(fuse_options); i++)
        pz_suggestion_offer(&suggestion, fuse_options[i]);
    if (suggestion.best)
        return pz_fail(err, PZ_USAGE, "unknown option \"%s\"; did you mean %s?", name,
                       suggestion.best);
    return options->mounting ? PZ_OK : pz_fail(err, PZ_USAGE, "unknown option \"%s\"", name);
}

/* `typed` still has its backslashes, which libfuse reads in the same way. */
static enum pz_status pass_to_fuse(struct pz_options *options, const char *typed, size_t length,
                                   struct pz_error *err)
{
    const char *before = options->fuse_options;
    char *list =
        pz_text_format("%s%s%.*s", before ? before : "", before ? "," : "", (int)length, typed);

    if (!list)
        return pz_fail_memory(err);
    free(options->fuse_options);
    options->mount.fuse_options = options->fuse_options = list;
    return PZ_OK;
}

static enum pz_status apply_one(struct pz_options *options, char *text, const char *typed,
                                size_t typed_length, struct pz_error *err)
{
    const char *name = strsep(&text, "=");

    for (size_t i = 0; i < PZ_COUNT(own_options); i++)
        if (strcmp(name, own_options[i].name) == 0)
            return apply_own(options, &own_options[i], text, err);
    if (is_among(name, ignored_options, PZ_COUNT(ignored_options)) || strncmp(name, "x-", 2) == 0)
        return PZ_OK;
    PZ_TRY(check_foreign(options, name, err));
    return pass_to_fuse(options, typed, typed_length, err);
}

enum pz_status pz_options_apply(struct pz_options *options, const char *list, struct pz_error *err)
{
    char *text = malloc(strlen(list) + 1);
    enum pz_status status = PZ_OK;

    if (!text)
        return pz_fail_memory(err);
    while (status == PZ_OK && *(list += strspn(list, ", "))) {
        const char *typed = list;
        char *end = text;

        for (; *list && *list != ','; list++) {
            if (*list == '\\' && list[1])
                list++;
            *end++ = *list;
        }
        *end = '\0';
        status = apply_one(options, text, typed, (size_t)(list - typed), err);
    }
    free(text);
    if (status != PZ_OK && status != PZ_NO_MEMORY)
        status = err->status = PZ_USAGE;
    return status;
}

void pz_options_init(struct pz_options *options, bool mounting)
{
    *options = (struct pz_options){
        .tree.sources.cache_bytes = pz_machine_memory() / CACHE_SHARE_OF_MEMORY,
        .tree.sources.threads = pz_machine_processors(),
        .tree.sources.backend = PZ_BACKEND_CPU,
        .mount.gid = getgid(),
        .mount.umask = 077,
        .mounting = mounting,
    };
}

static void clear_paths(struct pz_path_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
}

void pz_options_clear(struct pz_options *options)
{
    clear_paths(&options->allow_paths);
    clear_paths(&options->plugin_paths);
    free(options->fuse_options);
}
