/* One request to a worker and its reply, under a watchdog. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/wait.h"
#include "formats/hdf5/client/process.h"
#include "formats/hdf5/client/program.h"

enum {
    /* The processor time, or the sleep, that a worker may spend without a step of progress. */
    STUCK_MS = 5000,
    STUCK_MS_PER_MIB = 1000, /* and more for decoding: some lossy filters are very slow */
    STOPPED_MS = 500,        /* a job that is suspended and resumed at once keeps its workers */
    FIRST_LOOK_MS = 3,       /* longer than a request takes unless it waits for storage */
    LINGER_NS =
        100 * 1000, /* one member is described within this, if its file is open and cached */
};

struct exchange {
    struct pz_process *process;
    const atomic_bool *cancelled;
    struct pz_error *err;
    enum pz_fate fate;
    bool paused;

    /*
     * The watchdog counts its own waits, not the clock, so that a suspended daemon does not find
     * all its workers stuck on waking.
     */
    uint64_t allowance_ms, waited_ms, asleep_ms, stopped_ms;
    uint64_t steps, cpu_ns_at_step, cpu_ns;
};

/* `err` is set already. */
static bool give_up(struct exchange *exchange, enum pz_fate fate)
{
    pz_process_end(exchange->process);
    exchange->fate = fate;
    return false;
}

static bool report_death(struct exchange *exchange)
{
    int status = pz_process_end(exchange->process);
    int code = status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    if (code == PZ_WORKER_MISMATCHED || code == PZ_WORKER_UNLINKED) {
        pz_error_set(exchange->err, PZ_IO, 0, "%s",
                     code == PZ_WORKER_MISMATCHED
                         ? "pzfs-hdf5 is of another build than this pzfs; install both together, "
                           "and mount again"
                         : "pzfs-hdf5 or a plugin needs a library or a function that is missing; "
                           "'ldd -r' on it says which");
        return give_up(exchange, PZ_FATE_ABANDONED);
    }
    int number = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    bool crashed = number == 0 || number == SIGSEGV || number == SIGBUS || number == SIGABRT ||
                   number == SIGFPE || number == SIGILL || number == SIGTRAP;
    const char *cause = number ? strsignal(number) : NULL;
    pz_error_set(exchange->err, crashed ? PZ_DAMAGED : PZ_IO, 0, "%s (%s)",
                 crashed ? "libhdf5 or a filter crashed on it" : "its HDF5 worker was ended",
                 cause ? cause : "the worker exited");
    return give_up(exchange, crashed ? PZ_FATE_CRASHED : PZ_FATE_LOST);
}

static uint64_t cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)pz_timespec_ns(time);
}

static bool is_stopped(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid == pid;
}

/* After `waited_ms` of silence: false if the worker has been given up. */
static bool check_progress(struct exchange *exchange, unsigned waited_ms)
{
    const struct pz_process *process = exchange->process;
    struct pz_heartbeat progress = {0};
    if (pread(process->shared, &progress, sizeof progress, 0) < 0)
        progress.reading = 0;
    uint64_t cpu = cpu_ns(process->pid);
    bool stepped = exchange->waited_ms == 0 || progress.steps != exchange->steps;
    bool awake = stepped || progress.reading || cpu != exchange->cpu_ns;
    exchange->waited_ms += waited_ms;
    exchange->asleep_ms = awake ? 0 : exchange->asleep_ms + waited_ms;
    exchange->stopped_ms = is_stopped(process->pid) ? exchange->stopped_ms + waited_ms : 0;
    exchange->steps = progress.steps;
    exchange->cpu_ns = cpu;
    if (stepped)
        exchange->cpu_ns_at_step = cpu;

    /* The worker computes on the load's processor, but must not keep it from others for long. */
    if (!exchange->paused && (progress.reading || exchange->waited_ms > PZ_WAIT_SLICE_MS)) {
        pz_sched_pause();
        exchange->paused = true;
    }
    if (*exchange->cancelled || (waited_ms == PZ_WAIT_SLICE_MS && pz_interrupted())) {
        pz_error_set(exchange->err, PZ_INTERRUPTED, 0, "interrupted");
        return give_up(exchange, PZ_FATE_ABANDONED);
    }
    if (exchange->stopped_ms >= STOPPED_MS) {
        pz_error_set(exchange->err, PZ_IO, 0, "its HDF5 worker was stopped");
        return give_up(exchange, PZ_FATE_LOST);
    }
    if (exchange->asleep_ms >= STUCK_MS ||
        cpu > exchange->cpu_ns_at_step + exchange->allowance_ms * 1000000) {
        pz_error_set(exchange->err, PZ_DAMAGED, 0, "libhdf5 or a filter hangs on it");
        return give_up(exchange, PZ_FATE_STUCK);
    }
    return true;
}

static bool await(struct exchange *exchange, short events)
{
    struct pollfd socket = {exchange->process->socket, events, 0};
    for (;;) {
        unsigned slice = exchange->waited_ms ? PZ_WAIT_SLICE_MS : FIRST_LOOK_MS;
        int ready = poll(&socket, 1, (int)slice);
        if (ready > 0)
            return true;
        if (ready == 0 && !check_progress(exchange, slice))
            return false;
    }
}

