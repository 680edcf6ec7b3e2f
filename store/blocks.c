/*
 * On remote storage each read and each check of the version is a round trip. So reads that lie
 * close together are served from blocks, each of which is fetched and checked once. Where a seek
 * starts a new download, one thread at a time fetches a file's blocks, in the file's order.
 */
#include "store/blocks.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/wait.h"
#include "sched/sched.h"
#include "store/file_state.h"

enum {
    BLOCK_BYTES = 1 << 20, /* the largest request of FUSE and NFS, and 10 ms at 1 Gbit/s */
    BLOCKS = 32,           /* twice what 32 loads in flight can need, at half a block each */
    SMALL_BYTES = 1 << 16, /* a lone read of no more than this is a header, or a random access */
    GAP_BLOCKS = 8,        /* downloading this many takes about as long as a seek on S3 */
    FAIR_BLOCKS = 64,      /* after this many in a row, the longest waiter gets its seek */
};

struct block {
    struct pz_version version;
    uint64_t index, used_at;
    enum { EMPTY, FETCHING, READY } state;
    unsigned reads, pins; /* the reads that have asked for it, and those that use it just now */
    uint8_t *bytes;
};

struct reader {
    struct pz_list link;
    uint64_t index; /* the block that it needs next */
    bool paused;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct block blocks[BLOCKS];
static uint64_t uses, held_bytes, most_charged;
static _Atomic uint64_t *charged_to;

static void set_held(uint64_t bytes)
{
    if (charged_to)
        *charged_to += pz_min(bytes, most_charged) - pz_min(held_bytes, most_charged);
    held_bytes = bytes;
}

void pz_blocks_charge_to(_Atomic uint64_t *account, uint64_t most_bytes)
{
    pthread_mutex_lock(&lock);
    uint64_t held = held_bytes;
    set_held(0);
    charged_to = account;
    most_charged = most_bytes;
    set_held(held);
    pthread_mutex_unlock(&lock);
}

void pz_blocks_forget(const struct pz_file_state *self)
{
    pthread_mutex_lock(&lock);
    for (struct block *block = blocks; block < blocks + BLOCKS; block++) {
        if (block->pins || !pz_version_equal(&block->version, &self->file.version))
            continue;
        if (block->bytes) {
            munmap(block->bytes, BLOCK_BYTES);
            set_held(held_bytes - BLOCK_BYTES);
        }
        *block = (struct block){0};
    }
    pthread_mutex_unlock(&lock);
}

static struct block *find(const struct pz_file_state *self, uint64_t index)
{
    for (struct block *block = blocks; block < blocks + BLOCKS; block++)
        if (block->index == index && pz_version_equal(&block->version, &self->file.version))
            return block;
    return NULL;
}

/* NULL if every block is pinned. Nobody waits for one, since its server may be dead. */
static struct block *find_or_add(const struct pz_file_state *self, uint64_t index)
{
    struct block *found = find(self, index);

