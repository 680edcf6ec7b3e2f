/* NAME.npy: NumPy's format, with its header padded to a page. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "fs/fields.h"
#include "fs/views/format.h"

static const struct {
    char letter;
    uint32_t sizes; /* the powers of two that NumPy has, ORed; 0 for bytes of any length */
} kinds[] = {
    [PZ_UINT] = {'u', 1 | 2 | 4 | 8},
    [PZ_INT] = {'i', 1 | 2 | 4 | 8},
    [PZ_FLOAT] = {'f', 2 | 4 | 8 | 16},
    [PZ_COMPLEX] = {'c', 8 | 16 | 32},
    [PZ_BOOL] = {'b', 1},
    [PZ_STRING] = {'S', 0},
    [PZ_RECORD] = {'V', 0},
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    uint32_t size = array->dtype.size;
    uint32_t sizes = kinds[array->dtype.kind].sizes;
    char name[PZ_DTYPE_NAME_MAX];

    if (sizes ? (size & (size - 1)) || !(size & sizes) : size > INT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "NumPy cannot hold %s values",
                       pz_dtype_name(array->dtype, name));
    return PZ_OK;
}

static void write_shape(const struct pz_array *array, FILE *text)
{
    fputc('(', text);
    for (unsigned axis = 0; axis < array->rank; axis++)
        fprintf(text, "%s%" PRIu64, axis ? ", " : "", array->shape[axis]);
    fputs(array->rank == 1 ? ",)" : ")", text);
}

static void write_name(const char *name, FILE *text)
{
    fputc('\'', text);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at < ' ' || strchr("'\\\x7f", *at))
            fprintf(text, "\\x%02x", *at);
        else
            fputc(*at, text);
    fputc('\'', text);
}

struct placed_field {
    uint32_t offset;
    size_t index;
};

static int compare_offsets(const void *a, const void *b)
{
    uint32_t left = ((const struct placed_field *)a)->offset;
    uint32_t right = ((const struct placed_field *)b)->offset;

    return (left > right) - (left < right);
}

/* False when out of memory. The header lists fields as they lie, and a gap as one with no name. */
static bool write_type(struct pz_dtype dtype, json_t *fields, FILE *text)
{
    if (dtype.kind != PZ_RECORD || json_array_size(fields) == 0) {
        fprintf(text, "'%c%c%" PRIu32 "'", kinds[dtype.kind].sizes && dtype.size > 1 ? '<' : '|',
                kinds[dtype.kind].letter, dtype.size);
        return true;
    }
    struct placed_field *placed = calloc(json_array_size(fields), sizeof *placed);
    struct pz_field field;
    size_t count = 0;
    uint64_t end = 0;
    bool written = true;

    if (!placed)
        return false;
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (pz_field_get(fields, i, dtype.size, &field))
            placed[count++] = (struct placed_field){field.offset, i};
    qsort(placed, count, sizeof *placed, compare_offsets);

    fputc('[', text);
    for (size_t i = 0; written && i < count; i++) {
        if (!pz_field_get(fields, placed[i].index, dtype.size, &field) || field.offset < end)
            continue;
        if (field.offset > end)
            fprintf(text, "('', '|V%" PRIu64 "'), ", field.offset - end);
        fputc('(', text);
        write_name(field.name, text);
        fputs(", ", text);
        written = write_type(field.array.dtype, field.fields, text);
        if (field.array.rank > 0) {
            fputs(", ", text);
            write_shape(&field.array, text);
        }
        fputs("), ", text);
        end = field.offset + pz_array_bytes(&field.array);
    }
    if (dtype.size > end)
        fprintf(text, "('', '|V%" PRIu64 "'), ", dtype.size - end);
    fputc(']', text);
    free(placed);
    return written;
}

static enum pz_status write_dictionary(const struct pz_meaning *meaning, struct pz_wrapping *out,
                                       struct pz_error *err)
{
    FILE *text = pz_head_open(out);

    if (!text)
        return pz_fail_memory(err);
    fputs("{'descr': ", text);
    bool written = write_type(meaning->array.dtype, meaning->fields, text);
    fputs(", 'fortran_order': False, 'shape': ", text);
    write_shape(&meaning->array, text);
    fputs(", }", text);
    PZ_TRY(pz_head_close(text, err));
    return written ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    static const char magic[] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};

    PZ_TRY(write_dictionary(input->meaning, out, err));

    /* Every reader has version 1. Version 3 allows UTF-8, and counts the length in four bytes. */
    bool needs_three = out->head_bytes > UINT16_MAX - PZ_VIEW_ALIGNMENT;
    for (const char *at = out->head; *at; at++)
        needs_three |= !isascii(*at);
    size_t length_bytes = needs_three ? 4 : 2, start = sizeof magic + 2 + length_bytes;
    size_t bytes = pz_round_up(start + out->head_bytes + 1, PZ_VIEW_ALIGNMENT);
    uint64_t length = bytes - start;
    char *head = malloc(bytes);
    if (!head)
        return pz_fail_memory(err);

    memset(head, ' ', bytes - 1);
    head[bytes - 1] = '\n';
    char *at = mempcpy(head, magic, sizeof magic);
    at = mempcpy(at, (char[]){needs_three ? 3 : 1, 0}, 2);
    at = mempcpy(at, &length, length_bytes);
    memcpy(at, out->head, out->head_bytes);
    free(out->head);
    *out = (struct pz_wrapping){
        .head = head, .head_bytes = bytes, .value_bytes = pz_array_bytes(&input->meaning->array)};
    return PZ_OK;
}

const struct pz_view_format pz_view_npy = {.name = "NumPy", .suits = suits, .wrap = wrap};
