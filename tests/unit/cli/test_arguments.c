#include <stdlib.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/location.h"
#include "cli/units.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

static struct invocation self;
static struct arguments common;

static bool parse(const char *line)
{
    self = (struct invocation){.arena = self.arena};
    char *rest = arena_format(&self.arena, "fourwire %s", line), *argv[32] = {0};
    int argc = 0;
    while (rest)
        argv[argc++] = strsep(&rest, " ");
    return arguments_parse(&self, argc, argv, &common);
}

TEST(common_options_may_stand_anywhere)
{
    static const char *const lines[] = {"--home /h --json peer add C",
                                        "peer --home=/h add --json C",
                                        "peer add C --json --home /h"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_true(parse(lines[i]));
        assert_ptr_equal(self.command, &command_peer_add);
        assert_string_equal(common.home, "/h");
        assert_true(self.json);
        assert_int_equal(self.arguments.count, 1);
    }
}

TEST(options_repeat_and_two_dashes_end_them)
{
    assert_true(parse("send --exclude a - -nq --exclude=b --limit 1 --limit 2 -- --json nas:"));
    assert_int_equal(command_values(&self, "exclude").count, 2);
    assert_string_equal(command_value(&self, "limit"), "2");
    assert_true(command_flag(&self, "dry-run") && command_flag(&self, "quiet"));
    assert_false(command_flag(&self, "bond") || self.json);
    assert_int_equal(self.arguments.count, 3);
    assert_string_equal(self.arguments.items[0], "-");
    assert_string_equal(self.arguments.items[1], "--json");
}

TEST(a_mistake_says_what_was_meant)
{
    static const char *const rows[][2] = {
        {"sned a b:", "did you mean `fourwire send`?"},
        {"peer ad C", "did you mean `fourwire peer add`?"},
        {"launch", "see `fourwire --help`"},
        {"send --overwirte a b:", "did you mean --overwrite?"},
        {"send -Z a b:", "no option '-Z'; see `fourwire send --help`"},
        {"send a b: --limit", "--limit needs a value"},
        {"send --bond=yes a b:", "--bond takes no value"},
        {"send a", "usage: fourwire send SRC... PEER:[DIR]"},
        {"route a b", "'b' is one argument too many"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_false(parse(rows[i][0]));
        assert_int_equal(self.error.fault, FAULT_USAGE);
        assert_contains(self.error.text, rows[i][1]);
    }
}

TEST(every_command_fits_the_parser)
{
    for (const struct command_row *row = command_table; row->heading || row->command; row++) {
        const struct command *command = row->command;
        if (!command)
            continue;
        assert_ptr_equal(arguments_find_command(command->name), command);
        assert_true(command->summary && command->least <= command->most);
        for (size_t i = 0; command->options && command->options[i].name; i++) {
            const struct command_option *option = &command->options[i];
            assert_true(i < COMMAND_OPTIONS_MAX && option->help);
            assert_true(parse(arena_format(&self.arena, "%s --help --%s%s", command->name,
                                           option->name, option->value ? "=1" : "")));
            assert_true(command_flag(&self, option->name));
        }
    }
}

TEST(rates_are_powers_of_1024)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } rows[] = {{"0", 0},          {"4096", 4096},    {"50M", 50 << 20},
                {"1.5g", 3 << 29}, {"2 KiB/s", 2048}, {"1MB", 1 << 20}};
    static const char *const wrong[] = {"",     "M",    "-1",  "1e3",   "0x10",    "inf",
                                        "1,5M", "50Mb", "0.1", "5Mbit", "9999999T"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(text_parse_bytes(rows[i].text, &bytes));
        assert_int_equal(bytes, rows[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(text_parse_bytes(wrong[i], &bytes));
    assert_string_equal(units_count(&self.arena, 1, "file"), "1 file");
    assert_string_equal(units_count(&self.arena, 1002003, "file"), "1,002,003 files");
}

#ifdef __APPLE__
#define A_LINK "/tmp"
#else
#define A_LINK "/proc/self"
#endif

TEST(a_source_ends_in_the_name_that_it_arrives_under)
{
    static const char *const rows[][2] = {
        {"a:b", "/usr/share/a:b"}, {".", "/usr/share"},
        {"./", "/usr/share"},      {"..", "/usr"},
        {"misc/..", "/usr/share"}, {"/usr/bin//", "/usr/bin"},
        {A_LINK, A_LINK},          {"missing/", "/usr/share/missing"},
    };
    static const char *const wrong[] = {"", "/", "../..", "missing/..", "/dev/stdin", "/dev/fd/63"};
    const char *path;
    assert_int_equal(chdir("/usr/share"), 0);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(location_source(rows[i][0], &path, &self.arena, &self.error));
        assert_string_equal(path, rows[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(location_source(wrong[i], &path, &self.arena, &self.error));
}

TEST(a_letter_may_repeat_more_often_than_there_are_words)
{
    char letters[200] = "";
    memset(letters, 'q', sizeof letters - 1);
    assert_true(parse(arena_format(&self.arena, "send -q film nas: -%s", letters)));
    assert_true(command_flag(&self, "quiet"));
    assert_string_equal(self.arguments.items[0], "film");
    assert_string_equal(self.arguments.items[1], "nas:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(common_options_may_stand_anywhere),
        cmocka_unit_test(options_repeat_and_two_dashes_end_them),
        cmocka_unit_test(a_mistake_says_what_was_meant),
        cmocka_unit_test(every_command_fits_the_parser),
        cmocka_unit_test(rates_are_powers_of_1024),
        cmocka_unit_test(a_source_ends_in_the_name_that_it_arrives_under),
        cmocka_unit_test(a_letter_may_repeat_more_often_than_there_are_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
