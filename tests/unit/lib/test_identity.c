#include <sys/stat.h>

#include "lib/base/file.h"
#include "tests/unit/identities.h"

static struct error error;

TEST(a_key_is_private_and_never_replaced)
{
    struct home home;
    struct identity first, again;
    struct stat status;
    identities_make_home(&home);
    assert_false(identity_load(&first, &home, &error));
    assert_int_equal(error.fault, FAULT_USAGE);
    assert_contains(error.text, "fourwire init");
    assert_true(identity_create(&home, &error) && identity_load(&first, &home, &error));
    assert_int_equal(stat(home_file(home.data, "key.pem").path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);

    assert_true(file_replace(home_file(home.data, "cert.pem").path, "junk", 4, 0644, &error));
    assert_false(identity_load(&again, &home, &error));
    assert_true(identity_create(&home, &error) && identity_load(&again, &home, &error));
    assert_string_equal(first.tls_sha256, again.tls_sha256);

    assert_true(file_replace(home_file(home.data, "key.pem").path, "junk", 4, 0600, &error));
    assert_false(identity_create(&home, &error));
    assert_contains(error.text, "key.pem is not an Ed25519 key");
    identity_free(&first);
    identity_free(&again);
    identities_remove_home(&home);
}

TEST(a_link_to_a_key_that_is_out_of_reach_is_kept)
{
    struct home home;
    struct stat status;
    identities_make_home(&home);
    struct home_path key = home_file(home.data, "key.pem");
    assert_int_equal(symlink("unmounted/key.pem", key.path), 0);
    assert_false(identity_create(&home, &error));
    assert_contains(error.text, "key.pem is a link");
    assert_true(lstat(key.path, &status) == 0 && S_ISLNK(status.st_mode));
    identities_remove_home(&home);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_private_and_never_replaced),
        cmocka_unit_test(a_link_to_a_key_that_is_out_of_reach_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
