/*
 * The fastest that FUSE can go: every read is answered from one constant buffer. Any name that
 * starts with a number is a file of that many bytes. `files-N` and `datasets-N` are trees with as
 * many names as pzfs shows for N files of one dataset, and for a group of N datasets.
 *
 *     ceiling MOUNTPOINT [direct_io]
 */

#include <errno.h>
#include <fuse_lowlevel.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { READ_MAX = 1 << 20, VALID_SECONDS = 3600, NAMES_PER_DATASET = 4 };

/* A node id holds a kind, a size or a count of names, and a serial number, so there is no table. */
enum { SERIAL_BITS = 20, KIND_SHIFT = 60 };
enum kind { PLAIN, LINK, GROUP, SOURCE, FOLDER };

static char constant[READ_MAX];
static bool direct_io;

static enum kind kind_of(fuse_ino_t node)
{
    return node == FUSE_ROOT_ID ? FOLDER : (enum kind)(node >> KIND_SHIFT);
}

static off_t size_of(fuse_ino_t node)
{
    return (off_t)(node % ((uint64_t)1 << KIND_SHIFT) >> SERIAL_BITS);
}

static struct stat attributes(fuse_ino_t node)
{
    enum kind kind = kind_of(node);

    return (struct stat){
        .st_ino = node,
        .st_mode = kind == PLAIN  ? S_IFREG | 0400
                   : kind == LINK ? S_IFLNK | 0777
                                  : S_IFDIR | 0500,
        .st_nlink = 1,
        .st_size = size_of(node),
        .st_blksize = READ_MAX,
    };
}

static struct fuse_entry_param new_entry(enum kind kind, uint64_t size)
{
    static atomic_uint serial;
    fuse_ino_t node =
        (uint64_t)kind << KIND_SHIFT | size << SERIAL_BITS | serial++ % (1U << SERIAL_BITS);

    return (struct fuse_entry_param){.ino = node,
                                     .attr = attributes(node),
                                     .attr_timeout = VALID_SECONDS,
                                     .entry_timeout = VALID_SECONDS};
}

static void ceiling_init(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->max_background = connection->congestion_threshold = 64;
    connection->want &=
        ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ | FUSE_CAP_READDIRPLUS_AUTO);
}

static void ceiling_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    const char *dash = strchr(name, '-');
    uint64_t number = strtoull(dash ? dash + 1 : name, NULL, 10);
    struct fuse_entry_param entry = !dash            ? new_entry(PLAIN, number)
                                    : name[0] == 'f' ? new_entry(FOLDER, number)
                                                     : new_entry(GROUP, number * NAMES_PER_DATASET);
    (void)parent;
    if (number == 0)
        fuse_reply_err(request, ENOENT);
    else
        fuse_reply_entry(request, &entry);
}

static void ceiling_readdirplus(fuse_req_t request, fuse_ino_t node, size_t room, off_t offset,
                                struct fuse_file_info *info)
{
    static _Thread_local char page[READ_MAX / 8];
    size_t used = 0;

    (void)info;
    room = room < sizeof page ? room : sizeof page;
    for (; offset < size_of(node); offset++) {
        struct fuse_entry_param entry =
            kind_of(node) == FOLDER   ? new_entry(SOURCE, 1)
            : kind_of(node) == SOURCE ? new_entry(GROUP, NAMES_PER_DATASET)
                                      : new_entry(offset % NAMES_PER_DATASET ? PLAIN : LINK, 1);
        char name[32];
        snprintf(name, sizeof name, "%ld", (long)offset + 1);
        size_t bytes =
            fuse_add_direntry_plus(request, page + used, room - used, name, &entry, offset + 1);
        if (bytes > room - used)
            break;
        used += bytes;
    }
    fuse_reply_buf(request, page, used);
}

static void ceiling_readlink(fuse_req_t request, fuse_ino_t node)
{
    (void)node;
    fuse_reply_readlink(request, "2");
}

static void ceiling_getattr(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info)
{
    (void)info;
    struct stat st = attributes(node);
    fuse_reply_attr(request, &st, VALID_SECONDS);
}

static void ceiling_open(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info)
{
    (void)node;
    info->direct_io = direct_io;
    info->keep_cache = 1;
    info->noflush = 1;
    fuse_reply_open(request, info);
}

static void ceiling_read(fuse_req_t request, fuse_ino_t node, size_t length, off_t offset,
                         struct fuse_file_info *info)
{
    (void)info;
    off_t size = size_of(node);
    size_t left = offset < size ? (size_t)(size - offset) : 0;
    if (length > READ_MAX)
        fuse_reply_err(request, EINVAL);
    else
        fuse_reply_buf(request, constant, length < left ? length : left);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .init = ceiling_init,
        .lookup = ceiling_lookup,
        .getattr = ceiling_getattr,
        .readdirplus = ceiling_readdirplus,
        .readlink = ceiling_readlink,
        .open = ceiling_open,
        .read = ceiling_read,
    };
    direct_io = argc == 3 && strcmp(argv[2], "direct_io") == 0;
    if (argc != 2 + direct_io) {
        fputs("usage: ceiling MOUNTPOINT [direct_io]\n", stderr);
        return 2;
    }
    char *arguments[] = {argv[0], "-oro"};
    struct fuse_args args = FUSE_ARGS_INIT(2, arguments);
    struct fuse_session *session = fuse_session_new(&args, &operations, sizeof operations, NULL);
    struct fuse_loop_config loop = {.max_idle_threads = 16}; /* as many as pzfs keeps */
    if (!session || fuse_session_mount(session, argv[1]) || fuse_daemonize(0))
        return 1;
    memset(constant, 0x5a, sizeof constant); /* real pages, not the kernel's one page of zeros */
    return fuse_session_loop_mt(session, &loop) != 0;
}
