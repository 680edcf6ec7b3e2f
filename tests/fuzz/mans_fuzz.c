/* Each input is tried as a MANS stream, as a bare payload, and as an array to encode. */
#include "base/arith.h"
#include "tests/support/mans_samples.h"

static uint8_t out[1 << 18], again[sizeof out];

static void round_trip(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                       const uint8_t *values)
{
    struct pz_error err;
    struct written stream = mans_write(geometry, mode, values, NULL);
    CHECK(mans_read(stream, again, sizeof again, NULL, &err) == PZ_OK, "%s", err.text);
    CHECK(memcmp(again, values, geometry->elements * geometry->width) == 0, "values differ");
    guarded_free(stream.bytes);
}

static void decode(struct written stream)
{
    struct pz_error err;
    enum pz_status status = mans_read(stream, out, sizeof out, NULL, &err);
    CHECK(status == PZ_OK || pz_status_is_lasting(status), "%s", err.text);
    guarded_free(stream.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CHOICES = 4 };
    decode((struct written){guarded_input(data, size), size});
    if (size <= CHOICES)
        return 0;

    uint32_t dims = 1 + data[0] % 3;
    struct pz_mans_geometry geometry =
        pz_mans_geometry_of(dims, data[0] & 4 ? 4 : 2, 1 + data[1] * (dims == 1 ? 5U : 1U),
                            dims > 1 ? 1 + data[2] % 40 : 1, dims > 2 ? 1 + data[3] % 20 : 1);
    decode(mans_store(&geometry, data + CHOICES, size - CHOICES));
    if (geometry.elements * geometry.width <= pz_min(size - CHOICES, sizeof again))
        round_trip(&geometry, data[0] & 8 ? PZ_MANS_R : PZ_MANS_P, data + CHOICES);
    return 0;
}
