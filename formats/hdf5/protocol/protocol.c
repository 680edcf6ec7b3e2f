#include "formats/hdf5/protocol/protocol.h"

#include <poll.h>
#include <sched.h>

#include "base/wait.h"

void pz_request_put(struct pz_wire_writer *writer, const struct pz_request *request)
{
    unsigned rank = PZ_RANK_MAX;

    while (rank > 0 && request->extent[rank - 1] == 0)
        rank--;
    pz_wire_put(writer, request->operation);
    pz_wire_put_bytes(writer, &request->version, sizeof request->version);
    pz_wire_put_text(writer, request->path);
    pz_wire_put(writer, request->wanted);
    pz_wire_put_bytes(writer, request->members.next, request->members.left);
    pz_wire_put(writer, request->shared_bytes);
    pz_wire_put(writer, request->first);
    pz_wire_put(writer, request->count);
    pz_wire_put_shape(writer, rank, request->extent);
    pz_wire_put_shape(writer, rank, request->box_start);
    pz_wire_put_shape(writer, rank, request->box_count);
}

void pz_request_take(struct pz_wire_reader *reader, struct pz_request *out)
{
    *out =
        (struct pz_request){.operation = (enum pz_operation)pz_wire_take(reader, PZ_ASK_CONVERT)};

    struct pz_wire_reader version = pz_wire_take_bytes(reader);
    memcpy(&out->version, version.next, pz_min(version.left, sizeof out->version));
    out->path = pz_wire_take_text(reader);
    out->wanted = (unsigned)pz_wire_take(reader, PZ_WANT_ALL | PZ_WANT_VALUES);
    out->members = pz_wire_take_bytes(reader);
    out->shared_bytes = pz_wire_take(reader, UINT64_MAX);
    out->first = pz_wire_take(reader, UINT64_MAX);
    out->count = pz_wire_take(reader, UINT64_MAX);
    pz_wire_take_shape(reader, out->extent);
    pz_wire_take_shape(reader, out->box_start);
    pz_wire_take_shape(reader, out->box_count);
}

void pz_reply_header_put(struct pz_wire_writer *writer, const struct pz_reply_header *header)
{
    pz_wire_put(writer, header->status);
    pz_wire_put(writer, header->opened);
    pz_wire_put(writer, header->swmr_mark_at);
    for (size_t i = 0; i < PZ_HDF5_SAMPLES; i++) {
        pz_wire_put(writer, header->samples[i].range.start);
        pz_wire_put(writer, header->samples[i].range.end);
        pz_wire_put(writer, header->samples[i].hash);
    }
}

struct pz_reply_header pz_reply_header_take(struct pz_wire_reader *reader)
{
    struct pz_reply_header header = {.status = (enum pz_status)pz_wire_take(reader, PZ_NO_MEMORY)};

    header.opened = pz_wire_take(reader, true);
    header.swmr_mark_at = pz_wire_take(reader, INT64_MAX);
    for (size_t i = 0; i < PZ_HDF5_SAMPLES; i++) {
        header.samples[i].range.start = pz_wire_take(reader, UINT64_MAX);
        header.samples[i].range.end = pz_wire_take(reader, UINT64_MAX);
        header.samples[i].hash = pz_wire_take(reader, UINT64_MAX);
    }
    return header;
}

void pz_socket_linger(int socket, uint64_t ns)
{
    struct pollfd wanted = {socket, POLLIN, 0};

    for (uint64_t until = pz_now_ns() + ns; poll(&wanted, 1, 0) == 0 && pz_now_ns() < until;)
        sched_yield();
}
