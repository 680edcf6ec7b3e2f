#include "pack/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"

static enum pz_status wrong_size(const struct pz_pack_input *input, uint64_t found,
                                 struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED,
                   "%s has %" PRIu64 " bytes, but that shape and type take %" PRIu64, input->name,
                   found, input->bytes);
}

enum pz_status pz_pack_input_open(int fd, const char *name, uint64_t bytes,
                                  struct pz_pack_input *out, struct pz_error *err)
{
    *out = (struct pz_pack_input){.fd = fd, .name = name, .bytes = bytes};
    if (fstat(fd, &out->st) != 0)
        return pz_fail_errno(err, errno, "cannot read %s", name);
    if (S_ISDIR(out->st.st_mode))
        return pz_fail_errno(err, EISDIR, "cannot read %s", name);
    out->seekable = S_ISREG(out->st.st_mode);
    if (!out->seekable) {
        fcntl(fd, F_SETPIPE_SZ, (int)PZ_MIB); /* fewer context switches, if it is a pipe */
        return PZ_OK;
    }
    /* A script may have read a header from standard input already. */
    off_t start = lseek(fd, 0, SEEK_CUR);
    out->start = pz_min(start < 0 ? 0 : (uint64_t)start, (uint64_t)out->st.st_size);
    uint64_t found = (uint64_t)out->st.st_size - out->start;
    return found == bytes ? PZ_OK : wrong_size(out, found, err);
}

enum pz_status pz_pack_read(struct pz_pack_input *input, void *out, size_t length, uint64_t offset,
                            struct pz_error *err)
{
    for (size_t done = 0; done < length;) {
        uint8_t *at = (uint8_t *)out + done;
        ssize_t got = input->seekable ? pread(input->fd, at, length - done,
                                              (off_t)(input->start + offset + done))
                                      : read(input->fd, at, length - done);
        if (got == 0)
            return wrong_size(input, offset + done, err);
        if (got < 0 && errno != EINTR)
            return pz_fail_errno(err, errno, "cannot read %s", input->name);
        done += got < 0 ? 0 : (size_t)got;
    }
    return PZ_OK;
}

enum pz_status pz_pack_input_finish(struct pz_pack_input *input, struct pz_error *err)
{
    struct stat now;
    char extra;
    ssize_t result =
        input->seekable ? fstat(input->fd, &now) : TEMP_FAILURE_RETRY(read(input->fd, &extra, 1));
    if (result < 0)
        return pz_fail_errno(err, errno, "cannot read %s", input->name);
    if (result > 0)
        return pz_fail(err, PZ_DAMAGED,
                       "%s has more than the %" PRIu64 " bytes that that shape and type take",
                       input->name, input->bytes);
    if (input->seekable && (now.st_size != input->st.st_size ||
                            memcmp(&now.st_mtim, &input->st.st_mtim, sizeof now.st_mtim) != 0))
        return pz_fail(err, PZ_STALE, "%s changed while it was being read", input->name);
    return PZ_OK;
}

enum pz_status pz_pack_input_spool(struct pz_pack_input *input, const struct pz_pack_output *spool,
                                   struct pz_error *err)
{
    uint8_t *buffer = malloc(PZ_MIB);
    enum pz_status status = buffer ? PZ_OK : pz_fail_memory(err);
    for (uint64_t done = 0; status == PZ_OK && done < input->bytes; done += PZ_MIB) {
        size_t length = pz_min(input->bytes - done, PZ_MIB);
        status = pz_pack_read(input, buffer, length, done, err);
        if (status == PZ_OK)
            status = pz_pack_write(spool, buffer, length, done, err);
    }
    free(buffer);
    PZ_TRY(status);
    PZ_TRY(pz_pack_input_finish(input, err));
    return pz_pack_input_open(spool->fd, input->name, input->bytes, input, err);
}

enum pz_status pz_pack_write(const struct pz_pack_output *output, const void *bytes, size_t length,
                             uint64_t offset, struct pz_error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t put = pwrite(output->fd, (const uint8_t *)bytes + done, length - done,
                             (off_t)(offset + done));
        if (put < 0 && errno != EINTR)
            return pz_fail_errno(err, errno, "cannot write %s", output->name);
        done += put < 0 ? 0 : (size_t)put;
    }
    return PZ_OK;
}
