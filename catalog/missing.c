#include "catalog/missing.h"

#include "base/text.h"

enum { LISTED_MAX = 100 };

enum pz_status pz_opened_note(struct pz_opened *opened, const char *key, json_t *value,
                              struct pz_error *err)
{
    if (!opened->json_keys)
        opened->json_keys = json_object();
    return json_object_set_new(opened->json_keys, key, value) == 0 ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status note_missing(struct pz_opened *opened, const char *cause,
                                   struct pz_error *err)
{
    json_int_t count = json_integer_value(json_object_get(opened->json_keys, "missing_count"));
    if (count == 0)
        PZ_TRY(pz_opened_note(opened, "missing", json_array(), err));
    if (count < LISTED_MAX && json_array_append_new(json_object_get(opened->json_keys, "missing"),
                                                    pz_text_json(cause, strlen(cause))) != 0)
        return pz_fail_memory(err);
    return pz_opened_note(opened, "missing_count", json_integer(count + 1), err);
}

enum pz_status pz_missing_report(const struct pz_catalog *catalog, struct pz_opened *opened,
                                 struct pz_error *err)
{
    struct pz_error cause = *err;
    if (catalog->settings.fill_missing)
        return note_missing(opened, cause.text, err);
    return pz_fail(err, PZ_NOT_FOUND, "%s (-o missing=fill shows the fill value there)",
                   cause.text);
}

enum pz_status pz_missing_inherit(struct pz_opened *opened, const struct pz_opened *source,
                                  struct pz_error *err)
{
    const char *cause =
        json_string_value(json_array_get(json_object_get(source->json_keys, "missing"), 0));
    return cause ? note_missing(opened, cause, err) : PZ_OK;
}
