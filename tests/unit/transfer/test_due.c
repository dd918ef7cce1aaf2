/* When a [job] is due, across changes of the clock, and which changes are ready to be sent. */
#include "services/transfer/queue/due.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lib/config/config.h"
#include "services/transfer/queue/change_filter.h"
#include "services/transfer/queue/changes.h"
#include "tests/unit/unit.h"

#define HOUR 3600
#define DAY 86400
#define SPRING 1901145600 /* Sunday 2030-03-31 00:00 UTC; at 01:00, 02:00 CET becomes 03:00 */
#define AUTUMN 1919289600 /* Sunday 2030-10-27 00:00 UTC; at 01:00, 03:00 CEST becomes 02:00 */

static struct config *job_with(const char *lines)
{
    char text[512];
    struct error error;
    int size = snprintf(text, sizeof text, "[node]\nname=a\n[job j]\nfrom=/a\nto=b:\n%s", lines);
    struct config *config = config_parse(&(struct home){0}, text, (size_t)size, &error);
    if (!config)
        fail_msg("%s", error.text);
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    return config;
}

static int64_t next_after(const struct config *config, int64_t last_run)
{
    return due_next(config->jobs.items,
                    &(struct msg_schedule_record){.since = 1, .last_run = last_run});
}

TEST(a_time_that_summer_skips_comes_late_and_one_that_repeats_comes_once)
{
    struct config *config = job_with("at = 02:30");
    assert_int_equal(next_after(config, SPRING), SPRING + HOUR + HOUR / 2);
    assert_int_equal(next_after(config, SPRING + HOUR + HOUR / 2), SPRING + DAY + HOUR / 2);
    assert_int_equal(next_after(config, AUTUMN), AUTUMN + HOUR / 2);
    assert_int_equal(next_after(config, AUTUMN + HOUR / 2), AUTUMN + DAY + HOUR + HOUR / 2);
    config_release(config);
}

TEST(each_time_of_day_comes_once_on_every_day_of_a_year)
{
    for (uint16_t minute = 0; minute < 24 * 60; minute += 30) {
        config_release(job_with(""));
        int64_t time = SPRING - 30 * DAY;
        for (int day = 0; day < 366; day++) {
            int64_t next =
                due_next_time((struct jobconfig_time){minute, JOBCONFIG_EVERY_DAY}, time);
            assert_in_range(next - time, day ? DAY - HOUR : 1, DAY + HOUR);
            time = next;
        }
    }
}

TEST(days_hold_for_the_times_that_follow_them)
{
    struct config *config = job_with("at = Fri-Mon 12:00, 6pm, wednesday 1:00");
    int64_t noon = SPRING + 10 * HOUR, expected[] = {0, 6, 24, 30, 61, 120};
    int64_t time = SPRING;
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(time = next_after(config, time), noon + expected[i] * HOUR);
    config_release(config);
}

TEST(a_clock_that_is_set_back_neither_stalls_a_job_nor_repeats_it)
{
    struct config *every = job_with("every = 1h"), *at = job_with("at = 12:00");
    int64_t noon = SPRING + 10 * HOUR;
    struct msg_schedule_record record = {.since = SPRING};
    assert_int_equal(due_next(every->jobs.items, &record), SPRING);
    record.last_run = noon;
    assert_false(due_correct(at->jobs.items, &record, noon - HOUR));
    assert_int_equal(due_next(at->jobs.items, &record), noon + DAY);
    assert_true(due_correct(at->jobs.items, &record, noon - 7 * DAY));
    assert_int_equal(due_next(at->jobs.items, &record), noon - 7 * DAY + HOUR);
    record.last_run = noon;
    assert_true(due_correct(every->jobs.items, &record, noon - 60));
    assert_int_equal(due_next(every->jobs.items, &record), noon - 60 + HOUR);
    config_release(every);
    config_release(at);
}

TEST(a_file_that_keeps_changing_holds_up_no_other_and_goes_in_the_end)
{
    struct arena arena = {0};
    struct changes changes;
    changes_init(&changes);
    changes_add(&changes, "busy", 0);
    changes_add(&changes, "quiet", 0);
    size_t taken = 0;
    for (int64_t now = 0; now <= CHANGES_RESTLESS_MS; now += 250) {
        changes_add(&changes, "busy", now);
        if (changes_due(&changes) > now)
            continue;
        struct strings paths = changes_take(&changes, now, &arena);
        assert_int_equal(paths.count, 1);
        assert_string_equal(paths.items[0], taken ? "busy" : "quiet");
        assert_int_equal(now, taken++ ? CHANGES_RESTLESS_MS : CHANGES_QUIET_MS + CHANGES_GATHER_MS);
    }
    assert_int_equal(taken, 2);
    assert_int_equal(changes_due(&changes), INT64_MAX);
    arena_free(&arena);
}

TEST(too_many_changes_become_the_whole_source)
{
    struct arena arena = {0};
    struct changes changes;
    changes_init(&changes);
    for (int i = 0; i < CHANGES_PATHS_MAX + 10; i++)
        changes_add(&changes, arena_format(&arena, "%d", i), 0);
    struct strings paths = changes_take(&changes, changes_due(&changes), &arena);
    assert_int_equal(paths.count, 1);
    assert_string_equal(paths.items[0], "");
    arena_free(&arena);
}

TEST(only_changes_that_are_surely_excluded_are_passed_over)
{
    struct config *config = job_with("exclude=*.tmp\nexclude=cache/\ninclude=a.bak\nexclude=*.bak");
    struct change_filter *filter = change_filter_new(config->jobs.items);
    assert_true(change_filter_skips(filter, "a/b.tmp", false));
    assert_true(change_filter_skips(filter, "a/cache/b", false));
    assert_true(change_filter_skips(filter, "cache", true));
    assert_true(change_filter_skips(filter, ".fourwire-trash-0/a", false));
    assert_false(change_filter_skips(filter, "cache", false));
    assert_false(change_filter_skips(filter, "a.bak", false));
    assert_false(change_filter_skips(filter, "a/.", false));
    change_filter_free(filter);
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_that_summer_skips_comes_late_and_one_that_repeats_comes_once),
        cmocka_unit_test(each_time_of_day_comes_once_on_every_day_of_a_year),
        cmocka_unit_test(days_hold_for_the_times_that_follow_them),
        cmocka_unit_test(a_clock_that_is_set_back_neither_stalls_a_job_nor_repeats_it),
        cmocka_unit_test(a_file_that_keeps_changing_holds_up_no_other_and_goes_in_the_end),
        cmocka_unit_test(too_many_changes_become_the_whole_source),
        cmocka_unit_test(only_changes_that_are_surely_excluded_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
