#include "tests/unit/unit.h"

#include <stdlib.h>
#include <unistd.h>

#include "services/transfer/disk/journal.h"

TEST(a_torn_write_loses_only_its_own_checkpoint)
{
    char journal[] = "/tmp/fourwire-journal-XXXXXX";
    int fd = mkstemp(journal);
    struct arena arena = {0};
    struct error error;
    struct msg_range have = {0, 0};
    struct msg_journal_record record = {.path = "/inbox/film", .have = {&have, 1}}, read;
    for (have.end = 100; have.end <= 400; have.end += 100) {
        assert_true(journal_write(journal, &record, false, &error));
        assert_true(journal_read(journal, &read, &arena));
        assert_int_equal(read.have.items[0].end, have.end);
    }
    off_t half = lseek(fd, 0, SEEK_END) / 2;
    assert_int_equal(pwrite(fd, "torn", 4, 20), 4);
    assert_true(journal_read(journal, &read, &arena));
    assert_int_equal(read.have.items[0].end, 300);
    assert_int_equal(pwrite(fd, "torn", 4, half + 20), 4);
    assert_false(journal_read(journal, &read, &arena));
    close(fd);
    unlink(journal);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_torn_write_loses_only_its_own_checkpoint)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
