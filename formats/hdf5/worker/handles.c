#include "formats/hdf5/worker/handles.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "formats/hdf5/worker/driver.h"
#include "formats/hdf5/worker/shared.h"

enum {
    OPEN_FILES = 4,
    OPEN_DATASETS = 8,
    /* As stored; in memory it is up to ten times that. It grows only for one larger entry. */
    METADATA_CACHE_BYTES = 192 * PZ_KIB,
    METADATA_CACHE_MAX = 64 * PZ_MIB,
};

struct file {
    hid_t id; /* 0 when unused */
    int fd;
    uint64_t swmr_mark_at;
    struct pz_version version; /* as the daemon names it */
    struct pz_version seen;    /* as it was when opened, which differs only if it is growing */
    uint64_t used, used_ms;
    char *group_path; /* of the group that was last asked about, or NULL */
    hid_t group;
};

struct dataset {
    hid_t file; /* 0 when unused */
    char *path;
    uint64_t used;
    struct pz_h5_dataset open;
};

static struct file files[OPEN_FILES];
static struct dataset datasets[OPEN_DATASETS];
static uint64_t uses;
static hid_t access_list;

bool pz_handles_init(void)
{
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    access_list = pz_driver_access_list();
    if (access_list < 0 || H5Pget_mdc_config(access_list, &cache) < 0)
        return false;
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = METADATA_CACHE_BYTES;
    cache.max_size = METADATA_CACHE_MAX;
    cache.incr_mode = H5C_incr__off;
    cache.decr_mode = H5C_decr__off;
    /* The daemon caches chunks, so libhdf5 need not. */
    return H5Pset_mdc_config(access_list, &cache) >= 0 &&
           H5Pset_cache(access_list, 0, 0, 0, 0) >= 0;
}

static void close_dataset(struct dataset *dataset)
{
    if (dataset->file)
        pz_h5_dataset_close(&dataset->open);
    free(dataset->path);
    dataset->path = NULL;
    dataset->file = 0;
    dataset->used = 0;
}

static void close_group(struct file *file)
{
    if (file->group_path)
        pz_h5_close(file->group);
    free(file->group_path);
    file->group_path = NULL;
}

static void close_file(struct file *file)
{
    if (!file->id)
        return;
    for (size_t i = 0; i < OPEN_DATASETS; i++) {
        if (datasets[i].file == file->id)
            close_dataset(&datasets[i]);
    }
    close_group(file);
    H5Fclose(file->id);
    close(file->fd);
    *file = (struct file){0};
}

void pz_handles_close_all(void)
{
    for (size_t i = 0; i < OPEN_FILES; i++)
        close_file(&files[i]);
}

static enum pz_status look_at(int fd, struct pz_version *version, struct pz_error *err)
{
    struct stat st;
    pz_heartbeat_reading(true);
    int result = fstat(fd, &st);
    pz_heartbeat_reading(false);
    if (result != 0)
        return pz_fail_errno(err, errno, "cannot read it");
    *version = pz_version_of(&st);
    return PZ_OK;
}

/*
 * Another worker may have shown the daemon more of a growing file than this one has seen, and
 * here those chunks would pass for unwritten.
 */
static bool is_behind(const struct file *file)
{
    struct pz_version now;
    struct pz_error ignored;
    return file->swmr_mark_at &&
           (look_at(file->fd, &now, &ignored) != PZ_OK || !pz_version_equal(&now, &file->seen));
}

/* The file if it is open, or else an unused place for it. */
static struct file *find_file(const struct pz_version *version)
{
    uint64_t now = pz_now_ms();
    struct file *oldest = files;
    for (struct file *file = files; file < files + OPEN_FILES; file++) {
        if (now - file->used_ms > PZ_HANDLE_IDLE_MS && !pz_version_equal(&file->version, version))
            close_file(file);
    }
    for (struct file *file = files; file < files + OPEN_FILES; file++) {
        if (file->id && pz_version_equal(&file->version, version)) {
            if (is_behind(file))
                close_file(file);
            return file;
        }
        if (file->used < oldest->used)
            oldest = file;
    }
    close_file(oldest);
    return oldest;
}

enum pz_status pz_handles_file(const struct pz_version *version, int fd, hid_t *out,
                               struct pz_reply_header *header, struct pz_error *err)
{
    struct file *file = find_file(version);
    enum pz_status status = PZ_OK;
    if (!file->id) {
        struct file fresh = {.fd = fd, .version = *version};
        header->opened = true;
        status = look_at(fd, &fresh.seen, err);
        if (status == PZ_OK)
            status = pz_driver_open(fd, fresh.seen.size, access_list, &fresh.id,
                                    &fresh.swmr_mark_at, err);
        if (status == PZ_OK)
            *file = fresh;
    }
    if (status != PZ_OK || file->fd != fd)
        close(fd);
    PZ_TRY(status);
    file->used = ++uses;
    file->used_ms = pz_now_ms();
    header->swmr_mark_at = file->swmr_mark_at;
    *out = file->id;
    return PZ_OK;
}

enum pz_status pz_handles_group(hid_t id, const char *path, hid_t *out, struct pz_error *err)
{
    struct file *file = files;
    while (file->id != id && file < files + OPEN_FILES - 1)
        file++;
    if (!file->group_path || strcmp(file->group_path, path) != 0) {
        close_group(file);
        if ((file->group = H5Gopen2(id, path, H5P_DEFAULT)) < 0)
            return pz_h5_fail(err, "cannot open the group");
        if (!(file->group_path = strdup(path))) {
            pz_h5_close(file->group);
            return pz_fail_memory(err);
        }
    }
    *out = file->group;
    return PZ_OK;
}

static enum pz_status open_dataset(struct dataset *dataset, hid_t file, const char *path,
                                   struct pz_error *err)
{
    close_dataset(dataset);
    hid_t id = H5Dopen2(file, path, H5P_DEFAULT);
    if (id < 0)
        return pz_h5_fail(err, "cannot open the dataset");
    dataset->file = file;
    enum pz_status status = pz_h5_dataset_load(id, false, &dataset->open, err);
    if (status == PZ_OK && !(dataset->path = strdup(path)))
        status = pz_fail_memory(err);
    if (status != PZ_OK)
        close_dataset(dataset);
    return status;
}

enum pz_status pz_handles_dataset(hid_t file, const char *path, const struct pz_h5_dataset **out,
                                  struct pz_error *err)
{
    struct dataset *found = NULL, *oldest = datasets;
    for (struct dataset *dataset = datasets; dataset < datasets + OPEN_DATASETS; dataset++) {
        if (dataset->file == file && strcmp(dataset->path, path) == 0)
            found = dataset;
        if (dataset->used < oldest->used)
            oldest = dataset;
    }
    if (!found) {
        PZ_TRY(open_dataset(oldest, file, path, err));
        found = oldest;
    }
    found->used = ++uses;
    *out = &found->open;
    return PZ_OK;
}
