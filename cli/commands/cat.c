/* pzfs cat PATH: any file of the tree, or a directory as a tar stream, to standard output. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "cli/arguments/arguments.h"
#include "cli/commands/command.h"
#include "cli/commands/tar.h"
#include "cli/commands/target.h"

/* The most that an ordinary user may ask of a pipe, and small enough to stay in a core's cache. */
enum { BLOCK_BYTES = 1 << 20, BLOCK_ALIGNMENT = 4096 };

struct cat {
    struct pz_tree *tree;
    uint8_t *block;
    bool reader_left; /* with all that it wants, so this is no failure */
    /* For a tar stream: */
    char path[PATH_MAX]; /* of the member in hand */
    size_t padding;      /* that the last member is still owed */
    bool is_incomplete;
};

static enum pz_status write_pieces(struct cat *cat, struct iovec *pieces, int count,
                                   struct pz_error *err)
{
    while (count > 0) {
        ssize_t written = writev(STDOUT_FILENO, pieces, count);

        if (written < 0) {
            cat->reader_left = errno == EPIPE;
            if (errno == EAGAIN)
                poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
            else if (errno != EINTR)
                return pz_fail_errno(err, errno, "cannot write to standard output");
            continue;
        }
        for (; count > 0 && (size_t)written >= pieces->iov_len; pieces++, count--)
            written -= (ssize_t)pieces->iov_len;
        if (count > 0) {
            pieces->iov_base = (char *)pieces->iov_base + written;
            pieces->iov_len -= (size_t)written;
        }
    }
    return PZ_OK;
}

static enum pz_status copy_blocks(struct cat *cat, struct pz_handle *handle, struct pz_error *err)
{
    uint64_t size = pz_handle_size(handle);

    pz_handle_expect_whole(handle);
    for (uint64_t offset = 0; offset < size; offset += BLOCK_BYTES) {
        size_t length = pz_min(BLOCK_BYTES, size - offset);
        struct pz_zero_copy zero_copy = {0};
        struct iovec pieces[PZ_ZERO_COPY_IOV_MAX];

        PZ_TRY(pz_handle_read(handle, offset, length, cat->block, &zero_copy, err));
        enum pz_status status = write_pieces(
            cat, pieces, pz_zero_copy_iov(&zero_copy, cat->block, length, pieces), err);
        pz_zero_copy_release(&zero_copy);
        PZ_TRY(status);
    }
    return PZ_OK;
}

static enum pz_status copy_file(struct cat *cat, struct pz_node *node, struct pz_error *err)
{
    struct pz_handle *handle;

    PZ_TRY(pz_handle_open(cat->tree, node, &handle, err));
    enum pz_status status = copy_blocks(cat, handle, err);
    pz_handle_close(handle);
    return status;
}

static enum pz_status begin_member(struct cat *cat, enum pz_tar_type type,
                                   const struct pz_node *node, uint64_t size, struct pz_error *err)
{
    struct pz_tar_member member = {
        type, cat->path, type == PZ_TAR_SYMLINK ? node->target : "", size,
        node->modified_ns > 0 ? (uint64_t)node->modified_ns / 1000000000 : 0};
    if (strlen(member.target) >= PATH_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "the link %s is too long", cat->path);

    char *bytes = memset(cat->block, 0, cat->padding);
    struct iovec piece = {bytes, cat->padding + pz_tar_header(&member, bytes + cat->padding)};

    cat->padding = -size % PZ_TAR_BLOCK;
    return write_pieces(cat, &piece, 1, err);
}

/* Like tar, go on after a file that cannot be opened, and fail in the end. */
static enum pz_status leave_out(struct cat *cat, struct pz_error *err)
{
    pz_error_prefix(err, "left out %s", cat->path);
    pz_command_report(err);
    cat->is_incomplete = true;
    return PZ_OK;
}

static enum pz_status archive_file(struct cat *cat, struct pz_node *node, struct pz_error *err)
{
    struct pz_handle *handle;

    if (pz_handle_open(cat->tree, node, &handle, err) != PZ_OK)
        return leave_out(cat, err);
    enum pz_status status = begin_member(cat, PZ_TAR_FILE, node, pz_handle_size(handle), err);
    if (status == PZ_OK)
        status = copy_blocks(cat, handle, err);
    pz_handle_close(handle);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth */
static enum pz_status archive(struct cat *cat, struct pz_node *node, struct pz_error *err)
{
    struct pz_directory *directory;
    size_t length = strlen(cat->path);

