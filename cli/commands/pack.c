/* pzfs pack: compresses a raw array into a .pzc or an HDF5 file. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "cli/arguments/pack_arguments.h"
#include "cli/commands/command.h"
#include "cli/commands/progress_bar.h"
#include "pack/atomic_file.h"
#include "pack/hdf5_writer.h"
#include "pack/input_boxes.h"
#include "pack/pzc_writer.h"

/* So that no work is wasted. Publishing checks again, without a race, that the name is free. */
static enum pz_status check_output(const struct pz_pack_arguments *arguments,
                                   const struct stat *input, struct pz_error *err)
{
    const char *path = arguments->out;
    struct stat st;
    if (lstat(path, &st) != 0)
        return errno == ENOENT ? PZ_OK : pz_fail_errno(err, errno, "cannot write %s", path);
    if (stat(path, &st) == 0) {
        if (st.st_dev == input->st_dev && st.st_ino == input->st_ino)
            return pz_fail(err, PZ_DENIED, "%s is the input itself", path);
        if (!S_ISREG(st.st_mode))
            return pz_fail(err, PZ_DENIED, "%s exists and is not a regular file", path);
    }
    return arguments->force ? PZ_OK
                            : pz_fail(err, PZ_DENIED, "%s exists; --force replaces it", path);
}

static void add_progress(void *progress, uint64_t bytes)
{
    pz_progress_bar_add(progress, bytes);
}

static enum pz_status write_output(struct pz_pack_arguments *arguments, struct pz_error *err)
{
    struct pz_pack_job *job = &arguments->job;
    struct pz_atomic_file output;
    enum pz_status status = pz_atomic_file_open(arguments->out, &output, err);
    struct pz_progress_bar progress;
    pz_progress_bar_start(&progress, arguments->out, job->input->bytes);
    job->output = (struct pz_pack_output){output.fd, arguments->out};
    job->progress = add_progress;
    job->progress_arg = &progress;
    if (status == PZ_OK)
        status = pz_sched_new(pz_machine_processors(), &job->sched, err);
    if (status == PZ_OK)
        status = arguments->hdf5 ? pz_hdf5_write(job, err) : pz_pzc_write(job, err);
    if (status == PZ_OK)
        status = pz_pack_input_finish(job->input, err);
    if (status == PZ_OK)
        status = pz_atomic_file_publish(&output, arguments->force, err);
    pz_sched_free(job->sched);
    job->progress_arg = NULL;
    pz_progress_bar_end(&progress);
    pz_atomic_file_close(&output);
    return status;
}

/* Deep chunks need parts of the array that lie far apart, so a pipe goes to disk first. */
static enum pz_status spool_and_write(struct pz_pack_arguments *arguments, struct pz_error *err)
{
    struct pz_atomic_file spool;
    enum pz_status status = pz_atomic_file_open(arguments->out, &spool, err);
    pz_atomic_file_abandon(&spool);
    if (status == PZ_OK)
        status = pz_pack_input_spool(arguments->job.input,
                                     &(struct pz_pack_output){spool.fd, arguments->out}, err);
    if (status == PZ_OK)
        status = write_output(arguments, err);
    pz_atomic_file_close(&spool);
    return status;
}

static enum pz_status pack(struct pz_pack_arguments *arguments, struct pz_pack_input *input,
                           struct pz_error *err)
{
    bool piped = strcmp(arguments->raw, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(arguments->raw, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return pz_fail_errno(err, errno, "cannot read %s", arguments->raw);
    PZ_TRY(pz_pack_input_open(fd, piped ? "standard input" : arguments->raw,
                              pz_array_bytes(&arguments->job.array), input, err));
    PZ_TRY(check_output(arguments, &input->st, err));
    arguments->job.input = input;
    struct pz_input_boxes boxes = {.in_order = true};
    if (arguments->hdf5)
        pz_input_boxes_plan(&arguments->job, &boxes);
    return input->seekable || boxes.in_order ? write_output(arguments, err)
                                             : spool_and_write(arguments, err);
}

int pz_command_pack(int argc, char **argv)
{
    struct pz_error err;
    struct pz_pack_arguments arguments;
    struct pz_pack_input input;
    if (pz_pack_arguments_parse(argc, argv, &arguments, &err) != PZ_OK ||
        pack(&arguments, &input, &err) != PZ_OK)
        return pz_command_report(&err);
    return PZ_EXIT_OK;
}
