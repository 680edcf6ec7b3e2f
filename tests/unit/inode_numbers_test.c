/* The inode numbers of a mount: distinct, stable while they matter, and bounded in memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "fs/fuse/numbers.h"

enum { FLOOD = 3 * PZ_NUMBERS_IDLE_MAX, HELD = FLOOD, LINKED, PLAIN };

static uint32_t look(struct pz_numbers *numbers, uint64_t identity, bool is_linked)
{
    struct pz_number *number = pz_numbers_get(numbers, identity, is_linked);
    uint32_t value = number->value;

    pz_numbers_put(numbers, number);
    return value;
}

static void a_flood_of_names_spares_what_is_held_or_linked(void **state)
{
    struct pz_numbers numbers;

    (void)state;
    pz_numbers_init(&numbers);
    uint32_t held = pz_numbers_get(&numbers, HELD, false)->value;
    uint32_t linked = look(&numbers, LINKED, true), highest = look(&numbers, PLAIN, false);
    for (uint64_t identity = 0; identity < FLOOD; identity++) {
        uint32_t value = look(&numbers, identity, false);
        assert_true(value > highest);
        assert_int_equal(look(&numbers, identity, false), value);
        highest = value;
    }
    assert_int_equal(numbers.by_identity.count, PZ_NUMBERS_IDLE_MAX + 2);
    assert_int_equal(look(&numbers, HELD, false), held);
    assert_int_equal(look(&numbers, LINKED, false), linked);
    assert_true(look(&numbers, PLAIN, false) > highest);
    pz_numbers_clear(&numbers);
}

static void the_count_starts_again_around_numbers_in_use(void **state)
{
    struct pz_numbers numbers;

    (void)state;
    pz_numbers_init(&numbers);
    assert_int_equal(pz_numbers_get(&numbers, HELD, false)->value, 2);
    assert_int_equal(look(&numbers, LINKED, true), 3);
    numbers.latest = INT32_MAX - 1;
    assert_int_equal(look(&numbers, 0, false), INT32_MAX);
    assert_int_equal(look(&numbers, 1, false), 4);
    pz_numbers_clear(&numbers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_names_spares_what_is_held_or_linked),
        cmocka_unit_test(the_count_starts_again_around_numbers_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
