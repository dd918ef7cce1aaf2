#include "cli/service/resolver.h"
#include "lib/base/memory.h"
#include "tests/unit/unit.h"

#define OURS " fourwire [NOTFOUND=return]"

TEST(only_the_hosts_line_changes_and_it_changes_back)
{
    static const char *const rows[][2] = {
        {"passwd: files\nhosts:   files dns\nrpc: db\n",
         "passwd: files\nhosts:   files" OURS " dns\nrpc: db\n"},
        {"# hosts: files\n\n  hosts : resolve [!UNAVAIL=return] files",
         "# hosts: files\n\n  hosts :" OURS " resolve [!UNAVAIL=return] files"},
        {"hosts:\tfiles\r\n", "hosts:\tfiles" OURS "\r\n"},
        {"hosts: files", "hosts: files" OURS},
        {"hosts: files [SUCCESS=continue] dns\n", "hosts:" OURS " files [SUCCESS=continue] dns\n"},
        {"hosts: dns #" OURS "\n", "hosts:" OURS " dns #" OURS "\n"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (size_t from = 0; from < 2; from++) {
            assert_string_equal(resolver_edit_switch(rows[i][from], true, &arena), rows[i][1]);
            assert_string_equal(resolver_edit_switch(rows[i][from], false, &arena), rows[i][0]);
        }
    }
    assert_string_equal(resolver_edit_switch("hosts:dns", true, &arena), "hosts:" OURS " dns");
    assert_null(resolver_edit_switch("passwd: files\nhostsx: dns\n", true, &arena));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_hosts_line_changes_and_it_changes_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
