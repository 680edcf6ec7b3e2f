/* Translates FUSE requests into calls on the tree, and its failures into errno. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/log.h"
#include "base/wait.h"
#include "cache/offload.h"
#include "fs/fuse/session.h"

enum {
    NS_PER_SECOND = 1000000000,
    /* Buffered readers size their reads by this. More would make small ones costly. */
    BLOCK_BYTES = 128 * 1024,
    /*
     * Reads into the page cache in flight: three quarters of the loop's threads. Once stalled
     * readers have taken them all, the kernel holds up every other.
     */
    BACKGROUND_REQUESTS = 384,
    /* In a directory of this many names, round trips cost far more than any one description. */
    LARGE_DIRECTORY = 1024,
    LATELY_MS = 1000,
    /*
     * A walker reads 100,000 names before it stats them. If they lapse meanwhile, each costs a
     * round trip, so only this much of their time may go to finding sizes.
     */
    WALKER_SIZING_MS = 600,
};

/* With the catalog's own delay, this keeps a change to a source within two seconds. */
static const double VALID_SECONDS = 1.0;
/* For what was checked just now. `find` takes about a second to read the names that it will stat.
 */
static const double CHECKED_VALID_SECONDS = 1.8;

/* Replies to a failure. True if there was none, so that the caller replies. */
static bool went_well(fuse_req_t req, enum pz_status status, const struct pz_error *err)
{
    if (status == PZ_OK)
        return true;
    if (status != PZ_NOT_FOUND)
        pz_log(err);
    fuse_reply_err(req, pz_status_errno(status));
    return false;
}

static void *handle_of(const struct fuse_file_info *info)
{
    return (void *)(uintptr_t)info->fh;
}

static bool is_live(enum pz_node_kind kind)
{
    return kind == PZ_NODE_STATS || kind == PZ_NODE_LOG;
}

static mode_t mode_of(const struct pz_mount *mount, enum pz_node_kind kind)
{
    if (kind >= PZ_NODE_LINK)
        return S_IFLNK | 0777;
    /* `cp -r` copies the mode, and nothing can be removed from a directory without its write bit.
     */
    if (kind <= PZ_NODE_CONTROL)
        return S_IFDIR | (0755 & ~mount->umask);
    return S_IFREG | (kind == PZ_NODE_LOG ? 0400 : 0444 & ~mount->umask);
}

