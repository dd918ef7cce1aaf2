#include "tests/unit/unit.h"

#include "services/transfer/sender/inflight.h"

static struct inflight inflight;

static void fly(uint64_t offset, int64_t left)
{
    inflight_begin(&inflight, &(struct request){.offset = offset}, left);
    inflight_written(&inflight);
}

static uint64_t land(void)
{
    struct request request;
    assert_true(inflight_pop(&inflight, &request));
    return request.offset;
}

TEST(requests_are_answered_in_order_and_only_data_counts_as_out)
{
    inflight_init(&inflight);
    fly(1, 0);
    assert_int_equal(inflight.oldest, 0);
    fly(2, 20);
    fly(3, 30);
    fly(4, 0);
    static const int64_t oldest_after[] = {20, 30, 0, 0};
    for (uint64_t i = 0; i < 4; i++) {
        assert_int_equal(land(), i + 1);
        assert_int_equal(inflight.oldest, oldest_after[i]);
    }
    assert_false(inflight_pop(&inflight, &(struct request){0}));
    inflight_free(&inflight);
}

/* A bond takes the work from a wire whose data seems to have been out for long. */
TEST(a_chunk_that_is_still_being_written_has_its_own_age_and_cannot_be_answered)
{
    inflight_init(&inflight);
    for (size_t i = 0; i < INFLIGHT_MAX; i++) {
        fly(0, 1);
        land();
    }
    fly(1, 5000);
    inflight_begin(&inflight, &(struct request){.offset = 2}, 5001);
    assert_int_equal(land(), 1);
    assert_int_equal(inflight.oldest, 5001);
    assert_false(inflight_pop(&inflight, &(struct request){0}));
    inflight_written(&inflight);
    assert_int_equal(land(), 2);
    inflight_free(&inflight);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_answered_in_order_and_only_data_counts_as_out),
        cmocka_unit_test(
            a_chunk_that_is_still_being_written_has_its_own_age_and_cannot_be_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