    if (!found) {
        for (struct block *block = blocks; block < blocks + BLOCKS; block++)
            if (!block->pins && (!found || block->used_at < found->used_at))
                found = block;
        if (!found)
            return NULL;
        *found = (struct block){self->file.version, index, .bytes = found->bytes};
    }
    found->used_at = ++uses;
    return found;
}

static bool is_streamed(const struct pz_file_state *self)
{
    return self->filesystem == PZ_FILESYSTEM_STREAMED;
}

static bool is_just_ahead(const struct pz_stream *stream, uint64_t index)
{
    return stream->run > 0 && index - stream->next <= GAP_BLOCKS;
}

/* A read on its own is better made as it is, and so is a large one where order does not matter. */
static bool is_worth_blocks(const struct pz_file_state *self, struct pz_range range)
{
    uint64_t length = pz_range_length(range), index = range.start / BLOCK_BYTES;

    if (is_streamed(self) && (length > SMALL_BYTES || is_just_ahead(&self->stream, index)))
        return true;
    if (length > BLOCK_BYTES / 2)
        return false;
    const struct block *before = find(self, index - 1);
    bool continues = before && before->reads > 1;
    struct block *block = find_or_add(self, index);
    return block && (block->reads++ > 0 || block->state != EMPTY || continues);
}

/* The reader nearest ahead of the stream goes next. Those behind it wait until none is ahead. */
static bool has_turn(const struct pz_stream *stream, const struct reader *reader)
{
    if (stream->busy || stream->run >= FAIR_BLOCKS)
        return !stream->busy && stream->queue.next == &reader->link;
    for (struct pz_list *link = stream->queue.next; link != &stream->queue; link = link->next)
        if (PZ_CONTAINER(link, struct reader, link)->index - stream->next <
            reader->index - stream->next)
            return false;
    return true;
}

/* Loads arrive a little out of order, so the blocks in a short gap will be wanted in a moment. */
static uint64_t advance(struct pz_file_state *self, uint64_t wanted)
{
    struct pz_stream *stream = &self->stream;
    uint64_t index = is_just_ahead(stream, wanted) ? stream->next : wanted;

    for (struct block *block; (block = find(self, index)) && block->state != EMPTY;)
        index++;
    stream->run = index == stream->next && stream->run < FAIR_BLOCKS ? stream->run + 1 : 1;
    stream->next = index + 1;
    return index;
}

static bool download(struct pz_file_state *self, struct block *block)
{
    uint64_t offset = block->index * BLOCK_BYTES;
    size_t length = pz_min(BLOCK_BYTES, self->file.version.size - offset);
    struct pz_error ignored;

    /* Neither a worker's reads nor the kernel's read-ahead can move a descriptor like this one. */
    if (is_streamed(self) && self->stream.fd < 0)
        self->stream.fd = pz_descriptor_reopen(self->fd, O_DIRECT);
    int fd = self->stream.fd >= 0 ? self->stream.fd : self->fd;
    /* The kernel would cut a longer read into requests that race each other. */
    size_t step = is_streamed(self) ? PZ_STREAM_REQUEST_BYTES : BLOCK_BYTES;
    for (size_t done = 0; done < length; done += step) {
        size_t part = pz_min(step, length - done);
        if (pz_descriptor_read(fd, block->bytes + done, part, offset + done) != (ssize_t)part)
            return false;
    }
    pz_count(PZ_BYTES_FETCHED, length);
    return pz_changes_check(self, &ignored) == PZ_OK;
}

static bool allocate(struct block *block)
{
    void *bytes =
        mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (bytes == MAP_FAILED)
        return false;
    block->bytes = bytes;
    set_held(held_bytes + BLOCK_BYTES);
    return true;
}

/* Lets go of the lock meanwhile. */
static bool fetch(struct pz_file_state *self, uint64_t wanted)
{
    struct block *block = find_or_add(self, is_streamed(self) ? advance(self, wanted) : wanted);

    if (!block || (!block->bytes && !allocate(block)))
        return false;
    block->state = FETCHING;
    block->pins++;
    self->stream.busy = is_streamed(self);
    pthread_mutex_unlock(&lock);
    bool fetched = download(self, block);
    pthread_mutex_lock(&lock);
    self->stream.busy = false;
    block->pins--;
    block->state = fetched ? READY : EMPTY;
    pthread_cond_broadcast(&changed);
    return fetched;
}

/* The block that `reader` needs next, or NULL. */
static struct block *await(struct pz_file_state *self, struct reader *reader)
{
    for (bool hopeful = true; hopeful;) {
        struct block *block = find(self, reader->index);
        if (block && block->state == READY)
            return block;
        if (!reader->paused) {
            pthread_mutex_unlock(&lock);
            pz_sched_pause();
            reader->paused = true;
            pthread_mutex_lock(&lock);
        } else if ((block && block->state == FETCHING) ||
                   (is_streamed(self) && !has_turn(&self->stream, reader))) {
            hopeful = pz_wait(&changed, &lock);
        } else {
            hopeful = fetch(self, reader->index);
        }
    }
    return NULL;
}

bool pz_blocks_read(struct pz_file_state *self, const struct pz_read *read)
{
    struct pz_range left = read->range;
    struct reader reader = {.index = left.start / BLOCK_BYTES};
    struct block *block;

    pthread_mutex_lock(&lock);
    bool worth = is_worth_blocks(self, left);
    pz_list_push_back(&self->stream.queue, &reader.link);
    while (worth && left.start < left.end && (block = await(self, &reader))) {
        size_t inside = left.start % BLOCK_BYTES;
        size_t length = pz_min(pz_range_length(left), BLOCK_BYTES - inside);
        block->used_at = ++uses;
        block->pins++;
        reader.index++;
        pthread_mutex_unlock(&lock);
        memcpy((uint8_t *)read->out + (left.start - read->range.start), block->bytes + inside,
               length);
        pthread_mutex_lock(&lock);
        block->pins--;
        left.start += length;
    }
    pz_list_remove(&reader.link);
    /* It may have been this reader's turn. */
    if (is_streamed(self) && !self->stream.busy)
        pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    if (reader.paused)
        pz_sched_resume();
    return left.start == left.end;
}
