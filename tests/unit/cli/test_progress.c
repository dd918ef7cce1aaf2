#include "cli/progress.h"
#include "cli/summary.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define MIB ((uint64_t)1 << 20)

static struct arena arena;
static const struct msg_job_request request = {.id = "1", .action = "send", .peer = "nas"};
static struct msg_job_wire wires[] = {
    {"thunderbolt", "thunderbolt", "tb0", false, 8, true, 300 * MIB, "destination disk"},
    {"lan", "ethernet", "eth\x1b", true, 1, true, 200 * MIB, "network"},
};

static struct msg_job halfway(void)
{
    struct msg_job job;
    schema_clear(schema_job(), &job);
    job.peer = "nas";
    job.state = "running";
    job.counted = true;
    job.files = 2000;
    job.files_done = 1200;
    job.bytes = 1000 * MIB;
    job.bytes_done = job.wire_bytes = 500 * MIB;
    job.seconds = 20;
    job.routes.items = wires;
    job.routes.count = 2;
    return job;
}

TEST(the_line_has_a_bar_the_rate_the_time_left_and_the_wires)
{
    static const char *const parts[] = {"=>  ", "50%", "25.0 MiB/s", "20 s left",
                                        "thunderbolt+ethernet"};
    struct msg_job job = halfway();
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        assert_contains(progress_line(&job, 25 * MIB, 80, &arena), parts[i]);
    assert_contains(progress_line(&job, 25 * MIB, 140, &arena), "1,200 files");
    job.counted = false;
    assert_null(strpbrk(progress_line(&job, 25 * MIB, 80, &arena), "%["));
}

TEST(the_line_fits_every_width_and_is_only_text)
{
    static const char *const states[] = {"connecting", "running", "waiting"};
    struct msg_job job = halfway();
    job.reason = "\xe6\x98\xa0\xe7\x94\xbb \x1b[2J\n\xe6\x98\xa0\xe7\x94\xbb is gone";
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        job.state = states[i];
        for (size_t columns = 1; columns < 200; columns++) {
            const char *line = progress_line(&job, 25 * MIB, columns, &arena);
            assert_true(text_width(line) < columns);
            assert_null(strpbrk(line, "\x1b\n"));
            json_t *utf8 = json_string(line);
            assert_non_null(utf8);
            json_decref(utf8);
        }
    }
}

TEST(the_rate_is_that_of_the_last_few_seconds)
{
    struct progress progress = {0};
    struct msg_job job = {0};
    for (int tick = 1; tick <= 200; tick++) {
        job.seconds = tick / 10.0;
        job.wire_bytes += tick <= 100 ? 1000 : 10;
        progress_observe(&progress, &job);
        if (tick <= 100 || tick > 150)
            assert_int_equal((int)(progress.rate + 0.5), tick <= 100 ? 10000 : 100);
    }
}

TEST(the_summary_names_each_wire_and_its_limit)
{
    struct msg_job job = halfway();
    job.skipped = 3;
    job.skipped_bytes = 100 * MIB;
    job.destination = "inbox/svr";
    assert_string_equal(
        summary_text(&request, &job, &arena),
        "Sent 1,997 files (900.0 MiB) to nas, inbox/svr in 20 s, 25.0 MiB/s; 3 already there\n"
        "  thunderbolt (tb0, plain, 8 streams): 300.0 MiB, limited by the destination disk\n"
        "  ethernet (eth\\x1b, TLS, 1 stream): 200.0 MiB, limited by the network\n");
    job.fault = FAULT_FAILED;
    job.failed = 2;
    assert_null(strstr(summary_text(&request, &job, &arena), "Sent"));
    assert_contains(summary_text(&request, &job, &arena), "2 FAILED");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_line_has_a_bar_the_rate_the_time_left_and_the_wires),
        cmocka_unit_test(the_line_fits_every_width_and_is_only_text),
        cmocka_unit_test(the_rate_is_that_of_the_last_few_seconds),
        cmocka_unit_test(the_summary_names_each_wire_and_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
