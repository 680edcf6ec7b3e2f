#include "catalog/records.h"

#include "base/counters.h"
#include "catalog/metadata_cache.h"
#include "formats/formats.h"
#include "store/paths.h"

enum { FILE_BYTES = 256 }; /* what the store keeps for a file, apart from its three names */

struct request {
    struct pz_catalog *catalog;
    struct pz_query query;
};

static void destroy_source(struct pz_ref *ref)
{
    struct pz_source *source = PZ_CONTAINER(ref, struct pz_source, ref);

    PZ_DROP(source->file);
    free(source);
}

static enum pz_status make_source(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                  struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_file *file = request->query.file;
    size_t index;

    (void)outdated;
    if (pz_probe(request->catalog->store, file, &index, err) != PZ_OK)
        return pz_fail_in(err, "%s", file->label);

    struct pz_source *source = malloc(sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    *source = (struct pz_source){.file = PZ_HOLD(file),
                                 .format = pz_formats[index],
                                 .context = &request->catalog->contexts[index]};
    pz_ref_init(&source->ref, destroy_source);
    *out = (struct pz_metadata){.object = &source->ref,
                                .bytes = sizeof *source + FILE_BYTES + 3 * strlen(file->path)};
    return PZ_OK;
}

enum pz_status pz_catalog_source(struct pz_catalog *catalog, struct pz_file *file,
                                 struct pz_source **out, struct pz_error *err)
{
    struct request request = {catalog, {.file = file}};
    /* A folder that has only just changed may yet gain its metadata, and is probed again later. */
    struct pz_metadata_key key = {make_source, file, "",
                                  file->is_folder && pz_version_is_recent(&file->version)};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(catalog->metadata, &key, &request, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_source, ref);
    return PZ_OK;
}

void pz_answer_clear(struct pz_answer *answer)
{
    free(answer->body.bytes);
    pz_dependencies_clear(&answer->dependencies);
}

void pz_query_blame(const struct pz_query *query, struct pz_error *err)
{
    pz_error_prefix(err, "%s%s%s", query->file->label, query->group[1] ? ":" : "",
                    query->group[1] ? query->group : "");
}

static void destroy_records(struct pz_ref *ref)
{
    struct pz_records *records = PZ_CONTAINER(ref, struct pz_records, ref);

    pz_answer_clear(&records->answer);
    free(records);
}

enum pz_status pz_catalog_describe(struct pz_catalog *catalog, const struct pz_query *query,
                                   struct pz_records **out, struct pz_error *err)
{
    struct pz_query shared = *query;
    struct pz_source *source;

    PZ_TRY(pz_catalog_source(catalog, query->file, &source, err));
    struct pz_records *records = calloc(1, sizeof *records);
    enum pz_status status = records ? PZ_OK : pz_fail_memory(err);
    if (records) {
        pz_ref_init(&records->ref, destroy_records);
        pz_count(PZ_RECORD_REQUESTS, 1);
        shared.file = source->file;
        status = source->format->describe(source->context, &shared, &records->answer, err);
    }
    PZ_DROP(source);
    if (status == PZ_OK && pz_wire_check(&records->answer.body, err) == PZ_OK) {
        pz_dependencies_seal(&records->answer.dependencies);
        *out = records;
        return PZ_OK;
    }
    PZ_DROP(records);
    return pz_query_fail(query, err);
}

void pz_place_clear(struct pz_place *place)
{
    PZ_DROP(place->file);
    free(place->path);
    *place = (struct pz_place){0};
}

void pz_object_clear(struct pz_object *object)
{
    pz_place_clear(&object->place);
    PZ_DROP(object->records);
    object->records = NULL;
}

enum pz_status pz_object_take(const struct pz_place *group, struct pz_records *records,
                              struct pz_wire_reader *reader, unsigned parts, struct pz_object *out,
                              struct pz_error *err)
{
    const struct pz_record *record = &out->record;

    pz_record_take(reader, &out->record);
    out->parts = parts;
    out->records = PZ_HOLD(records);
    out->place.file = PZ_HOLD(group->file);
    out->place.path = *record->name ? pz_path_join(group->path, record->name) : strdup(group->path);
    if (!out->place.path)
        return pz_fail_memory(err);
    if (reader->bad)
        return pz_fail(err, PZ_DAMAGED, "%s:%s: its record makes no sense", group->file->label,
                       out->place.path);
    if (record->kind == PZ_RECORD_ABSENT && record->fault)
        return pz_fail(err, record->fault, "%s:%s: %s", group->file->label, out->place.path,
                       record->reason);
    return PZ_OK;
}

static enum pz_status make_record(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                                  struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_records *records = NULL;

    (void)outdated;
    PZ_TRY(pz_catalog_describe(request->catalog, &request->query, &records, err));
    *out = (struct pz_metadata){&records->ref, &records->answer.dependencies,
                                sizeof *records + records->answer.body.capacity};
    return PZ_OK;
}

static enum pz_status get_member(struct pz_catalog *catalog, const struct pz_place *group,
                                 struct pz_member member, unsigned wanted, bool cached,
                                 struct pz_object *out, struct pz_error *err)
{
    struct request request = {catalog, {group->file, group->path, &member, 1, wanted}};
    struct pz_metadata made = {0};

    if (cached) {
        char *path = pz_path_join(group->path, member.name);
        struct pz_metadata_key key = {make_record, group->file, path, wanted};
        enum pz_status status =
            path ? pz_metadata_get(catalog->metadata, &key, &request, &made.object, err)
                 : pz_fail_memory(err);
        free(path);
        PZ_TRY(status);
    } else {
        PZ_TRY(make_record(&request, NULL, &made, err));
    }

    struct pz_records *records = PZ_CONTAINER(made.object, struct pz_records, ref);
    struct pz_wire_reader reader = pz_wire_read(&records->answer.body);
    enum pz_status status = pz_object_take(group, records, &reader, wanted, out, err);
    PZ_DROP(records);
    return status;
}

enum pz_status pz_catalog_member(struct pz_catalog *catalog, const struct pz_place *group,
                                 const char *name, unsigned wanted, struct pz_object *out,
                                 struct pz_error *err)
{
    return get_member(catalog, group, (struct pz_member){name, 0}, wanted, true, out, err);
}

enum pz_status pz_object_complete(struct pz_catalog *catalog, const struct pz_object *object,
                                  unsigned wanted, struct pz_object *out, struct pz_error *err)
{
    const struct pz_place *place = &object->place;

    if ((object->parts & wanted) == wanted) {
        *out = (struct pz_object){{PZ_HOLD(place->file), strdup(place->path)},
                                  object->record,
                                  object->parts,
                                  PZ_HOLD(object->records)};
        return out->place.path ? PZ_OK : pz_fail_memory(err);
    }
    struct pz_place group = {place->file, pz_path_parent(place->path)};
    struct pz_member member = {strrchr(place->path, '/') + 1, object->record.object};
    enum pz_status status = group.path
                                ? get_member(catalog, &group, member, wanted, false, out, err)
                                : pz_fail_memory(err);
    free(group.path);
    return status;
}
