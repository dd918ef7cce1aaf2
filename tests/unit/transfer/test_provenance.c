#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "services/transfer/disk/provenance.h"

#define PATHS 5000
#define ROUNDS 30

TEST(a_folder_that_is_sent_again_and_again_keeps_its_records_small)
{
    struct home home = {.state = "/tmp/fourwire-provenance-XXXXXX"};
    assert_non_null(mkdtemp(home.state));
    struct provenance desk = {&home, "/inbox", "desk", .lock = PTHREAD_MUTEX_INITIALIZER};
    struct home_path name = home_file(home.state, "file");
    char path[16];
    struct provenance_file file = {path, open(name.path, O_WRONLY | O_CREAT, 0600), "", false};
    struct buffer batch = {0};
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(ftruncate(file.fd, round), 0);
        for (int i = 0; i < PATHS; i++) {
            snprintf(path, sizeof path, "d/%d", i);
            assert_true(i % 100 || !provenance_has(&desk, file));
            provenance_add(&desk, file, &batch);
        }
        provenance_store(&desk, &batch, false);
        for (int i = round; i < PATHS; i += 50) {
            snprintf(path, sizeof path, "d/%d", i);
            assert_true(provenance_has(&desk, file));
        }
    }
    glob_t shards;
    struct stat status;
    assert_int_equal(glob(home_file(home.state, "senders/*").path, 0, NULL, &shards), 0);
    assert_int_equal(shards.gl_pathc, 1);
    assert_int_equal(stat(shards.gl_pathv[0], &status), 0);
    assert_in_range(status.st_size, 16 * PATHS, 16 * PATHS * 5);
    assert_int_equal(unlink(shards.gl_pathv[0]) | unlink(name.path) | close(file.fd) |
                         rmdir(home_file(home.state, "senders").path) | rmdir(home.state),
                     0);
    globfree(&shards);
    buffer_free(&batch);
    provenance_free(&desk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_that_is_sent_again_and_again_keeps_its_records_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