static struct stat stat_of(struct pz_mount *mount, const struct pz_node *node, uint64_t size,
                           int64_t modified_ns)
{
    int64_t fraction = (modified_ns % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
    struct timespec time = {(modified_ns - fraction) / NS_PER_SECOND, fraction};

    /* A link count of 1 tells `find` that a directory does not count its subdirectories. */
    return (struct stat){.st_ino = pz_inodes_number(&mount->inodes, node->identity),
                         .st_mode = mode_of(mount, node->kind),
                         .st_nlink = node->links,
                         .st_uid = mount->uid,
                         .st_gid = mount->gid,
                         .st_size = (off_t)size,
                         .st_blksize = BLOCK_BYTES,
                         .st_blocks = (blkcnt_t)pz_div_up(size, 512),
                         .st_atim = time,
                         .st_mtim = time,
                         .st_ctim = time};
}

/* Consumes `node`. The entry's id is 0 when out of memory. */
static struct fuse_entry_param enter(struct pz_mount *mount, fuse_ino_t parent,
                                     struct pz_node *node)
{
    fuse_ino_t id = pz_inodes_remember(mount, parent, node);
    /* Ids are used again. The generation keeps an old NFS handle from naming another file. */
    struct fuse_entry_param entry = {.ino = id,
                                     .generation = (uint32_t)(node->inode ^ node->stamp),
                                     .attr = stat_of(mount, node, node->size, node->modified_ns),
                                     .attr_timeout = is_live(node->kind) ? 0 : VALID_SECONDS,
                                     .entry_timeout = VALID_SECONDS};

    PZ_DROP(node);
    return entry;
}

static void on_init(void *arg, struct fuse_conn_info *connection)
{
    struct pz_mount *mount = arg;

    /* A node's bytes never change, so nothing need be checked before a read from the page cache. */
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
    connection->want &= ~(unsigned)FUSE_CAP_READDIRPLUS_AUTO; /* see detail_wanted() */
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
#if PZ_FUSE_MINOR >= 10
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
#endif
    connection->max_background = connection->congestion_threshold = BACKGROUND_REQUESTS;
    connection->max_read = mount->max_read; /* libfuse ends the session unless they agree */
    mount->contacted = true;
    sem_post(&mount->wakeup);
}

/* Several directories share one count, which at worst gives a listing needless attributes. */
static atomic_uint *lookups_in(struct pz_mount *mount, fuse_ino_t id)
{
    return &mount->lookups[pz_inodes_node(&mount->inodes, id)->inode % PZ_COUNT(mount->lookups)];
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    struct pz_node *node = NULL;
    struct pz_call call;
    struct pz_error err;

    ++*lookups_in(mount, parent);
    pid_t sender = fuse_req_ctx(req)->pid;
    pz_call_begin(&call, req, parent);
    node = pz_retries_node(&mount->retries, sender, call.node, name);
    enum pz_status status =
        node ? PZ_OK : pz_tree_lookup(mount->tree, call.node, name, &node, &err);
    if (!pz_call_end(&call) || !went_well(req, status, &err)) {
        PZ_DROP(node);
        return;
    }
    if (node->kind == PZ_NODE_VIEW && node->view == PZ_VIEW_JSON) {
        mount->json_wanted_ms = pz_now_ms();
        pz_directory_prefetch_notice(mount->prefetch, node);
    }
    struct fuse_entry_param entry = enter(mount, parent, node);
    if (!entry.ino)
        fuse_reply_err(req, ENOMEM);
    else if (fuse_reply_entry(req, &entry) != 0)
        pz_inodes_forget(&mount->inodes, entry.ino, 1);
}

static void on_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    struct pz_mount *mount = fuse_req_userdata(req);

    pz_inodes_forget(&mount->inodes, id, lookups);
    fuse_reply_none(req);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    struct pz_call call;
    uint64_t size;
    int64_t modified_ns;

    (void)info;
    pz_call_begin(&call, req, id);
    pz_tree_restat(mount->tree, call.node, &size, &modified_ns);
    struct stat st = stat_of(mount, call.node, size, modified_ns);
    double seconds = is_live(call.node->kind) ? 0 : VALID_SECONDS;
    if (pz_call_end(&call))
        fuse_reply_attr(req, &st, seconds);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id)
{
    struct pz_mount *mount = fuse_req_userdata(req);

    fuse_reply_readlink(req, pz_inodes_node(&mount->inodes, id)->target);
}

static void on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    pid_t sender = fuse_req_ctx(req)->pid;
    struct pz_node *newer = NULL;
    struct pz_call call;
    struct pz_error err;

    pz_call_begin(&call, req, id);
    bool bypasses_page_cache = mount->direct_io || is_live(call.node->kind);
    struct pz_handle *handle = pz_retries_take(&mount->retries, sender, call.node);
    enum pz_status status =
        handle ? PZ_OK : pz_handle_open_latest(mount->tree, call.node, &handle, &newer, &err);
    if (!pz_call_end(&call)) {
        pz_handle_close(handle);
        PZ_DROP(newer);
    } else if (newer || status == PZ_STALE) {
        /* No failure yet: the kernel looks the name up again, and opens the new version. */
        if (newer)
            pz_retries_keep(&mount->retries, sender, newer, handle);
        fuse_reply_err(req, ESTALE);
    } else if (went_well(req, status, &err)) {
        info->fh = (uintptr_t)handle;
        info->direct_io = bypasses_page_cache;
        /* After a purge, the kernel may hold pages that a faulty GPU has decoded. */
        info->keep_cache =
            !bypasses_page_cache && !pz_cache_was_purged(pz_tree_catalog(mount->tree)->cache);
        if (fuse_reply_open(req, info) != 0)
            pz_handle_close(handle);
    }
}

