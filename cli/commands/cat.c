/* pzfs cat PATH: any file of the tree to standard output, without FUSE. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "cli/arguments/arguments.h"
#include "cli/commands/command.h"
#include "cli/commands/target.h"

/* The most that an ordinary user may ask of a pipe, and small enough to stay in a core's cache. */
enum { BLOCK_BYTES = 1 << 20, BLOCK_ALIGNMENT = 4096 };

/* Returns 0 or an errno value. */
static int write_pieces(struct iovec *pieces, int count)
{
    while (count > 0) {
        ssize_t written = writev(STDOUT_FILENO, pieces, count);

        if (written < 0) {
            if (errno == EAGAIN)
                poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
            else if (errno != EINTR)
                return errno;
            continue;
        }
        for (; count > 0 && (size_t)written >= pieces->iov_len; pieces++, count--)
            written -= (ssize_t)pieces->iov_len;
        if (count > 0) {
            pieces->iov_base = (char *)pieces->iov_base + written;
            pieces->iov_len -= (size_t)written;
        }
    }
    return 0;
}

static enum pz_status copy_blocks(struct pz_handle *handle, uint8_t *block, struct pz_error *err)
{
    uint64_t size = pz_handle_size(handle);

    for (uint64_t offset = 0; offset < size; offset += BLOCK_BYTES) {
        size_t length = pz_min(BLOCK_BYTES, size - offset);
        struct pz_zero_copy zero_copy = {0};
        struct iovec pieces[PZ_ZERO_COPY_IOV_MAX];

        PZ_TRY(pz_handle_read(handle, offset, length, block, &zero_copy, err));
        int number = write_pieces(pieces, pz_zero_copy_iov(&zero_copy, block, length, pieces));
        pz_zero_copy_release(&zero_copy);
        if (number == EPIPE)
            break; /* the reader has all that it wants */
        if (number != 0)
            return pz_fail_errno(err, number, "cannot write to standard output");
    }
    return PZ_OK;
}

static enum pz_status copy_file(const struct pz_target *target, struct pz_error *err)
{
    struct pz_handle *handle;

    PZ_TRY(pz_handle_open(target->tree, target->node, &handle, err));
    pz_handle_expect_whole(handle);
    signal(SIGPIPE, SIG_IGN);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, BLOCK_BYTES); /* fails harmlessly on anything else */

    uint8_t *block = aligned_alloc(BLOCK_ALIGNMENT, BLOCK_BYTES);
    enum pz_status status = block ? copy_blocks(handle, block, err) : pz_fail_memory(err);
    free(block);
    pz_handle_close(handle);
    return status;
}

static enum pz_status check_target(const struct pz_target *target, const char *path,
                                   struct pz_error *err)
{
    const struct pz_node *node = target->node;
    bool binary = node->kind == PZ_NODE_VIEW && !pz_view_is_text(node->view);

    if (target->by_stem)
        return pz_fail(err, PZ_NOT_FOUND, "%s is a dataset; add .raw, .npy, .tif or .json", path);
    if (pz_node_is_directory(node))
        return pz_fail(err, PZ_UNSUPPORTED, "%s is a directory; 'pzfs ls' lists its datasets",
                       path);
    if (binary && isatty(STDOUT_FILENO))
        return pz_fail(err, PZ_DENIED,
                       "will not write binary data to a terminal; send it to a file or a pipe");
    return PZ_OK;
}

static enum pz_status cat(const struct pz_arguments *arguments, int *exit_status,
                          struct pz_error *err)
{
    struct pz_target target;

    (void)exit_status;
    PZ_TRY(pz_arguments_expect(arguments, 1, "a PATH", err));
    PZ_TRY(pz_target_open(&arguments->options, arguments->operands[0], &target, err));
    enum pz_status status = check_target(&target, arguments->operands[0], err);
    if (status == PZ_OK)
        status = copy_file(&target, err);
    pz_target_close(&target);
    return status;
}

int pz_command_cat(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_READ, cat);
}
