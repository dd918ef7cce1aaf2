#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/os/loop.h"
#include "lib/os/thread.h"
#include "tests/unit/unit.h"

#define POSTS 10000

static struct loop *loop;
static char trace[16];
static int pipes[2][2];
static char posts[POSTS];
static size_t posts_run;

static int set_up(void **state)
{
    (void)state;
    memset(trace, 0, sizeof trace);
    loop = loop_new(&(struct error){0});
    return !loop;
}

static int tear_down(void **state)
{
    (void)state;
    loop_free(loop);
    return 0;
}

/* A full stop also stops the loop. */
static void note(void *letter)
{
    trace[strlen(trace)] = *(char *)letter;
    if (*(char *)letter == '.')
        loop_stop(loop);
}

TEST(timers_run_in_order_and_can_be_moved_or_cancelled)
{
    static char moved[] = "m", cancelled[] = "c";
    int64_t began = clock_ms();
    loop_after(loop, 1, note, moved);
    loop_after(loop, 1, note, cancelled);
    loop_after(loop, 5, note, "a");
    loop_after(loop, 5, note, "b");
    loop_after(loop, 10, note, moved);
    loop_after(loop, 20, note, ".");
    loop_cancel(loop, note, cancelled);
    loop_run(loop);
    assert_string_equal(trace, "abm.");
    assert_true(clock_ms() - began >= 20);
}

static void unwatch_both(void *letter)
{
    note(letter);
    loop_unwatch(loop, pipes[0][0]);
    loop_unwatch(loop, pipes[1][0]);
    loop_after(loop, 5, note, ".");
}

TEST(a_watch_removed_by_another_is_not_called)
{
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pipe(pipes[i]), 0);
        close(pipes[i][1]);
        loop_watch(loop, pipes[i][0], unwatch_both, "w");
    }
    loop_run(loop);
    assert_string_equal(trace, "w.");
    close(pipes[0][0]);
    close(pipes[1][0]);
}

static void count_post(void *post)
{
    assert_ptr_equal(post, &posts[posts_run++]);
}

static void *post_all(void *unused)
{
    for (size_t i = 0; i < POSTS; i++)
        loop_post(loop, count_post, &posts[i]);
    loop_post(loop, note, ".");
    return unused;
}

static void spin(void *context)
{
    loop_after(loop, 0, spin, context);
}

TEST(posts_from_a_thread_run_in_order_beside_a_busy_timer)
{
    pthread_t thread;
    spin(NULL);
    assert_true(thread_start(&thread, "poster", post_all, NULL, &(struct error){0}));
    loop_run(loop);
    pthread_join(thread, NULL);
    assert_int_equal(posts_run, POSTS);
}

static void post_note(void *letter)
{
    loop_post(loop, note, letter);
}

TEST(draining_runs_what_posts_post)
{
    loop_post(loop, post_note, "b");
    loop_post(loop, note, "a");
    loop_drain(loop);
    assert_string_equal(trace, "ab");
}

int main(void)
{
#define WITH_LOOP(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_LOOP(timers_run_in_order_and_can_be_moved_or_cancelled),
        WITH_LOOP(a_watch_removed_by_another_is_not_called),
        WITH_LOOP(posts_from_a_thread_run_in_order_beside_a_busy_timer),
        WITH_LOOP(draining_runs_what_posts_post),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