static bool receive(struct exchange *exchange, void *out, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got =
            recv(exchange->process->socket, (char *)out + done, length - done, MSG_DONTWAIT);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EAGAIN)
            return report_death(exchange);
        else if (!await(exchange, POLLIN))
            return false;
    }
    return true;
}

static bool send_rest(struct exchange *exchange, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        if (!await(exchange, POLLOUT))
            return false;
        ssize_t sent = send(exchange->process->socket, bytes + done, length - done,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return report_death(exchange);
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

/* The descriptor goes with the first bytes. */
static bool send_message(struct exchange *exchange, const struct pz_question *question,
                         const struct pz_wire_writer *request)
{
    uint64_t length = request->length;
    struct iovec pieces[] = {{&length, sizeof length}, {request->bytes, length}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = pieces,
                             .msg_iovlen = PZ_COUNT(pieces),
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;

    int fd;
    if (pz_file_borrow(question->file, &fd, exchange->err) != PZ_OK)
        return false;
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    ssize_t sent = sendmsg(exchange->process->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    int number = errno;
    pz_file_give_back(question->file);
    if (sent < 0 && (number == EPIPE || number == ECONNRESET))
        return report_death(exchange);
    if (sent < (ssize_t)sizeof length) {
        pz_error_set(exchange->err, PZ_IO, sent < 0 ? number : 0, "cannot reach an HDF5 worker");
        return give_up(exchange, PZ_FATE_LOST);
    }
    size_t done = (size_t)sent - sizeof length;
    return send_rest(exchange, (const char *)request->bytes + done, length - done);
}

static bool send_question(struct exchange *exchange, const struct pz_question *question)
{
    struct pz_request request = question->request;
    struct pz_wire_writer encoded = {0};
    request.version = question->file->version;
    request.path = question->path;
    pz_request_put(&encoded, &request);
    exchange->fate = PZ_FATE_UNASKED;
    bool sent = pz_wire_check(&encoded, exchange->err) == PZ_OK &&
                send_message(exchange, question, &encoded);
    free(encoded.bytes);
    return sent;
}

static bool report_nonsense(struct exchange *exchange)
{
    pz_reply_nonsense(exchange->err);
    return give_up(exchange, PZ_FATE_CRASHED);
}

static bool receive_reply(struct exchange *exchange, struct pz_reply_header *header,
                          struct pz_reply *reply)
{
    uint64_t length;
    if (!await(exchange, POLLIN) || !receive(exchange, &length, sizeof length))
        return false;
    if (length == 0 || length > PZ_WIRE_MAX + sizeof *header)
        return report_nonsense(exchange);
    if (!(reply->body = malloc(length))) {
        (void)pz_fail_memory(exchange->err);
        return give_up(exchange, PZ_FATE_ABANDONED);
    }
    if (!receive(exchange, reply->body, length))
        return false;

    struct pz_wire_reader reader = {reply->body, length, false};
    *header = pz_reply_header_take(&reader);
    memmove(reply->body, reader.next, reply->length = reader.left);
    return !reader.bad || report_nonsense(exchange);
}

/* By system calls, not a mapping, so that nothing a worker does can fault the daemon. */
static bool copy_shared(struct exchange *exchange, const uint8_t *in, uint8_t *out, size_t length)
{
    int fd = exchange->process->shared;
    for (size_t done = 0; done < length;) {
        off_t at = (off_t)(PZ_SHARED_DATA + done);
        ssize_t moved = in ? pwrite(fd, in + done, length - done, at)
                           : pread(fd, out + done, length - done, at);
        if (moved <= 0) {
            pz_error_set(exchange->err, PZ_IO, moved ? errno : 0, "cannot use a worker's memory");
            return give_up(exchange, PZ_FATE_ABANDONED);
        }
        done += (size_t)moved;
    }
    return true;
}

enum pz_fate pz_process_ask(struct pz_process *process, const struct pz_question *question,
                            const atomic_bool *cancelled, struct pz_reply_header *header,
                            struct pz_reply *reply, struct pz_error *err)
{
    uint64_t room = question->request.shared_bytes;
    if (room > process->shared_bytes) {
        if (ftruncate(process->shared, (off_t)(PZ_SHARED_DATA + room)) != 0) {
            pz_error_set(err, PZ_NO_MEMORY, errno, "cannot give a worker memory");
            return PZ_FATE_UNASKED;
        }
        process->shared_bytes = room;
    }

    struct exchange exchange = {.process = process,
                                .cancelled = cancelled,
                                .err = err,
                                .allowance_ms = STUCK_MS + room / PZ_MIB * STUCK_MS_PER_MIB};
    *reply = (struct pz_reply){0};
    bool sent = copy_shared(&exchange, question->input, NULL, question->input_bytes) &&
                send_question(&exchange, question);
    if (sent && question->member)
        pz_socket_linger(process->socket, LINGER_NS);
    bool answered = sent && receive_reply(&exchange, header, reply) &&
                    (header->status != PZ_OK ||
                     copy_shared(&exchange, NULL, question->output, question->output_bytes));
    if (exchange.paused)
        pz_sched_resume();
    if (answered)
        return PZ_FATE_ANSWERED;
    free(reply->body);
    *reply = (struct pz_reply){0};
    return exchange.fate;
}
