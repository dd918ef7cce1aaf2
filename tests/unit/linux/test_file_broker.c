#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/daemon/file_broker.h"
#include "lib/os/sandbox.h"

#define NO_LANDLOCK 1
#define CHECK(claim) \
    if (!(claim))    \
    return __LINE__

static const char *const names[] = {"key.pem", "cache", "named.pem", "letter", "target"};
static struct home home;
static struct error error;

static bool is_named(const struct config *config, const char *path)
{
    return config->port == CONFIG_PORT && strcmp(path, home_file(home.data, "named.pem").path) == 0;
}

static bool holds(const char *name, const char *text)
{
    struct buffer bytes = {0};
    bool same = file_read(home_file(home.data, name).path, 100, &bytes, &error) &&
                strcmp((const char *)bytes.data, text) == 0;
    buffer_free(&bytes);
    return same;
}

static bool replace(const char *name, const char *text)
{
    return file_replace(home_file(home.data, name).path, text, strlen(text), 0600, &error);
}

static bool was_refused(bool done)
{
    return !done && error.number == EACCES && error.cause == CAUSE_PERMISSION &&
           strstr(error.text, "confined");
}

/* A sandbox cannot be undone, so this runs in a child, and returns the line of a check that fails.
 */
static int check_confined(void)
{
    static const char *const writes[] = {"cache", "link", "dangling", NULL};
    static const struct file_broker_list list = {writes, is_named};
    CHECK(file_broker_start(&home, &list, sandbox_calls, &error));
    /* As on a kernel without Landlock, where only the calls are confined. */
    CHECK(was_refused(replace("letter", "new")));
    if (!sandbox_files(0, home.run))
        return NO_LANDLOCK;
    CHECK(holds("key.pem", "old"));
    CHECK(holds("named.pem", "old"));
    CHECK(replace("cache", "new") && holds("cache", "new"));
    CHECK(replace("cache", "") && holds("cache", ""));
    CHECK(file_remove(home_file(home.data, "cache").path, &error));
    CHECK(!holds("cache", "") && error.cause == CAUSE_NOT_FOUND);
    CHECK(replace("link", "new") && holds("link", "new"));
    CHECK(!holds("dangling", "") && error.cause == CAUSE_WRONG_TYPE);
    CHECK(!replace("dangling", "new") && error.cause == CAUSE_WRONG_TYPE);
    CHECK(was_refused(holds("letter", "old")));
    CHECK(was_refused(holds("run/../letter", "old")));
    CHECK(was_refused(replace("letter", "new")));
    CHECK(was_refused(replace("key.pem", "new")));
    CHECK(was_refused(replace("named.pem", "new")));
    CHECK(was_refused(file_remove(home_file(home.data, "key.pem").path, &error)));
    CHECK(was_refused(file_open(home_file(home.data, "key.pem").path, FILE_LOCK, &error) >= 0));
    file_broker_stop();
    return 0;
}

TEST(the_file_broker_serves_its_list_and_nothing_else)
{
    char folder[] = "/tmp/fourwire-broker-XXXXXX";
    assert_true(mkdtemp(folder) && home_find(&home, folder, &error) && home_prepare(&home, &error));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_true(replace(names[i], "old"));
    assert_int_equal(symlink("target", home_file(home.data, "link").path), 0);
    assert_int_equal(symlink("nowhere", home_file(home.data, "dangling").path), 0);
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(check_confined());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(holds("letter", "old") && holds("key.pem", "old"));
    assert_true(holds("target", WEXITSTATUS(status) == 0 ? "new" : "old"));
    assert_true(!holds("dangling/below", "") && error.cause == CAUSE_WRONG_TYPE);
    unlink(home_file(home.data, "link").path);
    unlink(home_file(home.data, "dangling").path);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unlink(home_file(home.data, names[i]).path);
    assert_true(rmdir(home.run) == 0 && rmdir(home.state) == 0 && rmdir(folder) == 0);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == NO_LANDLOCK && !getenv("CI")) {
        print_message("this kernel has no Landlock\n");
        skip();
    }
    assert_int_equal(WEXITSTATUS(status), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_broker_serves_its_list_and_nothing_else)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
