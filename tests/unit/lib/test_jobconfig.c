/* [job] sections, and limits by the time of day. */
#include <stdio.h>

#include "lib/base/memory.h"
#include "lib/config/config.h"
#include "lib/config/timetable.h"
#include "tests/unit/unit.h"

static struct config *parse(const char *lines, struct error *error)
{
    char text[1024];
    int size = snprintf(text, sizeof text, "[node]\nname = a\n[job photos]\n%s", lines);
    return config_parse(&(struct home){0}, text, (size_t)size, error);
}

TEST(a_section_is_read_as_people_write_it)
{
    struct error error;
    struct config *config = parse("From = /srv/photos/\r\n  to=nas:backups # where\r\n"
                                  "every = 1h        ; or: at = 03:00\r\nWATCH = Yes\r\n"
                                  "keep_both = no\r\nexclude = *.tmp\r\non-failure = 'a ; b'\r\n",
                                  &error);
    assert_non_null(config);
    const struct jobconfig *job = jobconfig_find(&config->jobs, "Photos");
    assert_string_equal(job->from.items[0], "/srv/photos/");
    assert_string_equal(job->to, "nas:backups");
    assert_true(job->every == 3600 && job->watch && !job->at_count && job->copy_count == 2);
    assert_string_equal(job->copy[0].name, "keep-both");
    assert_string_equal(job->on_failure, "a ; b");
    config_release(config);
}

TEST(a_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"from = /a", "line 3: the job 'photos': it needs `to"},
        {"from = photos", "line 4: from: expected PEER:"},
        {"to = nas", "line 4: to: expected PEER:"},
        {"to = a:\nto = b:", "one destination"},
        {"every = 60", "with its unit"},
        {"at = 3", "times of day"},
        {"at = 25:00", "times of day"},
        {"at = 0 3 * * *", "times of day"},
        {"at = Mon", "times of day"},
        {"miror = yes", "did you mean 'mirror'"},
        {"mirror =", "yes or no"},
        {"compress = 99", "line 4"},
        {"limit = 1,5M", "line 4"},
        {"limit = 1M, 2M", "line 4"},
        {"limit = 08:00 2M", "line 4"},
        {"exclude_from = list", "starts with /"},
        {"from = a:x\nto = /b\nwatch = yes", "on this machine"},
        {"from = /a\nto = b:\nmirror = yes\nkeep_both = yes", "do not go together"},
        {"[job PHOTOS]", "line 3 has a job named 'photos' already"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(parse(cases[i][0], &error));
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(the_first_span_that_holds_the_time_sets_the_rate)
{
    static const unsigned cases[][2] = {{0, 3},       {6 * 60, 9},  {8 * 60, 1}, {12 * 60, 1},
                                        {18 * 60, 0}, {19 * 60, 9}, {23 * 60, 3}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t rate;
        assert_true(timetable_rate("08:00-18:00 1K,9 KiB, 12:00 - 7pm off, 22:00-6:00 3k",
                                   cases[i][0], &rate, &(struct error){0}));
        assert_int_equal(rate, cases[i][1] * 1024);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_section_is_read_as_people_write_it),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(the_first_span_that_holds_the_time_sets_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
