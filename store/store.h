/*
 * Turns paths into files, lists folders, and follows the references inside a file. Nothing here
 * opens a FIFO or a device, or enters the mount point. Any thread may call any function.
 */
#ifndef PZ_STORE_STORE_H
#define PZ_STORE_STORE_H

#include "store/dependencies.h"
#include "store/file.h"

struct pz_store;

/* PZ_UNSUPPORTED if no format can read `file`. */
typedef enum pz_status pz_source_test(const struct pz_store *store, struct pz_file *file,
                                      struct pz_error *err);

/* Fails for the likes of s3://bucket/scan.h5, and says how to reach them. */
enum pz_status pz_store_refuse_url(const char *path, struct pz_error *err);

/* `allowed` ends with NULL. It and `mountpoint` may be NULL. */
enum pz_status pz_store_new(const char *source, const char *const *allowed, const char *mountpoint,
                            pz_source_test *is_source, struct pz_store **out, struct pz_error *err);
void pz_store_free(struct pz_store *store);

/* The absolute folder that the tree mirrors, and the one name it shows there, or NULL for all. */
const char *pz_store_root(const struct pz_store *store);
const char *pz_store_only_name(const struct pz_store *store);
/* The part of `path` below the root, or NULL if the tree cannot show `path`. */
const char *pz_store_below_root(const struct pz_store *store, const char *path);

/* stat() for an absolute path. `real_path` may be NULL; otherwise it is for free(). */
enum pz_status pz_store_stat(const struct pz_store *store, const char *path, struct stat *st,
                             char **real_path, struct pz_error *err);

/* Visits a folder's names, until that fails. Without `is_regular`, a name may be anything. */
typedef enum pz_status pz_entry_visitor(void *arg, const char *name, bool is_regular,
                                        struct pz_error *err);
enum pz_status pz_store_list(const struct pz_store *store, const char *path,
                             pz_entry_visitor *visit, void *arg, struct pz_error *err);

/* The regular file or folder at an absolute path that the tree shows. */
enum pz_status pz_store_file(const struct pz_store *store, const char *path, struct pz_file **out,
                             struct pz_error *err);

enum pz_reference { PZ_REFERENCE_LINK, PZ_REFERENCE_VIRTUAL, PZ_REFERENCE_STORAGE };

/*
 * The regular file that `from` calls `name`. Every path that is tried joins `dependencies`.
 * PZ_NOT_FOUND, with those paths in the message, if it is absent. PZ_DENIED if it is out of bounds.
 */
enum pz_status pz_store_reference(const struct pz_store *store, const struct pz_file *from,
                                  enum pz_reference kind, const char *name,
                                  struct pz_dependencies *dependencies, struct pz_file **out,
                                  struct pz_error *err);

/* Whether every path of `dependencies` still holds what it did. */
bool pz_store_confirms(const struct pz_store *store, const struct pz_dependencies *dependencies);

#endif
