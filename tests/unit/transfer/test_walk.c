#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "services/transfer/sender/walk.h"

#define FILES 600

/* Counts the deliveries that hold no file, and asks for no more. */
static bool refuse(void *context, struct items *items)
{
    *(size_t *)context += TAILQ_EMPTY(items) || TAILQ_FIRST(items)->entry.type == ENTRY_FOLDER;
    for (struct item *item; (item = TAILQ_FIRST(items));) {
        TAILQ_REMOVE(items, item, link);
        item_free(item);
    }
    return false;
}

TEST(a_walk_can_be_stopped_while_it_leaves_everything_out)
{
    char folder[] = "/tmp/fourwire-XXXXXX", names[FILES][64];
    assert_non_null(mkdtemp(folder));
    for (int i = 0; i < FILES; i++) {
        snprintf(names[i], sizeof names[i], "%s/%d.tmp", folder, i);
        assert_int_equal(close(creat(names[i], 0600)), 0);
    }
    size_t empty = 0;
    const char *glob = "*.tmp";
    struct msg_job_request request = {.exclude = {&glob, 1}, .cwd = ""};
    struct source_root root = {.base = folder, .inner = ".", .name = "t"};
    struct walk walk = {.filter = {.roots = &root, .root_count = 1, .request = &request},
                        .deliver = refuse,
                        .context = &empty};
    filter_init(&walk.filter);
    walk_tree(&walk);
    filter_free(&walk.filter);
    arena_free(&walk.link_groups);
    for (int i = 0; i < FILES; i++)
        unlink(names[i]);
    rmdir(folder);
    /* Once among the files, which stops it, and once at its end. */
    assert_int_equal(empty, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_can_be_stopped_while_it_leaves_everything_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
