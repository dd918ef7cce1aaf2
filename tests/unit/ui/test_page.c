#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "ui/auth.h"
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
        cmocka_unit_test(labels_are_escaped_and_counters_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
