#include "formats/hdf5/worker/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizer.h"
#include "formats/hdf5/protocol/protocol.h"

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/*
 * The kernel sends the signal when the pipe loses its writer, even to a worker that is stopped or
 * stuck. PR_SET_PDEATHSIG would fire as soon as the thread that started the worker ended.
 */
static bool die_with_daemon(void)
{
    char byte;
    return fcntl(PZ_WORKER_LIFELINE, F_SETOWN, getpid()) == 0 &&
           fcntl(PZ_WORKER_LIFELINE, F_SETSIG, SIGKILL) == 0 &&
           fcntl(PZ_WORKER_LIFELINE, F_SETFL, O_ASYNC | O_NONBLOCK) == 0 &&
           read(PZ_WORKER_LIFELINE, &byte, 1) < 0;
}

/* What a plugin prints must not land in the output of `pzfs cat`. */
static bool silence(void)
{
    int null = open("/dev/null", O_RDWR);
    bool done = null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
                (PZ_SANITIZED || dup2(null, STDERR_FILENO) >= 0);
    if (null > STDERR_FILENO)
        close(null);
    return done;
}

static void lower_limit(int resource, uint64_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = pz_min(most, limit.rlim_max);
        setrlimit(resource, &limit);
    }
}

static uint64_t memory_for(uint64_t chunk_bytes)
{
    return PZ_WORKER_MEMORY + PZ_WORKER_MEMORY_CHUNKS * chunk_bytes;
}

void pz_sandbox_limit_memory(uint64_t chunk_bytes)
{
    static uint64_t current = UINT64_MAX;
    struct rlimit limit;
    chunk_bytes -= chunk_bytes % PZ_MIB;
    if (chunk_bytes == current || PZ_SANITIZED || getrlimit(RLIMIT_DATA, &limit) != 0)
        return;
    limit.rlim_cur = pz_min(memory_for(chunk_bytes), limit.rlim_max);
    setrlimit(RLIMIT_DATA, &limit);
    current = chunk_bytes;
}

#ifdef ARCHITECTURE

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define PERMIT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define DENY(number) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number))
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), PERMIT
/* Allows the call if the test on one of its arguments comes out as `outcome`. */
#define ALLOW_IF(call, argument, test, value, outcome)                                             \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args[argument]),                   \
        BPF_JUMP(BPF_JMP | (test) | BPF_K, value, !(outcome), outcome), PERMIT, DENY(EPERM)

/* All else fails as if the kernel lacked it, which libraries are used to. */
static void filter_system_calls(void)
{
    /* clang-format off */
    struct sock_filter rules[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0), DENY(ENOSYS),
        LOAD(nr),
        ALLOW(pread64), ALLOW(recvmsg), ALLOW(recvfrom), ALLOW(writev), ALLOW(write), ALLOW(read),
        ALLOW(close), ALLOW(lseek), ALLOW(ppoll), ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx),
        ALLOW(getdents64), ALLOW(readlinkat), ALLOW(faccessat), ALLOW(getcwd),
        ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
        ALLOW(futex), ALLOW(set_robust_list), ALLOW(rseq), ALLOW(sched_yield),
        ALLOW(sched_getaffinity), ALLOW(nanosleep), ALLOW(clock_nanosleep), ALLOW(clock_gettime),
        ALLOW(gettimeofday), ALLOW(getrusage), ALLOW(times), ALLOW(sysinfo), ALLOW(uname),
        ALLOW(getrandom), ALLOW(getpid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid),
        ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(sigaltstack),
        ALLOW(sched_setaffinity), ALLOW(restart_syscall), ALLOW(exit), ALLOW(exit_group),
#ifdef __x86_64__
        ALLOW(poll), ALLOW(stat), ALLOW(lstat), ALLOW(readlink), ALLOW(access),
#endif
        ALLOW_IF(openat, 2, BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, false),
        ALLOW_IF(fcntl, 1, BPF_JGT, F_GETFL, false), /* no locks, and the lifeline stays */
        ALLOW_IF(clone, 0, BPF_JSET, CLONE_THREAD, true),
        ALLOW_IF(tgkill, 0, BPF_JEQ, (uint32_t)getpid(), true),
        ALLOW_IF(prlimit64, 0, BPF_JEQ, 0, true),
        DENY(ENOSYS),
    };
    /* clang-format on */
    struct sock_fprog program = {PZ_COUNT(rules), rules};
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program); /* where the kernel has it */
}

#else

static void filter_system_calls(void)
{
}

#endif

bool pz_sandbox_enter(uint64_t largest_chunk)
{
    if (!die_with_daemon() || !silence() || chdir("/") != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return false;
    prctl(PR_SET_NAME, "pzfs-worker");
    lower_limit(RLIMIT_CORE, 1); /* unlike 0, this also stops a core from being piped */
    if (!PZ_SANITIZED)
        lower_limit(RLIMIT_DATA, memory_for(largest_chunk));
    filter_system_calls();
    return true;
}
