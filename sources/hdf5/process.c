#include "sources/hdf5/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/counters.h"
#include "base/wait.h"

enum {
    /* The processor time, or the sleep, that a worker may spend without a step of progress. */
    STUCK_MS = 5000,
    STUCK_MS_PER_MIB = 1000, /* and more for decoding: some lossy filters are very slow */
    STOPPED_MS = 500,
    FIRST_LOOK_MS = 3,
    REAP_MS = 500,
};

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

/* Returns an errno value. `given` become the worker's descriptors from PZ_WORKER_SOCKET on. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, int *given)
{
    for (int i = 0; i < PZ_PROCESS_DESCRIPTORS; i++) {
        if (given[i] < PZ_WORKER_DESCRIPTORS) { /* another would be copied over it */
            int moved = fcntl(given[i], F_DUPFD_CLOEXEC, PZ_WORKER_DESCRIPTORS);
            if (moved < 0)
                return errno;
            close(given[i]);
            given[i] = moved;
        }
        int failure = posix_spawn_file_actions_adddup2(actions, given[i], PZ_WORKER_SOCKET + i);
        if (failure)
            return failure;
    }
    return posix_spawn_file_actions_addclosefrom_np(actions, PZ_WORKER_DESCRIPTORS);
}

static int spawn(pid_t *pid, char *const *arguments, int *given)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* In a group of its own, the terminal's Ctrl-C and Ctrl-Z pass it by. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    int failure = plan_descriptors(&actions, given);
    if (!failure)
        failure = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Returns its wait status, or -1. A process that dead storage holds in the kernel keeps `pid`. */
static int reap(struct pz_process *process)
{
    uint64_t deadline = pz_now_ms() + REAP_MS;
    while (process->pid != 0 && pz_now_ms() < deadline) {
        int status = -1;
        if (waitpid(process->pid, &status, WNOHANG) != 0) {
            process->pid = 0;
            return status;
        }
        usleep(200);
    }
    return -1;
}

enum pz_status pz_process_start(struct pz_process *process, char *const *arguments,
                                struct pz_error *err)
{
    if (process->running)
        return PZ_OK;
    reap(process);

    int sockets[2] = {-1, -1}, lifeline[2] = {-1, -1};
    int shared = memfd_create("pzfs-worker", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int lent = -1;
    bool ready = shared >= 0 && ftruncate(shared, PZ_SHARED_DATA) == 0 &&
                 fcntl(shared, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
                 (lent = fcntl(shared, F_DUPFD_CLOEXEC, PZ_WORKER_DESCRIPTORS)) >= 0 &&
                 socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
                 pipe2(lifeline, O_CLOEXEC) == 0;
    int given[PZ_PROCESS_DESCRIPTORS] = {sockets[1], lent, lifeline[0]};
    int kept[PZ_PROCESS_DESCRIPTORS] = {sockets[0], shared, lifeline[1]};
    pid_t pid = 0;
    int failure = ready ? spawn(&pid, arguments, given) : errno;
    close_all(given, PZ_COUNT(given));
    if (failure) {
        close_all(kept, PZ_COUNT(kept));
        pz_error_set(err, PZ_IO, failure, "cannot start an HDF5 worker");
        return PZ_IO;
    }
    *process = (struct pz_process){pid, true, kept[0], kept[1], kept[2], 0};
    pz_count(PZ_WORKER_STARTS, 1);
    return PZ_OK;
}

static int end(struct pz_process *process)
{
    if (process->running) {
        siginfo_t info;
        /* Where SIGCHLD is ignored, the number of a dead worker may be another process's now. */
        if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(process->pid, SIGKILL);
        close_all((int[]){process->socket, process->shared, process->lifeline},
                  PZ_PROCESS_DESCRIPTORS);
        process->running = false;
    }
    return reap(process);
}

void pz_process_end(struct pz_process *process)
{
    end(process);
}

/* One question and its answer. */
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
    end(exchange->process);
    exchange->fate = fate;
    return false;
}

static bool report_death(struct exchange *exchange)
{
    int status = end(exchange->process);
    int number = status >= 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    bool crashed = number == 0 || number == SIGSEGV || number == SIGBUS || number == SIGABRT ||
                   number == SIGFPE || number == SIGILL || number == SIGTRAP;
    const char *cause = number ? sigdescr_np(number) : NULL;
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
static bool look_in(struct exchange *exchange, unsigned waited_ms)
{
    const struct pz_process *process = exchange->process;
    struct pz_progress progress = {0};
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
        pz_cache_pause();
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
        if (ready == 0 && !look_in(exchange, slice))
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

static bool send_question(struct exchange *exchange, const struct pz_question *question)
{
    struct pz_request request = question->request;
    request.version = question->file->version;
    request.path_bytes = (uint32_t)strlen(question->path);
    struct iovec pieces[] = {{&request, sizeof request},
                             {(char *)question->path, request.path_bytes}};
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
    exchange->fate = PZ_FATE_UNASKED;
    if (pz_file_borrow(question->file, &fd, exchange->err) != PZ_OK)
        return false;
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    ssize_t sent = sendmsg(exchange->process->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    int number = errno;
    pz_file_give_back(question->file);
    if (sent < 0 && (number == EPIPE || number == ECONNRESET))
        return report_death(exchange);
    if (sent < (ssize_t)sizeof request) {
        pz_error_set(exchange->err, PZ_IO, sent < 0 ? number : 0, "cannot reach an HDF5 worker");
        return give_up(exchange, PZ_FATE_LOST);
    }
    size_t path_sent = (size_t)sent - sizeof request;
    return send_rest(exchange, question->path + path_sent, request.path_bytes - path_sent);
}

static uint64_t body_limit(const struct pz_request *request, const struct pz_reply_header *header)
{
    if (header->status != PZ_OK)
        return sizeof(struct pz_error);
    switch (request->operation) {
    case PZ_ASK_LIST:
    case PZ_ASK_STORAGE:
        return PZ_HDF5_METADATA_MAX;
    case PZ_ASK_DESCRIBE:
        return PZ_HDF5_DESCRIPTION_MAX;
    case PZ_ASK_LOCATE:
        return pz_chunk_page_bytes(request->count);
    default:
        return 0;
    }
}

static bool receive_reply(struct exchange *exchange, const struct pz_request *request,
                          struct pz_reply_header *header, struct pz_reply *reply)
{
    if (!await(exchange, POLLIN) || !receive(exchange, header, sizeof *header))
        return false;
    if (header->body_bytes > body_limit(request, header)) {
        pz_reply_nonsense(exchange->err);
        return give_up(exchange, PZ_FATE_CRASHED);
    }
    reply->length = header->body_bytes;
    reply->body = malloc(pz_max(reply->length, 1));
    if (!reply->body) {
        (void)pz_fail_memory(exchange->err);
        return give_up(exchange, PZ_FATE_ABANDONED);
    }
    return receive(exchange, reply->body, reply->length);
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
    bool answered = copy_shared(&exchange, question->input, NULL, question->input_bytes) &&
                    send_question(&exchange, question) &&
                    receive_reply(&exchange, &question->request, header, reply) &&
                    (header->status != PZ_OK ||
                     copy_shared(&exchange, NULL, question->output, question->output_bytes));
    if (exchange.paused)
        pz_cache_resume();
    if (answered)
        return PZ_FATE_ANSWERED;
    free(reply->body);
    *reply = (struct pz_reply){0};
    return exchange.fate;
}
