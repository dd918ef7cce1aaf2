#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "services/transfer/stream/link_stats.h"

TEST(the_verdict_is_what_filled_most_of_either_ends_time)
{
    static const struct {
        struct msg_waits near, far;
        const char *verdict;
    } rows[] = {
        {{0}, {0}, "network"},
        {{.total = 100, .source = 20}, {.total = 100, .destination = 20}, "network"},
        {{.total = 100, .source = 90}, {.total = 100}, "source disk"},
        {{.total = 100, .source = 10}, {.total = 10, .destination = 9}, "destination disk"},
        {{.total = 100}, {.total = 100, .destination = 90, .cpu = 80}, "cpu"},
        {{.total = 100, .limit = 90, .cpu = 90}, {.total = 100}, "limit"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct link_stats stats = {.lock = PTHREAD_MUTEX_INITIALIZER};
        link_stats_add_waits(&stats, &(struct link_stats_life){0}, &rows[i].near, false);
        link_stats_add_waits(&stats, &(struct link_stats_life){0}, &rows[i].far, true);
        assert_string_equal(job_bottleneck_name(link_stats_verdict(&stats)), rows[i].verdict);
    }
}

TEST(idle_streams_do_not_hide_the_one_that_waits_for_the_disk)
{
    struct link_stats stats = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct link_stats_life lives[6] = {0};
    for (size_t i = 0; i < COUNT_OF(lives); i++)
        link_stats_add_waits(&stats, &lives[i], &(struct msg_waits){100, .destination = 20}, true);
    assert_string_equal(job_bottleneck_name(link_stats_verdict(&stats)), "network");
    for (size_t i = 0; i < COUNT_OF(lives); i++)
        link_stats_add_waits(&stats, &lives[i],
                             &(struct msg_waits){100, .destination = i ? 0 : 100}, true);
    assert_string_equal(job_bottleneck_name(link_stats_verdict(&stats)), "destination disk");
}

TEST(a_full_machine_counts_only_if_this_process_is_at_work)
{
    struct machine_load start = {0};
    struct machine_load one_core = {
        .machine_busy = 95, .machine_all = 1600, .process = 95, .thread = 95};
    struct machine_load full = {
        .machine_busy = 195, .machine_all = 200, .process = 90, .thread = 15};
    struct machine_load others = {
        .machine_busy = 195, .machine_all = 200, .process = 5, .thread = 1};
    assert_true(link_stats_cpu_was_short(start, one_core, 100));
    assert_true(link_stats_cpu_was_short(start, full, 100));
    assert_false(link_stats_cpu_was_short(start, others, 100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verdict_is_what_filled_most_of_either_ends_time),
        cmocka_unit_test(idle_streams_do_not_hide_the_one_that_waits_for_the_disk),
        cmocka_unit_test(a_full_machine_counts_only_if_this_process_is_at_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
