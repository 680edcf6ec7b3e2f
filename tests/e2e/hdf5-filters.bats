#!/usr/bin/env bats
# Files that are unusual but that h5py reads, and what pzfs says of those that it cannot read.
load helpers

@test "an attribute that is too new hides no other" {
    mount_pzfs "$SRC"
    with_hdf5_files <<'EOF'
import ctypes, ctypes.util
checksum = ctypes.CDLL(ctypes.util.find_library("hdf5_serial")).H5_checksum_metadata
checksum.restype = ctypes.c_uint32
checksum.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint32

def seal(block):
    return checksum(bytes(block), len(block), 0).to_bytes(4, "little")

def spoil(path):
    """Gives the type of the attribute `novel` version 15, and repairs the checksum over it."""
    old = path.read_bytes()
    new = bytearray(old)
    name_at = old.rindex(b"novel\0")
    new[old.index(b"\x10\x08\0\0\x08", name_at)] = 0xF0
    start = max(old.rfind(mark, 0, name_at) for mark in (b"OHDR", b"OCHK", b"FHDB"))
    if old[start:start + 4] == b"FHDB":
        block = new[start:start + 1024]
        block[18:22] = bytes(4)
        new[start + 18:start + 22] = seal(block)
    elif start >= 0:
        end = next(end for end in range(name_at, len(old)) if old[end:end + 4] == seal(old[start:end]))
        new[end:end + 4] = seal(new[start:end])
    path.write_bytes(new)

cases = [("earliest", 20, 0), ("latest", 2, 0), ("latest", 6, 512), ("latest", 12, 0)]
for number, (libver, count, user_block) in enumerate(cases):
    others = {f"a{i}": f"text {i}" if i % 2 else i for i in range(count)}
    with h5py.File(SRC / f"{number}.h5", "w", libver=libver, userblock_size=user_block) as file:
        data = file.create_dataset("data", data=[1, 2], track_times=bool(user_block))
        for name, value in others.items():
            data.attrs[name] = value
            if name == "a0":
                data.attrs["novel"] = 7
    spoil(SRC / f"{number}.h5")
    found = facts(f"{number}.h5/data")["attributes"]
    assert "too old" in found.pop("..." if count == 12 else "novel")["omitted"], found
    assert found == others, found
EOF
}

@test "a file of the family or split driver is called so, not truncated" {
    with_hdf5_files <<'EOF'
for name, options in [("old%d.h5", dict(driver="family", memb_size=4096)),
                      ("new%d.h5", dict(driver="family", memb_size=4096, libver="latest")),
                      ("split", dict(driver="split"))]:
    with h5py.File(SRC / name, "w", **options) as file:
        file["data"] = np.arange(5000)
EOF
    for name in old0.h5 new0.h5; do
        run ! timeout 20 "$PZFS" cat "$SRC/$name/data.raw"
        [[ $output == *"family of HDF5 files"*h5repart* ]]
    done
    run ! timeout 20 "$PZFS" cat "$SRC/split-m.h5/data.raw"
    [[ $output == *"split driver"* ]]
}
