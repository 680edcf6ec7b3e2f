#!/usr/bin/env bats
# Numbered datasets, joined.

load helpers

# run_of FRAMES...: a detector's master file; None is a file that never came, "skip" has no link.
with_series() {
    {
        cat <<'EOF'
from virtuals import *
def run_of(name, *lengths):
    with h5py.File(f"{SRC}/{name}.h5", "w") as master:
        for number, length in enumerate(lengths, 1):
            part = f"{name}_data_{number:06}.h5"
            if length != "skip":
                master[f"entry/data_{number:06}"] = h5py.ExternalLink(part, "/entry/data")
            if isinstance(length, int):
                write(part, "entry/data", data=frames(number, length), compression="gzip",
                      chunks=(1, 5, 7), maxshape=(None, 5, 7))
def frames(number, length):
    return counting((length, 5, 7), 1000 * number)
STACK = "entry/data_stack"
EOF
        cat
    } | in_python
}

@test "the files of a run form one volume, however few and short" {
    mount_pzfs "$SRC"
    with_series <<'EOF'
for name, lengths in ("long", (3, 3, 2)), ("one", (4,)), ("empty", (3, 0)):
    run_of(name, *lengths)
    check(f"{name}.h5", STACK, np.concatenate([frames(*part) for part in enumerate(lengths, 1)]))
    assert described(f"{name}.h5", STACK)["truncated"] is False
EOF
}

@test "an aborted run ends at its last frame, says so, and grows when the next file comes" {
    mount_pzfs "$SRC"
    with_series <<'EOF'
import time
run_of("m", 3, 3, None, None)
check("m.h5", STACK, np.concatenate([frames(1, 3), frames(2, 3)]))
about = described("m.h5", STACK)
assert about["truncated"] is True and "data_000003" in about["note"], about
write("late.tmp", "entry/data", data=frames(3, 1))
os.rename(f"{SRC}/late.tmp", f"{SRC}/m_data_000003.h5")
deadline = time.monotonic() + 10
while described("m.h5", STACK)["shape"][0] != 7 or len(shown("m.h5", STACK)) != 7 * 70:
    assert time.monotonic() < deadline
    time.sleep(0.1)
check("m.h5", STACK, np.concatenate([frames(1, 3), frames(2, 3), frames(3, 1)]))
EOF
}

write_holes() {
    with_series <<'EOF'
run_of("dangling", 3, None, 2)
run_of("skipped", 3, "skip", 2)
run_of("uneven", 3, 1, None, 2)
run_of("broken", 3, None)
open(f"{SRC}/broken_data_000002.h5", "w").write("half a file")
EOF
}

@test "a hole is a missing source" {
    write_holes
    mount_pzfs "$SRC"
    with_series <<'EOF'
check_refused("dangling.h5", STACK, "dangling_data_000002.h5")
check_refused("skipped.h5", STACK, "number 2")
check_refused("broken.h5", STACK, "broken_data_000002.h5")
EOF
}

@test "missing=fill fills a hole whose length the other members show" {
    write_holes
    mount_pzfs -o missing=fill "$SRC"
    with_series <<'EOF'
for name in "dangling.h5", "skipped.h5":
    check(name, STACK, np.concatenate([frames(1, 3), 0 * frames(2, 3), frames(3, 2)]))
    assert described(name, STACK)["missing_count"] == 1
check_refused("uneven.h5", STACK, "how many frames")
check_refused("broken.h5", STACK, "broken_data_000002.h5")
EOF
}

@test "only what looks like a series is joined, in the order of its numbers" {
    mount_pzfs "$SRC"
    with_series <<'EOF'
with h5py.File(f"{SRC}/a.h5", "w") as file:
    for number in range(8, 12):
        file[f"frame{number}"] = counting((5, 7), number)
    for name in "run_2019", "run_2021", "step_000", "step_100", "alone_001", "twin_1", "twin_01":
        file[name] = frames(1, 2)
    file["rows_0"], file["rows_1"] = counting((2, 3)), counting((1, 3), 7)
    file["ch1"], file["ch2"] = counting((9,)), counting((9,), 9)
    file["cube_1"], file["cube_2"] = frames(1, 2), frames(2, 3)
    file["far_1"], file["far_2"] = (h5py.ExternalLink("a.h5", name) for name in ("ch1", "ch2"))
    file["type_1"], file["type_2"] = frames(1, 2), frames(1, 2).astype("i2")
    file["size_1"], file["size_2"] = frames(1, 2), counting((2, 7, 5))
    file["value_1"], file["value_2"] = 1, 2
    file["fields_1"], file["fields_2"] = np.zeros(2, [("a", "u1")]), np.zeros(2, [("b", "u1")])
    for number in 1, 2:
        file[f"group_{number}"] = h5py.SoftLink("/")
check("a.h5", "frame_stack", np.stack([counting((5, 7), n) for n in range(8, 12)]))
check("a.h5", "rows_stack", counting((3, 3)))
check("a.h5", "ch_stack", np.concatenate([counting((9,)), counting((9,), 9)]))
stacks = sorted(name for name in os.listdir(f"{MNT}/a.h5") if name.endswith("stack.json"))
assert stacks == ["cube_stack.json", "far_stack.json", "frame_stack.json"], stacks
EOF
}
