#include <stdlib.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/config/inifile.h"
#include "tests/unit/unit.h"

static const struct home home = {.config = "/n/f.conf", .data = "/n/none", .inbox = "/n/inbox"};
static struct arena arena;
static struct error error;

static struct config *parse(const char *text)
{
    struct config *config = config_parse(&home, text, strlen(text), &error);
    if (!config)
        fail_msg("%s", error.text);
    return config;
}

static void assert_refused(const char *text, size_t size, unsigned line, const char *cause)
{
    assert_null(config_parse(&home, text, size, &error));
    assert_int_equal(error.fault, FAULT_USAGE);
    assert_contains(error.text, arena_format(&arena, "/n/f.conf, line %u: ", line));
    assert_contains(error.text, cause);
}

TEST(a_missing_file_gives_the_defaults)
{
    struct config *config = config_load(&home, &error);
    assert_int_equal(config->port, 5201);
    assert_false(config->encrypt_always);
    assert_string_equal(config->inbox, "/n/inbox");
    assert_int_equal(config->log_level, LOG_LEVEL_INFO);
    assert_int_equal(config->ticket_lifetime, 3600);
    assert_int_equal(config->retry, 600);
    assert_int_equal(config->keep_partials, 7 * 86400);
    assert_int_equal(config->link_count + config->share_count, 0);
    config_release(config);
}

TEST(however_it_is_typed_it_means_the_same)
{
    static const char *const texts[] = {
        "[node]\nport = 7\nencrypt = always\n[links]\neth1 = wifi\n[shares]\nfilm = /a b\n",
        "\xef\xbb\xbf[node]\r\nport = 7\r\nencrypt = always\r\n[links]\r\neth1 = wifi\r\n"
        "[shares]\r\nfilm = /a b",
        "[node]\rport = 7\rencrypt = always\r[links]\reth1 = wifi\r[shares]\rfilm = /a b\r",
        " [ NODE ] \n\tPort=7\n\t  ENCRYPT  =\tAlways \n\n  [Links]\n  eth1=WiFi\n"
        "[SHARES]\n  Film=/a b/ \n",
        "# a\n[node] ; b\nport = 7 ; c\n  ; d\nencrypt: always # e=f\n[links] # g\neth1 = "
        "wifi\t;h\n"
        "[shares]\nfilm = /a b #\n",
        "[node]\nport = \"7\"\nencrypt = 'always' ; a\n[links]\neth1 = wifi\n"
        "[share film]\npath = \"/a b\"\n",
        "[node]\nport = 1\n[links]\neth1 = ignore\n[shares]\nfilm = /x\n"
        "[node]\nport = 7\nencrypt = always\n[links]\neth1 = wifi\n[share FILM]\npath = /a b\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct config *config = parse(texts[i]);
        assert_int_equal(config->port, 7);
        assert_true(config->encrypt_always);
        assert_int_equal(config->link_count, 1);
        assert_string_equal(config->links[0].pattern, "eth1");
        assert_int_equal(config->links[0].wire, WIRE_WIFI);
        assert_int_equal(config->share_count, 1);
        assert_string_equal(config_find_share(config, "film")->path, "/a b");
        config_release(config);
    }
}

TEST(paths_are_kept_whole)
{
    setenv("HOME", "/home/me", 1);
    const char *long_path = arena_format(&arena, "/%04000d", 1);
    const char *const rows[][2] = {
        {"~/In", "/home/me/In"},  {"~", "/home/me"},        {"/", "/"},
        {"/Disk #2", "/Disk #2"}, {"/a;b=c:d", "/a;b=c:d"}, {"\"/a ; b\"", "/a ; b"},
        {"/Tom's", "/Tom's"},     {long_path, long_path},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct config *config = parse(arena_format(&arena, "[node]\ninbox = %s\n", rows[i][0]));
        assert_string_equal(config->inbox, rows[i][1]);
        config_release(config);
    }
}

TEST(a_link_pattern_may_hold_colons_and_brackets)
{
    static const char *const patterns[] = {"fd00::/64", "::1", "eth0:1", "eth[12]", "10.0.0.0/8"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        struct config *config = parse(arena_format(&arena, "\n[links]\n%s = ignore", patterns[i]));
        assert_string_equal(config->links[0].pattern, patterns[i]);
        assert_int_equal(config->links[0].line, 3);
        config_release(config);
    }
}

