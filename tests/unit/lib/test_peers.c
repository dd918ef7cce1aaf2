#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/node/peers.h"
#include "tests/unit/unit.h"

static struct home home;
static struct arena arena;
static struct error error;

static int make_home(void **state)
{
    (void)state;
    char folder[] = "/tmp/fourwire-peers-XXXXXX";
    return !mkdtemp(folder) || !home_find(&home, folder, &error);
}

static int remove_home(void **state)
{
    (void)state;
    unlink(home_file(home.data, "peers.json").path);
    unlink(home_file(home.data, "peers.lock").path);
    unlink(home_file(home.data, "removed-peers.json").path);
    return rmdir(home.data);
}

static bool add(const char *name, int key, uint64_t port)
{
    struct msg_endpoint endpoint = {"10.0.0.1", "wifi", "card"};
    struct msg_peer peer = {name, arena_format(&arena, "%064x", key), port,
                            .endpoints = {&endpoint, 1}};
    return peers_add(&home, &peer, PEERS_AS_BEFORE, &error);
}

static struct peers load(void)
{
    struct peers peers;
    assert_true(peers_load(&home, &peers, &arena, &error));
    return peers;
}

static void store(const char *text)
{
    assert_true(
        file_replace(home_file(home.data, "peers.json").path, text, strlen(text), 0600, &error));
}

TEST(a_peer_is_added_updated_and_removed)
{
    assert_int_equal(load().count, 0);
    assert_true(add("nas", 1, 10) && add("pi", 2, 20) && add("store", 1, 30));
    struct peers peers = load();
    assert_int_equal(peers.count, 2);
    assert_null(peers_by_name(&peers, "nas"));
    assert_int_equal(peers_by_name(&peers, "STORE")->port, 30);
    assert_string_equal(peers.items[1].endpoints.items[0].address, "10.0.0.1");
    assert_ptr_equal(peers_by_key(&peers, arena_format(&arena, "%064x", 2)), &peers.items[1]);

    assert_false(peers_remove(&home, "stor", &error));
    assert_contains(error.text, "did you mean 'store'?");
    assert_false(peers_remove(&home, "laptop", &error));
    assert_contains(error.text, "paired: store, pi");
    assert_true(peers_remove(&home, "store", &error));
    assert_string_equal(load().items[0].name, "pi");
}

TEST(a_name_never_passes_to_another_key)
{
    assert_true(add("nas", 1, 10));
    assert_false(add("NAS", 2, 20));
    assert_int_equal(error.fault, FAULT_USAGE);
    assert_false(add("a/b", 2, 20));
    assert_int_equal(load().count, 1);
    assert_int_equal(load().items[0].port, 10);
}

TEST(changes_at_the_same_time_are_all_kept)
{
    enum {
        WRITERS = 6
    };
    for (int i = 0; i < WRITERS; i++) {
        if (fork() == 0)
            _exit(!add(arena_format(&arena, "n%d", i), i, 1));
    }
    for (int i = 0, status; i < WRITERS; i++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_int_equal(load().count, WRITERS);
}

TEST(the_first_format_stays_readable)
{
    store(arena_format(&arena,
                       "{\"version\": 1, \"peers\": [{\"name\": \"nas\", \"tls_sha256\": \"%064x\","
                       " \"port\": 5201, \"endpoints\": [], \"later\": true}]}",
                       1));
    assert_int_equal(load().items[0].port, 5201);
}

TEST(a_file_that_cannot_be_read_is_not_overwritten)
{
    static const char *const rows[][2] = {
        {"{\"version\": 2}", "later release"},
        {"{\"version\": 1, \"peers\": [", "line 1"},
        {"[]", "not a list"},
        {"{\"version\": 1, \"peers\": [{\"name\": \"nas\"}]}", "tls_sha256"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        store(rows[i][0]);
        assert_false(add("pi", 2, 20));
        assert_contains(error.text, rows[i][1]);
        assert_false(peers_load(&home, &(struct peers){0}, &arena, &error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_peer_is_added_updated_and_removed, make_home,
                                        remove_home),
        cmocka_unit_test_setup_teardown(a_name_never_passes_to_another_key, make_home, remove_home),
        cmocka_unit_test_setup_teardown(changes_at_the_same_time_are_all_kept, make_home,
                                        remove_home),
        cmocka_unit_test_setup_teardown(the_first_format_stays_readable, make_home, remove_home),
        cmocka_unit_test_setup_teardown(a_file_that_cannot_be_read_is_not_overwritten, make_home,
                                        remove_home),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
