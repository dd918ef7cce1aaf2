#include "tests/unit/unit.h"

#include "services/discovery/beacon.h"

#define KEY "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* As the first release sends it: version, key, port 5201, stamp 7, asks, no one in particular. */
static const char released[] = "4wir\x01\x40" KEY "\xd1\x28\x07\x01\x00";
#define RELEASED_SIZE (sizeof released - 1)

static bool decodes(const void *bytes, size_t size)
{
    struct arena arena = {0};
    struct msg_beacon beacon;
    bool ok = beacon_decode((struct blob){bytes, size}, &beacon, &arena);
    arena_free(&arena);
    return ok;
}

TEST(the_format_stays_as_released)
{
    struct buffer bytes = {0};
    beacon_encode(&(struct msg_beacon){BEACON_VERSION, KEY, 5201, 7, true, ""}, &bytes);
    assert_int_equal(bytes.size, RELEASED_SIZE);
    assert_memory_equal(bytes.data, released, RELEASED_SIZE);
    assert_true(decodes(bytes.data, bytes.size));
    buffer_add(&bytes, "a later field", 13);
    assert_true(decodes(bytes.data, bytes.size));
    buffer_free(&bytes);
}

TEST(anything_else_is_dropped)
{
    char bytes[BEACON_BYTES_MAX + 1] = {0};
    for (size_t size = 0; size < 6 + LIMIT_FINGERPRINT + 2; size++)
        assert_false(decodes(released, size));
    for (size_t at = 0; at < 6 + LIMIT_FINGERPRINT; at++) {
        memcpy(bytes, released, RELEASED_SIZE);
        bytes[at] = 2;
        assert_false(decodes(bytes, RELEASED_SIZE));
    }
    memcpy(bytes, released, RELEASED_SIZE);
    assert_false(decodes(bytes, sizeof bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_stays_as_released),
        cmocka_unit_test(anything_else_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
