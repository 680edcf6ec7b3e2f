#include "fs/fuse/numbers.h"

#include <stdlib.h>

#include "base/arith.h"

void pz_numbers_init(struct pz_numbers *numbers)
{
    *numbers = (struct pz_numbers){.latest = PZ_NUMBER_ROOT};
    pz_list_init(&numbers->plain.list);
    pz_list_init(&numbers->linked.list);
}

static void number_free(struct pz_table_link *link)
{
    free(PZ_CONTAINER(link, struct pz_number, by_identity));
}

void pz_numbers_clear(struct pz_numbers *numbers)
{
    pz_table_clear(&numbers->by_value, NULL);
    pz_table_clear(&numbers->by_identity, number_free);
}

static struct pz_idle_numbers *idle_of(struct pz_numbers *numbers, const struct pz_number *number)
{
    return number->is_linked ? &numbers->linked : &numbers->plain;
}

/* After two billion names the count starts again, and passes over the values still in use. */
static uint32_t next_value(struct pz_numbers *numbers)
{
    do
        numbers->latest =
            numbers->latest == PZ_NUMBER_MAX ? PZ_NUMBER_ROOT + 1 : numbers->latest + 1;
    while (pz_table_next(&numbers->by_value, numbers->latest, NULL));
    return numbers->latest;
}

struct pz_number *pz_numbers_get(struct pz_numbers *numbers, uint64_t identity, bool is_linked)
{
    struct pz_table_link *link = pz_table_next(&numbers->by_identity, identity, NULL);
    struct pz_number *number =
        link ? PZ_CONTAINER(link, struct pz_number, by_identity) : calloc(1, sizeof *number);

    if (!number)
        return NULL;
    if (!link) {
        number->value = next_value(numbers);
        pz_table_add(&numbers->by_identity, &number->by_identity, identity);
        pz_table_add(&numbers->by_value, &number->by_value, number->value);
    } else if (number->holders == 0) {
        pz_list_remove(&number->idle);
        idle_of(numbers, number)->count--;
    }
    number->holders++;
    number->is_linked |= is_linked;
    return number;
}

void pz_numbers_put(struct pz_numbers *numbers, struct pz_number *number)
{
    struct pz_idle_numbers *idle = idle_of(numbers, number);

    if (--number->holders > 0)
        return;
    pz_list_push_front(&idle->list, &number->idle);
    if (++idle->count <= PZ_NUMBERS_IDLE_MAX)
        return;

    struct pz_number *oldest = PZ_CONTAINER(idle->list.previous, struct pz_number, idle);
    pz_list_remove(&oldest->idle);
    idle->count--;
    pz_table_remove(&numbers->by_identity, &oldest->by_identity);
    pz_table_remove(&numbers->by_value, &oldest->by_value);
    free(oldest);
}
