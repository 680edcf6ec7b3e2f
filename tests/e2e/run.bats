# pzfs run
# shellcheck disable=SC2016  # $PZFS_MOUNT is for the inner shell
load helpers
load samples

setup() {
    pzfs_setup
    require_fuse
    export TMPDIR=$MNT
}

nothing_is_left() {
    [[ -z $(ls "$TMPDIR") ]] && ! findmnt -ln -o TARGET | grep -qF "$TMPDIR/"
}

# start_job SCRIPT: sets $job, and $command once SCRIPT has run.
start_job() {
    local ready=$BATS_TEST_TMPDIR/ready
    rm -f "$ready"
    "$PZFS" run "$SRC" -- sh -c "$1"'; echo $$ >"$0"; while sleep 0.05; do :; done' "$ready" 3>&- &
    job=$!
    eventually 10 test -s "$ready"
    command=$(<"$ready")
}

@test "run gives the command a mount, its input, its directory and its arguments" {
    make_scan
    cd "$SRC"
    ulimit -Sn 200
    run -0 pzfs run . -o views=npy -- sh -c \
        'cd "$PZFS_MOUNT/day 1/scan.h5/entry" && cmp data.raw - && echo *.npy "$OLDPWD" "$(ulimit -n)" "$@"' \
        sh -o --help -- <"$RAW"
    [[ $output == "data.npy $SRC 200 -o --help --" ]]
    nothing_is_left
}

@test "run passes on the exit status, and a death by signal" {
    run -42 pzfs run "$SRC" -- sh -c 'exit 42'
    run -127 pzfs run "$SRC" -- no-such-command
    [[ $output == *'cannot run no-such-command'* ]]
    run -126 pzfs run "$SRC" -- "$SRC"
    in_python "$PZFS" "$SRC" <<<'import subprocess, sys
assert subprocess.call([sys.argv[1], "run", sys.argv[2], "--", "sh", "-c", "kill -9 $$"]) == -9'
    nothing_is_left
}

@test "run does not start the command without a mount" {
    fails_with 2 'SOURCE -- COMMAND' run "$SRC" echo started
    fails_with 1 'No such file' run "$SRC/none" -- echo started
    fails_with 2 frobnicate run -o frobnicate "$SRC" -- echo started
    nothing_is_left
}

@test "a signal reaches the command while the mount still works" {
    for signal in TERM HUP USR1; do
        start_job "trap 'test -r \"\$PZFS_MOUNT/.pzfs/stats\" && exit 7' $signal"
        kill "-$signal" "$job"
        eventually 10 have_ended "$job"
        wait "$job" || [[ $? == 7 ]]
        nothing_is_left
    done
}

@test "a warning that a scheduler sends to every process of the job leaves the mount working" {
    make_scan
    export RAW
    local compare='cmp "$PZFS_MOUNT/day 1/scan.h5/entry/data.raw" "$RAW"'
    start_job "ls -R \"\$PZFS_MOUNT\" >/dev/null; trap '$compare; exit' USR1"
    local daemon workers
    daemon=$(pgrep -P "$job" | grep -vx "$command")
    mapfile -t workers < <(pgrep -P "$daemon")
    kill -USR1 "$daemon" "${workers[@]}" "$job"
    eventually 10 have_ended "$job"
    wait "$job"
    nothing_is_left
}

@test "Ctrl-C reaches the command once" {
    in_python "$PZFS" "$SRC" <<'END'
import os, pty, sys
counter = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print("ready", flush=True)
signal.sigwait([2]); raise SystemExit(9 if signal.sigtimedwait([2], 0.3) else 5)"""
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], "run", sys.argv[2], "--", sys.executable, "-c", counter])
os.read(terminal, 100)
os.write(terminal, b"\x03")
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5
END
    nothing_is_left
}

@test "the mount goes when pzfs run itself is killed" {
    start_job true
    kill -KILL "$job"
    eventually 10 have_ended "$command"
    eventually 10 nothing_is_left
}

@test "the mount goes when its daemon is killed" {
    start_job true
    kill -KILL "$(pgrep -P "$job" | grep -vx "$command")"
    kill "$job"
    eventually 10 have_ended "$job"
    nothing_is_left
}

@test "the mount goes although the command left a process in it" {
    run -0 pzfs run "$SRC" -- sh -c 'cd "$PZFS_MOUNT" && { sleep 30 >/dev/null 2>&1 & echo $!; }'
    nothing_is_left
    kill "$output"
}

@test "OMP_PROC_BIND does not narrow the command's processors" {
    [[ $(OMP_PROC_BIND=true pzfs run "$SRC" -- grep Cpus_allowed: /proc/self/status) == \
        "$(grep Cpus_allowed: /proc/self/status)" ]]
}
