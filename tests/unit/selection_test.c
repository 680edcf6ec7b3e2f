/* Expected values are what NumPy gives for numpy.arange(120).reshape(4, 5, 6). */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/arith.h"
#include "fs/operations.h"

static const struct pz_array cube = {{PZ_UINT, 1}, 3, {4, 5, 6}};

/* Such as "2x5 from 30 to 59": the shape, and the flat places of the first and last elements. */
static void summarise(const struct pz_selection *selection, char *out, size_t room)
{
    static const int64_t strides[PZ_NEW_AXIS + 1] = {30, 6, 1};
    FILE *text = fmemopen(out, room, "w");
    int64_t first = 0;
    bool empty = false;

    assert_non_null(text);
    for (unsigned axis = 0; axis < cube.rank; axis++)
        first += (int64_t)selection->origin[axis] * strides[axis];
    int64_t last = first;
    for (unsigned i = 0; i < selection->rank; i++) {
        struct pz_select_axis axis = selection->axes[i];

        fprintf(text, "%s%" PRIu64, i ? "x" : "", axis.count);
        last += ((int64_t)axis.count - 1) * axis.step * strides[axis.source_axis];
        empty |= axis.count == 0;
    }
    if (!empty)
        fprintf(text, " from %" PRId64 " to %" PRId64, first, last);
    fclose(text);
}

static enum pz_status parse(const char *chain, struct pz_selection *out, struct pz_error *err)
{
    struct pz_operand operand;

    pz_operand_init(&operand, &(struct pz_meaning){.array = cube}, NULL);
    enum pz_status status = pz_chain_apply(chain, &operand, err);
    *out = operand.selection;
    return status;
}

static void selects_as_numpy_does(void **state)
{
    static const char *const cases[][2] = {
        {"", "4x5x6 from 0 to 119"},
        {"@1:3", "2x5x6 from 30 to 89"},
        {"@1..3", "2x5x6 from 30 to 89"},
        {"@-1", "5x6 from 90 to 119"},
        {"@:,2,:", "4x6 from 12 to 107"},
        {"@..,2,..", "4x6 from 12 to 107"},
        {"@1,2,3", " from 45 to 45"},
        {"@...,-2", "4x5 from 4 to 118"},
        {"@1,...,2,3", " from 45 to 45"},
        {"@::-1", "4x5x6 from 90 to 29"},
        {"@....-1", "4x5x6 from 90 to 29"},
        {"@...,....2", "4x5x3 from 0 to 118"},
        {"@:,:,4:0:-3", "4x5x2 from 4 to 115"},
        {"@-100:100", "4x5x6 from 0 to 119"},
        {"@100:-100:-2", "2x5x6 from 90 to 59"},
        {"@ 1 : 3 , +2 ,", "2x6 from 42 to 77"},
        {"@::99999999999999999999", "1x5x6 from 0 to 29"},
        {"@::-99999999999999999999@::-99999999999999999999", "1x5x6 from 90 to 119"},
        {"@3:1", "0x5x6"},
        {"@4:", "0x5x6"},
        {"@:,-9::-1", "4x0x6"},
        {"@2,None", "1x5x6 from 60 to 89"},
        {"@None@0", "4x5x6 from 0 to 119"},
        {"@axes=1,0,2", "5x4x6 from 0 to 119"},
        {"@axes=-1,0,1@1", "4x5 from 1 to 115"},
        {"@:,0:2,:@axes=1,0,2", "2x4x6 from 0 to 101"},
        {"@::-1,1::2@1:3,::-1", "2x2x6 from 78 to 41"},
        {"@.._2_..", "4x6 from 12 to 107"},
        {"@axes=1_0_2", "5x4x6 from 0 to 119"},
        {"@[1:3, 2]", "2x6 from 42 to 77"},
        {"[1:3][:,2]@AXES=[0,1]", "2x6 from 42 to 77"},
        {"@1@dims=yx@spacing=2_0.5 mm@1:3", "2x6 from 36 to 47"},
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        struct pz_selection selection;
        struct pz_error err;
        char summary[64];

        if (parse(cases[i][0], &selection, &err) != PZ_OK)
            fail_msg("%s: %s", cases[i][0], err.text);
        summarise(&selection, summary, sizeof summary);
        assert_string_equal(summary, cases[i][1]);
    }
}

static void expect_refusal(const char *text, const char *reason)
{
    struct pz_selection selection;
    struct pz_error err;

    assert_int_equal(parse(text, &selection, &err), PZ_NOT_FOUND);
    if (!strstr(err.text, reason))
        fail_msg("%s: %s", text, err.text);
}

static void refuses_with_the_reason(void **state)
{
    (void)state;
    expect_refusal("@4", "index 4 is outside axis 0, whose length is 4");
    expect_refusal("@0,-6", "index -6 is outside axis 1");
    expect_refusal("@0:0@0", "whose length is 0");
    expect_refusal("@-99999999999999999999", "is outside");
    expect_refusal("@::0", "step cannot be zero");
    expect_refusal("@0,0,0,0", "4 indices are too many for 3 axes");
    expect_refusal("@...,...", "only once");
    expect_refusal("@", "expected");
    expect_refusal("@1,,2", "expected");
    expect_refusal("@0,1:2:3:4", "not \"1:2:3:4\"");
    expect_refusal("@1.5", "not \"1.5\"");
    expect_refusal("@1...3", "not \"1...3\"");
    expect_refusal("@0x1", "not \"0x1\"");
    expect_refusal("@axes=0,1", "all 3 axes");
    expect_refusal("@axes=0,1,3", "from 0 to 2");
    expect_refusal("@axes=0,1,:", "from 0 to 2");
    expect_refusal("@axes=0,2,-1", "axis 2 twice");
    expect_refusal("1", "expected @");
    expect_refusal("@[1", "brackets");
    expect_refusal("@1]", "brackets");
    expect_refusal("@[1]2", "expected @");
    expect_refusal("@size=2", "bin=, dims=");
    expect_refusal("@dtype=half", "not \"half\"");
    expect_refusal("@bin=0", "from 1 up");
    expect_refusal("@bin=2,-2,2", "from 1 up");
    expect_refusal("@bin=2,2", "each of the 3 axes");
    expect_refusal("@0,0,0@bin=2", "each of the 0 axes");
    expect_refusal("@field=x", "no field \"x\"");
    expect_refusal("@dims=yx", "each of the 3 axes");
    expect_refusal("@dims=yyx", "at most once");
    expect_refusal("@dims=qyx", "the letters");
    expect_refusal("@spacing=1,1,1,1", "more numbers");
    expect_refusal("@spacing=-1", "positive");
    expect_refusal("@spacing=nan", "positive");
    expect_refusal("@spacing=2km", "not \"km\"");
}

static void refuses_more_axes_than_fit(void **state)
{
    char text[1024] = "@";
    char *end = text + 1;

    (void)state;
    for (int i = 0; i < 30; i++)
        end = stpcpy(end, "None,");
    expect_refusal(text, "more than 32 axes");
    for (int i = 0; i < 100; i++)
        end = stpcpy(end, "0,");
    expect_refusal(text, "too many indices");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selects_as_numpy_does),
        cmocka_unit_test(refuses_with_the_reason),
        cmocka_unit_test(refuses_more_axes_than_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
