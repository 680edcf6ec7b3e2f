/*
 * The fastest that FUSE can go: every read is answered from one constant buffer. Any name that
 * starts with a number is a file of that many bytes.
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

/* A node id holds the file's size above a serial number, so there is no table. */
enum { READ_MAX = 1 << 20, SERIAL_BITS = 20, VALID_SECONDS = 3600 };

static char constant[READ_MAX];
static bool direct_io;

static struct stat attributes(fuse_ino_t node)
{
    return (struct stat){
        .st_ino = node,
        .st_mode = node == FUSE_ROOT_ID ? S_IFDIR | 0500 : S_IFREG | 0400,
        .st_nlink = 1,
        .st_size = (off_t)(node >> SERIAL_BITS),
        .st_blksize = READ_MAX,
    };
}

static void ceiling_init(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->max_background = connection->congestion_threshold = 64;
    connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
}

static void ceiling_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    static atomic_uint serial;
    (void)parent;
    uint64_t size = strtoull(name, NULL, 10);
    if (size == 0) {
        fuse_reply_err(request, ENOENT);
        return;
    }
    fuse_ino_t node = size << SERIAL_BITS | serial++ % (1U << SERIAL_BITS);
    fuse_reply_entry(request, &(struct fuse_entry_param){.ino = node,
                                                         .attr = attributes(node),
                                                         .attr_timeout = VALID_SECONDS,
                                                         .entry_timeout = VALID_SECONDS});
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
    off_t size = (off_t)(node >> SERIAL_BITS);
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
    struct fuse_loop_config *loop = fuse_loop_cfg_create();
    if (!session || !loop || fuse_session_mount(session, argv[1]) || fuse_daemonize(0))
        return 1;
    memset(constant, 0x5a, sizeof constant); /* real pages, not the kernel's one page of zeros */
    return fuse_session_loop_mt(session, loop) != 0;
}
