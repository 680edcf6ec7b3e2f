#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/inherited.h"
#include "base/wait.h"
#include "formats/hdf5/client/program.h"
#include "formats/hdf5/client/workers.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/driver.h"
#include "formats/hdf5/worker/handles.h"
#include "formats/hdf5/worker/plugins.h"
#include "formats/hdf5/worker/sandbox.h"
#include "formats/hdf5/worker/scales.h"
#include "formats/hdf5/worker/shared.h"

/* A program that opens one small dataset after another is back within this time. */
enum { LINGER_NS = 400 * 1000 };

static bool await_request(int timeout_ms)
{
    struct pollfd socket = {PZ_WORKER_SOCKET, POLLIN, 0};
    return poll(&socket, 1, timeout_ms) != 0;
}

static void release_everything(void)
{
    pz_handles_close_all();
    pz_scales_release();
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

/* For free(), or NULL once the daemon has gone. `*fd` is negative if it did not arrive. */
static uint8_t *receive(uint64_t *length, int *fd)
{
    struct iovec piece = {length, sizeof *length};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)];
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(PZ_WORKER_SOCKET, &message, MSG_WAITALL) != (ssize_t)sizeof *length)
        return NULL;
    *fd = -1;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof *fd);
    uint8_t *bytes = malloc(*length);
    if (bytes && recv(PZ_WORKER_SOCKET, bytes, *length, MSG_WAITALL) == (ssize_t)*length)
        return bytes;
    free(bytes);
    return NULL;
}

static enum pz_status answer(const struct pz_request *request, hid_t file,
                             struct pz_wire_writer *body, struct pz_error *err)
{
    if (request->operation == PZ_ASK_LIST || request->operation == PZ_ASK_DESCRIBE) {
        hid_t group = H5I_INVALID_HID;
        PZ_TRY(pz_handles_group(file, request->path, &group, err));
        return request->operation == PZ_ASK_LIST ? pz_answer_list(group, body, err)
                                                 : pz_answer_describe(group, request, body, err);
    }
    const struct pz_h5_dataset *dataset;
    PZ_TRY(pz_handles_dataset(file, request->path, &dataset, err));
    return request->operation == PZ_ASK_LOCATE ? pz_answer_locate(dataset, request, body, err)
                                               : pz_answer_elements(dataset, request, err);
}

static bool send_reply(const struct pz_reply_header *header, void *body, size_t body_bytes)
{
    struct pz_wire_writer head = {0};
    pz_reply_header_put(&head, header);
    uint64_t length = head.length + body_bytes;
    struct iovec pieces[] = {
        {&length, sizeof length}, {head.bytes, head.length}, {body, body_bytes}};
    bool sent = head.status == PZ_OK && writev(PZ_WORKER_SOCKET, pieces, PZ_COUNT(pieces)) ==
                                            (ssize_t)(sizeof length + length);
    free(head.bytes);
    return sent;
}

static bool serve(const struct pz_request *request, int fd)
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
        status = answer(request, file, &body, &err);
    if (status == PZ_OK)
        status = pz_wire_check(&body, &err);
    pz_driver_samples(header.samples);
    if (pz_driver_failure()) {
        status = PZ_IO;
        pz_error_set(&err, status, pz_driver_failure(), "cannot read it");
    }
    if (status != PZ_OK && !pz_status_is_lasting(status))
        release_everything(); /* libhdf5 may have kept half a result */

    header.status = status;
    bool sent = status == PZ_OK ? send_reply(&header, body.bytes, body.length)
                                : send_reply(&header, err.text, strlen(err.text));
    free(body.bytes);
    trim_after(request, heap_end);
    return sent;
}

static bool serve_next(void)
{
    struct pz_request request;
    uint64_t length;
    int fd;
    uint8_t *bytes = receive(&length, &fd);
    if (!bytes)
        return false;
    struct pz_wire_reader reader = {bytes, length, false};
    pz_request_take(&reader, &request);
    static uint64_t served_ns;
    bool in_a_row = pz_now_ns() - served_ns < LINGER_NS;
    bool served = !reader.bad && serve(&request, fd);
    free(bytes);
    served_ns = pz_now_ns();
    if (in_a_row && request.operation != PZ_ASK_READ && request.operation != PZ_ASK_CONVERT)
        pz_socket_linger(PZ_WORKER_SOCKET, LINGER_NS);
    return served;
}

static bool start(char **argv)
{
    /* libhdf5 allocates each chunk anew, and fresh pages cost more than most filters. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    /* These would have libhdf5 load code from wherever it pleases. */
    unsetenv("HDF5_DRIVER");
    unsetenv("HDF5_VOL_CONNECTOR");
    return pz_shared_attach() && pz_close_from(PZ_WORKER_DESCRIPTORS) &&
           pz_sandbox_enter(strtoull(argv[3], NULL, 10)) && H5open() >= 0 &&
           H5Eset_auto2(H5E_DEFAULT, NULL, NULL) >= 0 && pz_handles_init() && pz_types_init() &&
           pz_plugins_init(argv[4], argv + 5);
}

int pz_worker_main(int argc, char **argv)
{
    bool is_worker = argc >= 5 && strcmp(argv[1], PZ_WORKER_ARGUMENT) == 0;
    if (is_worker && strcmp(argv[2], pz_build_stamp) != 0)
        return PZ_WORKER_MISMATCHED;
    if (!is_worker || !start(argv)) {
        fprintf(stderr, "pzfs-hdf5, with HDF5 %d.%d.%d, is only for pzfs itself to use\n",
                H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE);
        return 2;
    }
    do {
        if (!await_request(PZ_HANDLE_IDLE_MS)) {
            release_everything();
            pz_shared_release();
        }
    } while (serve_next());
    _exit(0); /* skips the exit handlers of libhdf5 and the plugins, which may hang */
}
