#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/machine.h"
#include "formats/hdf5/client/workers.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/driver.h"
#include "formats/hdf5/worker/handles.h"
#include "formats/hdf5/worker/plugins.h"
#include "formats/hdf5/worker/sandbox.h"
#include "formats/hdf5/worker/shared.h"

static bool await_request(int timeout_ms)
{
    struct pollfd socket = {PZ_WORKER_SOCKET, POLLIN, 0};
    return poll(&socket, 1, timeout_ms) != 0;
}

static void let_go(void)
{
    pz_handles_close_all();
    H5garbage_collect();
    malloc_trim(0);
}

/* The heap is kept for the next chunk, but not what a large listing or a damaged file added. */
static void trim_after(const struct pz_request *request, uintptr_t heap_end_before)
{
    enum { CHUNKS_KEPT = 4, BYTES_KEPT = 8 * PZ_MIB };
    if ((uintptr_t)sbrk(0) > heap_end_before + CHUNKS_KEPT * request->shared_bytes + BYTES_KEPT)
        malloc_trim(0);
}

/* `*fd` is negative if the descriptor did not arrive. */
static bool receive(struct pz_request *request, char *path, int *fd)
{
    struct iovec piece = {request, sizeof *request};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(PZ_WORKER_SOCKET, &message, MSG_WAITALL) != (ssize_t)sizeof *request ||
        request->path_bytes > PZ_HDF5_PATH_MAX)
        return false;
    *fd = -1;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof *fd);
    path[request->path_bytes] = '\0';
    return recv(PZ_WORKER_SOCKET, path, request->path_bytes, MSG_WAITALL) == request->path_bytes;
}

static enum pz_status answer(const struct pz_request *request, hid_t file, const char *path,
                             struct pz_wire_writer *body, struct pz_error *err)
{
    if (request->operation == PZ_ASK_LIST)
        return pz_answer_list(file, path, request->names_only, body, err);
    const struct pz_h5_dataset *dataset;
    PZ_TRY(pz_handles_dataset(file, path, &dataset, err));
    switch (request->operation) {
    case PZ_ASK_STORAGE:
        return pz_answer_storage(dataset, body, err);
    case PZ_ASK_DESCRIBE:
        return pz_answer_describe(dataset, body, err);
    case PZ_ASK_LOCATE:
        return pz_answer_locate(dataset, request, body, err);
    default:
        return pz_answer_elements(dataset, request, err);
    }
}

static bool serve(const struct pz_request *request, const char *path, int fd)
{
    struct pz_reply_header header = {0};
    struct pz_wire_writer body = {0};
    struct pz_error err;
    hid_t file;
    uintptr_t heap_end = (uintptr_t)sbrk(0);
    pz_sandbox_limit_memory(request->shared_bytes);
    pz_driver_reset();
    errno = 0;
    enum pz_status status = pz_handles_file(&request->version, fd, &file, &header, &err);
    if (status == PZ_OK)
        status = answer(request, file, path, &body, &err);
    if (status == PZ_OK)
        status = pz_wire_check(&body, &err);
    if (pz_driver_failure()) {
        status = PZ_IO;
        pz_error_set(&err, status, pz_driver_failure(), "cannot read it");
    }
    if (status != PZ_OK && !pz_status_is_lasting(status))
        let_go(); /* libhdf5 may have kept half a result */

    header.status = status;
    header.body_bytes = status == PZ_OK ? body.length : strlen(err.text);
    struct iovec pieces[] = {{&header, sizeof header},
                             {status == PZ_OK ? (void *)body.bytes : err.text, header.body_bytes}};
    ssize_t sent = writev(PZ_WORKER_SOCKET, pieces, PZ_COUNT(pieces));
    free(body.bytes);
    trim_after(request, heap_end);
    return sent == (ssize_t)(sizeof header + header.body_bytes);
}

static bool start(char **argv)
{
    pz_machine_unpin();
    /* libhdf5 allocates each chunk anew, and fresh pages cost more than most filters. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    /* These would have libhdf5 load code from wherever it pleases. */
    unsetenv("HDF5_DRIVER");
    unsetenv("HDF5_VOL_CONNECTOR");
    return pz_shared_attach() && pz_sandbox_enter(strtoull(argv[2], NULL, 10)) && H5open() >= 0 &&
           H5Eset_auto2(H5E_DEFAULT, NULL, NULL) >= 0 && pz_handles_init() && pz_types_init() &&
           pz_plugins_init(argv[3], argv + 4);
}

int pz_worker_main(int argc, char **argv)
{
    static char path[PZ_HDF5_PATH_MAX + 1];
    if (argc < 4 || !start(argv)) {
        fputs("pzfs: " PZ_WORKER_ARGUMENT " is only for pzfs itself to use\n", stderr);
        return 2;
    }
    struct pz_request request;
    int fd;
    do {
        if (!await_request(PZ_HANDLE_IDLE_MS)) {
            let_go();
            pz_shared_release();
        }
    } while (receive(&request, path, &fd) && serve(&request, path, fd));
    _exit(0); /* without libhdf5's and the plugins' farewells, which may hang */
}