TEST(a_share_is_read_only_and_open_to_all_unless_it_says_otherwise)
{
    const char *long_name = arena_format(&arena, "%063d", 5);
    struct config *config = parse(arena_format(
        &arena, "[share %s]\nwritable = yes\npeers = desk,laptop  pi\n[shares]\n%s = /b\nopen = /a",
        long_name, long_name));
    const struct config_share *open = config_find_share(config, "open");
    const struct config_share *limited = config_find_share(config, long_name);
    assert_false(open->writable);
    assert_true(config_share_admits(open, "anyone"));
    assert_true(limited->writable);
    assert_true(config_share_admits(limited, "Laptop") && config_share_admits(limited, "pi"));
    assert_false(config_share_admits(limited, "lap"));
    assert_null(config_find_share(config, "other"));
    config_release(config);
}

TEST(a_mistake_is_named_with_its_line)
{
    static const struct {
        const char *text, *cause;
    } rows[] = {
        {"[node]\nprot = 1\n", "no key 'prot' in [node]; did you mean 'port'?"},
        {"[node]\r\ncolour = 1\r\n", "which has name, port,"},
        {"\n[nodes]\n", "did you mean [node]?"},
        {"\n[share]\n", "did you mean [shares]?"},
        {"\n[shares x]\n", "did you mean [share x]?"},
        {"\n[node\n", "expected [SECTION]"},
        {"\n[node] port = 1\n", "expected [SECTION]"},
        {"\nport = 1\n", "needs a section"},
        {"[node]\nport 5201\nport = x\n", "expected KEY = VALUE, not 'port 5201'"},
        {"[node]\nport = 65536\n", "port: expected a number from 1 to 65535"},
        {"[node]\nport =\n", "port: expected"},
        {"[node]\nport =\xc2\xa0"
         "1\n",
         "no-break space"},
        {"[node]\nencrypt = never\n", "auto or always"},
        {"[node]\nname = my nas\n", "cannot be a name"},
        {"[node]\ninbox = files\n", "starts with / or ~/"},
        {"[node]\ninbox = \"/a\n", "quotes"},
        {"[node]\nlog_level = loud\n", "'loud'"},
        {"[node]\nretry = soon\n", "'soon'"},
        {"[node]\nticket_lifetime = 0\n", "at least a second"},
        {"[node]\nkeep_partials = 7\n", "with its unit"},
        {"[links]\neth0 = fast\n", "eth0: expected thunderbolt,"},
        {"[links]\n10.0.0.0/33 = wifi\n", "'10.0.0.0/33'"},
        {"[links]\neth0, eth1 = wifi\n", "one interface"},
        {"[shares]\nInbox = /a\n", "no share can be named 'inbox'"},
        {"[shares]\n../x = /a\n", "cannot be a name"},
        {"\n[share x]\nwritable = yes\n", "'x' has no path"},
        {"[share x]\nwritable = maybe\n", "yes or no"},
        {"[share x]\npeers = ; none\n", "name a peer"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_refused(rows[i].text, strlen(rows[i].text), 2, rows[i].cause);
}

TEST(what_is_over_a_limit_or_not_text_is_refused)
{
    static const char utf16[] = "\xff\xfe[\0n\0";
    assert_refused(utf16, sizeof utf16 - 1, 1, "UTF-8");
    char *text = arena_format(&arena, "[node]\ninbox = /%0*d\n", INIFILE_LINE_MAX, 0);
    assert_refused(text, strlen(text), 2, "over the limit");
    text = arena_text(&arena, "[shares]\n");
    for (int i = 0; i <= LIMIT_SHARES; i++)
        text = arena_format(&arena, "%ss%d = /a\n", text, i);
    assert_refused(text, strlen(text), LIMIT_SHARES + 2, "over the limit");
}

TEST(durations_are_read_as_people_write_them)
{
    static const struct {
        const char *text;
        uint64_t seconds;
    } rows[] = {{"0", 0},        {"90", 90},         {"10m", 600},      {"10 MIN", 600},
                {"1h30m", 5400}, {"1 h 30 s", 3630}, {"7 days", 604800}};
    static const char *const wrong[] = {"",     "m",    "-1s",   "1.5h",
                                        "1h30", "10ms", "9999w", "99999999999999999999s"};
    uint64_t seconds;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(text_parse_duration(rows[i].text, &seconds));
        assert_int_equal(seconds, rows[i].seconds);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(text_parse_duration(wrong[i], &seconds));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_file_gives_the_defaults),
        cmocka_unit_test(however_it_is_typed_it_means_the_same),
        cmocka_unit_test(paths_are_kept_whole),
        cmocka_unit_test(a_link_pattern_may_hold_colons_and_brackets),
        cmocka_unit_test(a_share_is_read_only_and_open_to_all_unless_it_says_otherwise),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(what_is_over_a_limit_or_not_text_is_refused),
        cmocka_unit_test(durations_are_read_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