static void on_read(fuse_req_t req, fuse_ino_t id, size_t length, off_t offset,
                    struct fuse_file_info *info)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    struct pz_handle *handle = handle_of(info);
    uint64_t size = pz_handle_size(handle), start = pz_min((uint64_t)offset, size);
    struct pz_sender sender = pz_sender_of(req, !mount->direct_io && !(info->flags & O_DIRECT));
    struct pz_zero_copy zero_copy = {0};
    struct pz_error err;

    (void)id;
    length = pz_min(length, size - start);
    uint8_t *buffer = pz_pool_take(mount->replies, pz_round_up(length, BLOCK_BYTES));
    /* This thread waits only for others, never for storage, so it can break off by itself. */
    pz_set_interrupt_check(pz_sender_gave_up, &sender);
    enum pz_status status = buffer ? pz_handle_read(handle, start, length, buffer, &zero_copy, &err)
                                   : pz_fail_memory(&err);
    pz_set_interrupt_check(NULL, NULL);
    if (status == PZ_NOT_FOUND)
        status = PZ_IO;
    if (went_well(req, status, &err)) {
        struct iovec iov[PZ_ZERO_COPY_IOV_MAX];
        fuse_reply_iov(req, iov, pz_zero_copy_iov(&zero_copy, buffer, length, iov));
        pz_zero_copy_release(&zero_copy);
    }
    if (buffer)
        pz_pool_return(mount->replies, buffer);
    pz_pool_trim(mount->replies);
}

static void on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    pz_handle_close(handle_of(info));
    fuse_reply_err(req, 0);
}

/* The listing is made at the first read, and again after a rewind. */
struct open_directory {
    struct pz_directory *names;
    bool by_walker;   /* find, du, tar and their kin open with O_NOFOLLOW, and opendir() does not */
    unsigned lookups; /* in it, when it was opened */
};

static void on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct open_directory *directory = calloc(1, sizeof *directory);

    if (directory)
        *directory = (struct open_directory){NULL, info->flags & O_NOFOLLOW,
                                             *lookups_in(fuse_req_userdata(req), id)};
    info->fh = (uintptr_t)directory;
    if (!directory)
        fuse_reply_err(req, ENOMEM);
    else if (fuse_reply_open(req, info) != 0)
        free(directory);
}

/* Which names of a page come with their attributes. */
enum detail { NO_NAMES, QUICK_NAMES, ALL_NAMES };

/* One reply to a readdir. It has the listing to itself, since the directory may be released. */
struct page {
    struct pz_mount *mount;
    fuse_req_t req; /* NULL once it has been answered for us */
    fuse_ino_t id;
    struct pz_directory *names;
    bool plus, by_walker, is_being_statted;
    enum detail detail;
    char *bytes;
    size_t used, room;
    fuse_ino_t *entered; /* the lookups that it counts */
    size_t entered_count;
};

/*
 * Attributes in a listing save a round trip for each name, but are wasted on a plain `ls`. A
 * program like `ls -l` shows that it wants them by its lookups between two pages. A tree walker
 * reads up to 100,000 names before its first stat, so it is taken to want them.
 */
static enum detail detail_wanted(const struct page *page, uint64_t position)
{
    if (!page->plus)
        return NO_NAMES;
    if (page->is_being_statted)
        return ALL_NAMES;
    if (!page->by_walker)
        return position == 0 ? QUICK_NAMES : NO_NAMES;
    return pz_directory_count(page->names) >= LARGE_DIRECTORY ||
                   pz_now_ms() - page->mount->json_wanted_ms < LATELY_MS
               ? ALL_NAMES
               : QUICK_NAMES;
}

static void add_attributes(struct page *page, uint64_t index, struct fuse_entry_param *entry)
{
    struct pz_call call;
    bool is_checked;

    pz_call_begin(&call, page->req, page->id);
    struct pz_node *node =
        pz_directory_node(page->names, index, page->detail == ALL_NAMES, &is_checked);
    if (!pz_call_end(&call))
        page->req = NULL;
    if (node && (*entry = enter(page->mount, page->id, node)).ino)
        page->entered[page->entered_count++] = entry->ino;
    if (entry->ino && is_checked)
        entry->attr_timeout = entry->entry_timeout = CHECKED_VALID_SECONDS;
}

/* Positions 0 and 1 are "." and "..". */
static struct pz_name name_at(const struct page *page, uint64_t position)
{
    const struct pz_node *directory = pz_inodes_node(&page->mount->inodes, page->id);

    if (position < 2) {
        const struct pz_node *node = position && directory->parent ? directory->parent : directory;
        return (struct pz_name){
            .text = position ? ".." : ".", .kind = node->kind, .identity = node->identity};
    }
    struct pz_name name = pz_directory_name(page->names, position - 2);
    if (!name.identity)
        name.identity = pz_node_child_inode(directory, name.text);
    return name;
}

