#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "ui/auth.h"
#include "ui/command_line.h"
#include "ui/metrics.h"

TEST(only_local_names_are_hosts)
{
    static const char *const good[] = {"127.0.0.1", "127.0.0.1:80", "LocalHost:9201", "[::1]:1"};
    static const char *const bad[] = {NULL,
                                      "",
                                      "example.test",
                                      "localhost.example.test",
                                      "127.0.0.1.example.test",
                                      "127.0.0.10",
                                      "localhost:",
                                      "localhost:80@example.test"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(auth_host_is_local(good[i]));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(auth_host_is_local(bad[i]));
}

TEST(only_the_whole_token_passes)
{
    assert_true(auth_has_token("abcd", "Bearer abcd", NULL));
    assert_true(auth_has_token("abcd", NULL, "abcd"));
    assert_false(auth_has_token("abcd", NULL, NULL));
    assert_false(auth_has_token("abcd", "Bearer ", NULL));
    assert_false(auth_has_token("abcd", "abcd", NULL));
    assert_false(auth_has_token("abcd", NULL, "abc"));
    assert_false(auth_has_token("abcd", NULL, "abcde"));
    assert_false(auth_has_token("abcd", NULL, "abce"));
}

TEST(only_the_page_is_its_own_origin)
{
    const char *host = "127.0.0.1:9201";
    assert_true(auth_is_own_origin(host, "http://127.0.0.1:9201", "same-origin", true));
    assert_true(auth_is_own_origin(host, NULL, NULL, false));
    assert_false(auth_is_own_origin(host, NULL, NULL, true));
    assert_false(auth_is_own_origin(host, NULL, "same-site", false));
    static const char *const others[] = {"null",
                                         "http://127.0.0.1:9202",
                                         "http://127.0.0.1:92011",
                                         "https://127.0.0.1:9201",
                                         "http://example.test",
                                         ""};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(auth_is_own_origin(host, others[i], NULL, false));
}

static bool build(const char *request, struct buffer *words)
{
    json_t *json = json_loads(request, 0, NULL);
    assert_non_null(json);
    words->size = 0;
    bool ok = command_line_build(json, words, &(struct error){0});
    json_decref(json);
    return ok;
}

TEST(the_page_gives_only_its_own_commands_and_options)
{
    static const char expected[] =
        "fourwire\0send\0--json\0--detach\0--exclude=a\0--exclude=b\0--\0--command=x\0\xff:";
    struct buffer words = {0};
    assert_true(
        build("{\"command\":\"send\",\"options\":{\"detach\":true,\"exclude\":[\"a\",\"b\"]},"
              "\"arguments\":[\"--command=x\",\"\\\\xff:\"]}",
              &words));
    assert_int_equal(words.size, sizeof expected);
    assert_memory_equal(words.data, expected, sizeof expected);
    static const char *const refused[] = {
        "{}",
        "{\"command\":\"ticket\"}",
        "{\"command\":\"send\",\"options\":{\"command\":\"true\"}}",
        "{\"command\":\"send\",\"options\":{\"name\":true}}",
        "{\"command\":\"send\",\"options\":{\"name=\":true}}",
        "{\"command\":\"send\",\"options\":{\"mirror force\":true}}",
        "{\"command\":\"send\",\"options\":{\"\":true}}",
        "{\"command\":\"send\",\"options\":{\"mirror\":false}}",
        "{\"command\":\"ls\",\"arguments\":[1]}",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(build(refused[i], &words));
    buffer_free(&words);
}

TEST(labels_are_escaped_and_counters_exact)
{
    struct msg_wire_total wire = {"nas", "a\"b\\\n", "wifi", .sent = 123456789012345};
    struct buffer text = {0};
    metrics_format(&(struct snapshot){.jobs.wires = {&wire, 1}}, &text);
    buffer_add(&text, "", 1);
    assert_non_null(
        strstr((char *)text.data,
               "\nfourwire_wire_bytes_total{peer=\"nas\",interface=\"a\\\"b\\\\\\\\x0a\","
               "link=\"wifi\",direction=\"out\"} 123456789012345\n"));
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_local_names_are_hosts),
        cmocka_unit_test(only_the_whole_token_passes),
        cmocka_unit_test(only_the_page_is_its_own_origin),
        cmocka_unit_test(the_page_gives_only_its_own_commands_and_options),
        cmocka_unit_test(labels_are_escaped_and_counters_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
