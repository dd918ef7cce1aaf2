#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/os/hardware_ports.h"

#define PATIENT_MS 60000

static struct arena arena;
static char program[] = "/tmp/fourwire-ports-XXXXXX";

/* Stands in for networksetup. */
static void write_program(const char *commands)
{
    const char *text = arena_format(&arena, "#!/bin/sh\nPATH=/usr/bin:/bin\n%s\n", commands);
    assert_true(file_replace(program, text, strlen(text), 0700, &(struct error){0}));
}

TEST(a_record_is_a_title_and_the_device_on_the_next_line)
{
    const char *text = arena_format(&arena,
                                    "Device: en9\n"
                                    "\nHardware Port: Dock: left  \r\nDevice: en4 \r\n"
                                    "Ethernet Address: N/A\n"
                                    "\nHardware Port: Modem\nDevice: a-name-that-is-too-long\n"
                                    "\nHardware Port: Orphan\n\nDevice: en5\n"
                                    "\nHardware Port: %0*d\nDevice: en6\n"
                                    "\nHardware Port:\nDevice: en7\n"
                                    "\nHardware Port: Wi-Fi\nDevice: en0",
                                    HARDWARE_PORTS_TITLE_MAX + 1, 0);
    struct hardware_ports ports = hardware_ports_parse(text, strlen(text), &arena);
    assert_int_equal(ports.count, 2);
    assert_string_equal(hardware_ports_title(&ports, "en4"), "Dock: left");
    assert_string_equal(hardware_ports_title(&ports, "en0"), "Wi-Fi");
    assert_string_equal(hardware_ports_title(&ports, "en"), "");
    assert_int_equal(hardware_ports_parse(NULL, 0, &arena).count, 0);
}

static enum cause failure_of(const char *commands, int timeout_ms)
{
    struct buffer text = {0};
    struct error error;
    write_program(commands);
    assert_false(hardware_ports_run(program, timeout_ms, &text, &error));
    assert_contains(error.text, program);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    buffer_free(&text);
    return error.cause;
}

TEST(a_program_that_fails_hangs_or_never_stops_is_reaped)
{
    assert_int_equal(failure_of("exit 1", PATIENT_MS), CAUSE_COMMAND_FAILED);
    assert_int_equal(failure_of("exec yes", PATIENT_MS), CAUSE_LIMIT);
    assert_int_equal(failure_of("exec sleep 600", 50), CAUSE_TIMED_OUT);
    assert_int_equal(failure_of("exec sleep 600 >&- 2>&- 3>&-", 100), CAUSE_TIMED_OUT);
}

/* The title of en0, when the program would now call it `title`, or fail if that is NULL. */
static const char *title_at(struct hardware_ports_cache *cache, uint64_t hardware, int64_t now_ms,
                            const char *title)
{
    write_program(!title ? "exit 1"
                         : arena_format(&arena,
                                        "[ \"$*\" = -listallhardwareports ] && "
                                        "printf 'Hardware Port: %s\\nDevice: en0\\n'",
                                        title));
    struct hardware_ports ports = hardware_ports_get(cache, hardware, now_ms, &arena);
    return hardware_ports_title(&ports, "en0");
}

TEST(the_program_runs_again_only_for_new_hardware_or_long_after_a_failure)
{
    struct hardware_ports_cache cache = {.program = program, .timeout_ms = PATIENT_MS};
    assert_string_equal(title_at(&cache, 0, 0, "first"), "first");
    assert_string_equal(title_at(&cache, 0, 1000000, "second"), "first");
    assert_string_equal(title_at(&cache, 1, 1000000, "second"), "second");
    assert_string_equal(title_at(&cache, 2, 1000000, NULL), "second");
    assert_string_equal(title_at(&cache, 3, 1000001, "third"), "second");
    assert_string_equal(title_at(&cache, 2, 1000000 + HARDWARE_PORTS_RETRY_MS, "third"), "third");
    buffer_free(&cache.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_a_title_and_the_device_on_the_next_line),
        cmocka_unit_test(a_program_that_fails_hangs_or_never_stops_is_reaped),
        cmocka_unit_test(the_program_runs_again_only_for_new_hardware_or_long_after_a_failure),
    };
    close(mkstemp(program));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(program);
    arena_free(&arena);
    return failed;
}