/* False if the page ends before this position. */
static bool add_entry(struct page *page, uint64_t position)
{
    struct pz_name name = name_at(page, position);
    const char *text = name.text;
    uint32_t number = pz_inodes_number(&page->mount->inodes, name.identity);
    /* Short of memory, any number is better than 0, for which readdir() would skip the name. */
    struct fuse_entry_param entry = {.attr = {.st_ino = number ? number : UINT32_MAX,
                                              .st_mode = mode_of(page->mount, name.kind)}};
    size_t room = page->room - page->used;

    /* Attributes count as a lookup, so they go only with an entry that is sure to fit. */
    if (page->detail != NO_NAMES && position >= 2 &&
        fuse_add_direntry_plus(page->req, NULL, 0, text, NULL, 0) <= room)
        add_attributes(page, position - 2, &entry);
    if (!page->req)
        return false;

    char *out = page->bytes + page->used;
    off_t next = (off_t)position + 1;
    size_t bytes = page->plus ? fuse_add_direntry_plus(page->req, out, room, text, &entry, next)
                              : fuse_add_direntry(page->req, out, room, text, &entry.attr, next);
    page->used += bytes <= room ? bytes : 0;
    return bytes <= room;
}

static enum pz_status list_afresh(struct page *page, struct pz_error *err)
{
    struct pz_call call;

    pz_directory_close(page->names);
    page->names = NULL;
    pz_call_begin(&call, page->req, page->id);
    pz_directory_prefetch_notice(page->mount->prefetch, call.node);
    enum pz_status status = pz_directory_open(page->mount->tree, call.node, &page->names, err);
    if (!pz_call_end(&call))
        page->req = NULL;
    return status;
}

static enum pz_status fill_page(struct page *page, uint64_t position, struct pz_error *err)
{
    if (!page->bytes || !page->entered)
        return pz_fail_memory(err);
    if (position == 0 || !page->names)
        PZ_TRY(list_afresh(page, err));
    if (page->req)
        page->detail = detail_wanted(page, position);
    if (page->detail == ALL_NAMES) {
        struct pz_call call;
        pz_call_begin(&call, page->req, page->id);
        pz_directory_expect_all(page->names, page->by_walker ? WALKER_SIZING_MS : UINT64_MAX);
        if (!pz_call_end(&call))
            page->req = NULL;
    }
    if (page->by_walker && pz_directory_count(page->names) >= LARGE_DIRECTORY)
        page->mount->inodes.walked_ms = pz_now_ms();
    while (page->req && position < 2 + pz_directory_count(page->names) && add_entry(page, position))
        position++;
    return PZ_OK;
}

static void read_directory(fuse_req_t req, fuse_ino_t id, size_t room, off_t offset,
                           struct fuse_file_info *info, bool plus)
{
    struct open_directory *directory = handle_of(info);
    struct page page = {.mount = fuse_req_userdata(req),
                        .req = req,
                        .id = id,
                        .names = directory->names,
                        .plus = plus,
                        .by_walker = directory->by_walker,
                        .is_being_statted =
                            offset > 0 &&
                            directory->lookups != *lookups_in(fuse_req_userdata(req), id),
                        .bytes = malloc(room),
                        .room = room,
                        .entered = malloc(room)}; /* an entry is larger than its id */
    struct pz_error err;

    directory->names = NULL;
    enum pz_status status = fill_page(&page, (uint64_t)offset, &err);
    if (page.req)
        directory->names = page.names;
    else
        pz_directory_close(page.names);
    if (!page.req || !went_well(req, status, &err) ||
        fuse_reply_buf(req, page.bytes, page.used) != 0)
        while (page.entered_count > 0)
            pz_inodes_forget(&page.mount->inodes, page.entered[--page.entered_count], 1);
    free(page.entered);
    free(page.bytes);
}

static void on_readdir(fuse_req_t req, fuse_ino_t id, size_t room, off_t offset,
                       struct fuse_file_info *info)
{
    read_directory(req, id, room, offset, info, false);
}

static void on_readdirplus(fuse_req_t req, fuse_ino_t id, size_t room, off_t offset,
                           struct fuse_file_info *info)
{
    read_directory(req, id, room, offset, info, true);
}

static void on_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct open_directory *directory = handle_of(info);

    (void)id;
    pz_directory_close(directory->names);
    free(directory);
    fuse_reply_err(req, 0);
}

const struct fuse_lowlevel_ops pz_fuse_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .readlink = on_readlink,
    .open = on_open,
    .read = on_read,
    .release = on_release,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .releasedir = on_releasedir,
};
