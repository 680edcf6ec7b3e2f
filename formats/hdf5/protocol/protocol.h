/*
 * What the daemon and a worker say to each other. Each request gets one reply. A message is its
 * length in 8 bytes, then values as formats/wire.h encodes them; docs/formats/hdf5-library.md lists
 * those.
 */
#ifndef PZ_FORMATS_HDF5_PROTOCOL_PROTOCOL_H
#define PZ_FORMATS_HDF5_PROTOCOL_PROTOCOL_H

#include "base/version.h"
#include "formats/record.h"
#include "store/sample.h"

#define PZ_HDF5_PATH_MAX PZ_MIB /* of an object within its file */
#define PZ_HDF5_CHUNK_MAX (16 * PZ_GIB)
enum {
    PZ_HDF5_MEMBERS_MAX = 4000000, /* in one group */
    PZ_HDF5_USER_BLOCK_MIN = 512,
    PZ_HDF5_FILTER_VALUES_MAX = 256,
    PZ_HDF5_EXTERNAL_FILES_MAX = 65535,
    PZ_HDF5_PAGE_CHUNKS_MAX = 256,
};

/* The descriptors that a worker starts with. */
enum {
    PZ_WORKER_SOCKET = 3,
    PZ_WORKER_SHARED,   /* memory: a pz_heartbeat, and from PZ_SHARED_DATA on, elements */
    PZ_WORKER_LIFELINE, /* a pipe that the daemon holds open and never writes to */
    PZ_WORKER_DESCRIPTORS,
};

enum { PZ_SHARED_DATA = 65536 }; /* a multiple of every page size */

/* How the daemon tells a slow worker from a stuck one. */
struct pz_heartbeat {
    volatile uint64_t steps;
    volatile uint64_t reading; /* not 0 while it waits for storage */
};

enum pz_operation {
    PZ_ASK_LIST,
    PZ_ASK_DESCRIBE,
    PZ_ASK_LOCATE,
    PZ_ASK_READ,    /* a box of elements, into the shared memory */
    PZ_ASK_CONVERT, /* stored elements that the daemon has put there */
};

/* It comes with a descriptor of the file. */
struct pz_request {
    enum pz_operation operation;
    struct pz_version version;
    const char *path;              /* of a group for LIST and DESCRIBE, and otherwise a dataset */
    unsigned wanted;               /* DESCRIBE: the parts of the records */
    struct pz_wire_reader members; /* DESCRIBE: each one's name, and its address or 0 */
    uint64_t shared_bytes;         /* the room for elements */
    /* LOCATE: chunks [first, first + count) of a grid. CONVERT: `count` elements. */
    uint64_t first, count;
    /* LOCATE: the grid. READ: the buffer, at whose origin the box belongs. */
    uint64_t extent[PZ_RANK_MAX];
    uint64_t box_start[PZ_RANK_MAX], box_count[PZ_RANK_MAX];
};

/* The daemon is trusted, so a request is checked only for its encoding. */
void pz_request_put(struct pz_wire_writer *writer, const struct pz_request *request);
void pz_request_take(struct pz_wire_reader *reader, struct pz_request *out);

#define PZ_HDF5_SIGNATURE "\211HDF\r\n\032\n"

/* The superblock is at 0, or follows a user block whose size is a power of two. */
static inline uint64_t pz_hdf5_next_superblock(uint64_t at)
{
    return pz_max(2 * at, PZ_HDF5_USER_BLOCK_MIN);
}

/* The superblock's flags while a writer has the file open in SWMR mode. */
enum { PZ_HDF5_SWMR_MARK = 0x05 };

enum { PZ_HDF5_SAMPLES = 4 }; /* about as many pieces of metadata as opening a dataset reads */

/* The body follows. After a failure it is the message. */
struct pz_reply_header {
    enum pz_status status;
    bool opened;           /* libhdf5 opened the file for this request */
    uint64_t swmr_mark_at; /* where the file has that mark; otherwise 0 */
    struct pz_file_sample
        samples[PZ_HDF5_SAMPLES]; /* of the last metadata that it read, or empty */
};

/*
 * Polls a socket for up to `ns` without sleeping, while anything else that can run goes first.
 * Waking a sleeper on another processor takes longer than describing a dataset does.
 */
void pz_socket_linger(int socket, uint64_t ns);

void pz_reply_header_put(struct pz_wire_writer *writer, const struct pz_reply_header *header);
struct pz_reply_header pz_reply_header_take(struct pz_wire_reader *reader);

enum pz_storage_kind {
    PZ_STORED_NOWHERE, /* every element is the fill value */
    PZ_STORED_CONTIGUOUS,
    PZ_STORED_EXTERNAL,
    PZ_STORED_CHUNKED,
    PZ_STORED_COMPACT,
    PZ_STORED_VIRTUAL,
    PZ_STORED_KINDS,
};

enum pz_chunk_state { PZ_CHUNK_PRESENT, PZ_CHUNK_ABSENT, PZ_CHUNK_LOST };

struct pz_chunk_place {
    uint64_t address; /* from the start of the file */
    uint64_t bytes;
    uint32_t skipped; /* the filter mask */
    uint32_t state;
};

/* The reply to LOCATE, as the daemon caches it. */
struct pz_chunk_page {
    char problem[256]; /* why the first lost chunk is lost */
    struct pz_chunk_place places[];
};

static inline size_t pz_chunk_page_bytes(size_t chunks)
{
    return sizeof(struct pz_chunk_page) + chunks * sizeof(struct pz_chunk_place);
}

#endif
