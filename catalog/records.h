/* Asks the format of a source about single names. Links are not followed. */
#ifndef PZ_CATALOG_RECORDS_H
#define PZ_CATALOG_RECORDS_H

#include "catalog/catalog.h"

/* A file or a folder, and its format. */
struct pz_source {
    struct pz_ref ref;
    struct pz_file *file; /* all that is opened in the source shares it, and so one descriptor */
    const struct pz_format *format;
    const struct pz_format_context *context;
    atomic_uint misses; /* for name_filter.c */
};

/* Gives a reference. PZ_UNSUPPORTED if the file is no source. */
enum pz_status pz_catalog_source(struct pz_catalog *catalog, struct pz_file *file,
                                 struct pz_source **out, struct pz_error *err);

/* Encoded records. Whatever points into them holds a reference. */
struct pz_records {
    struct pz_ref ref;
    struct pz_answer answer;
};

void pz_answer_clear(struct pz_answer *answer);
/* Puts the file and the group before the failure of a query. */
void pz_query_blame(const struct pz_query *query, struct pz_error *err);
#define pz_query_fail(query, err) (pz_query_blame(query, err), pz_error_status(err))

/* One call to the format's describe(), so the records may end early. Nothing is cached. */
enum pz_status pz_catalog_describe(struct pz_catalog *catalog, const struct pz_query *query,
                                   struct pz_records **out, struct pz_error *err);

/* Where a group or a dataset really is. It owns a reference and the path. */
struct pz_place {
    struct pz_file *file;
    char *path;
};

void pz_place_clear(struct pz_place *place);

/* A place and its record. It starts zeroed, and is for pz_object_clear() whatever happens. */
struct pz_object {
    struct pz_place place;
    struct pz_record record;
    unsigned parts; /* PZ_WANT_STORAGE and its kin, as far as the record has them */
    struct pz_records *records;
};

void pz_object_clear(struct pz_object *object);

/* Takes the next record from `reader`, which lies in `records`, as a member of `group`. */
enum pz_status pz_object_take(const struct pz_place *group, struct pz_records *records,
                              struct pz_wire_reader *reader, unsigned parts, struct pz_object *out,
                              struct pz_error *err);

/*
 * The member `name` of a group, or with "" the group itself. It may be absent. The record is
 * cached, and has the `wanted` parts.
 */
enum pz_status pz_catalog_member(struct pz_catalog *catalog, const struct pz_place *group,
                                 const char *name, unsigned wanted, struct pz_object *out,
                                 struct pz_error *err);

/* The same object with the `wanted` parts. Asks for them only if need be, and caches nothing. */
enum pz_status pz_object_complete(struct pz_catalog *catalog, const struct pz_object *object,
                                  unsigned wanted, struct pz_object *out, struct pz_error *err);

#endif