    if (node->kind == PZ_NODE_LINK || node->kind == PZ_NODE_DANGLING)
        return begin_member(cat, PZ_TAR_SYMLINK, node, 0, err);
    if (!pz_node_is_directory(node))
        return archive_file(cat, node, err);
    if (pz_directory_open(cat->tree, node, &directory, err) != PZ_OK)
        return leave_out(cat, err);

    enum pz_status status = begin_member(cat, PZ_TAR_DIRECTORY, node, 0, err);
    for (uint64_t i = 0; status == PZ_OK && i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);
        size_t room = sizeof cat->path - length;
        struct pz_node *child = NULL;

        if (name.kind == PZ_NODE_CONTROL)
            continue;
        if ((size_t)snprintf(cat->path + length, room, "/%s", name.text) >= room)
            status = pz_fail(err, PZ_TOO_LARGE, "a path is too long: %s", cat->path);
        else if (pz_tree_lookup(cat->tree, node, name.text, &child, err) == PZ_OK)
            status = archive(cat, child, err);
        else
            status = leave_out(cat, err);
        PZ_DROP(child);
    }
    pz_directory_close(directory);
    return status;
}

/* Its members lie under the directory's own name, as with `tar -c NAME`. */
static enum pz_status write_tar(struct cat *cat, const struct pz_target *target,
                                struct pz_error *err)
{
    char *real = target->node->parent ? NULL : realpath(target->source, NULL);
    const char *name = real ? basename(real) : target->node->name;

    snprintf(cat->path, sizeof cat->path, "%s", *name ? name : ".");
    free(real);
    PZ_TRY(archive(cat, target->node, err));

    size_t ending = cat->padding + 2 * (size_t)PZ_TAR_BLOCK;
    return write_pieces(cat, &(struct iovec){memset(cat->block, 0, ending), ending}, 1, err);
}

static enum pz_status write_target(const struct pz_target *target, int *exit_status,
                                   struct pz_error *err)
{
    struct cat cat = {.tree = target->tree, .block = aligned_alloc(BLOCK_ALIGNMENT, BLOCK_BYTES)};

    if (!cat.block)
        return pz_fail_memory(err);
    signal(SIGPIPE, SIG_IGN);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, BLOCK_BYTES); /* fails harmlessly on anything else */

    enum pz_status status = pz_node_is_directory(target->node) ? write_tar(&cat, target, err)
                                                               : copy_file(&cat, target->node, err);
    free(cat.block);
    *exit_status = cat.is_incomplete ? PZ_EXIT_FAILURE : PZ_EXIT_OK;
    return cat.reader_left ? PZ_OK : status;
}

static enum pz_status check_target(const struct pz_target *target, const char *path,
                                   struct pz_error *err)
{
    const struct pz_node *node = target->node;

    if (target->by_stem)
        return pz_fail(err, PZ_NOT_FOUND, "%s is a dataset; add .raw, .npy, .tif or .json", path);
    if (!isatty(STDOUT_FILENO))
        return PZ_OK;
    if (pz_node_is_directory(node))
        return pz_fail(err, PZ_DENIED,
                       "%s is a directory; pipe it to tar, or list it with 'pzfs ls'", path);
    if (node->kind == PZ_NODE_VIEW && !pz_view_is_text(node->view))
        return pz_fail(err, PZ_DENIED,
                       "will not write binary data to a terminal; send it to a file or a pipe");
    return PZ_OK;
}

static enum pz_status cat_path(const struct pz_arguments *arguments, int *exit_status,
                               struct pz_error *err)
{
    struct pz_target target;

    PZ_TRY(pz_arguments_expect(arguments, 1, "a PATH", err));
    PZ_TRY(pz_target_open(&arguments->options, arguments->operands[0], &target, err));
    enum pz_status status = check_target(&target, arguments->operands[0], err);
    if (status == PZ_OK)
        status = write_target(&target, exit_status, err);
    if (status == PZ_OK && pz_command_gpu_misled(pz_tree_catalog(target.tree)->cache))
        status = pz_fail(err, PZ_IO, "the output " PZ_RETRY_ON_CPU);
    pz_target_close(&target);
    return status;
}

int pz_command_cat(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_READ, cat_path);
}
