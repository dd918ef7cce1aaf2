#include "tests/unit/unit.h"

#include <poll.h>
#include <stdatomic.h>

#include "lib/base/clock.h"
#include "lib/daemon/workqueue.h"

#define WORKQUEUE 20
#define AT_ONCE 3

struct tally {
    struct loop *loop;
    struct workqueue *workqueue;
    atomic_int working, too_many, cancelled;
    int done;
};

static void work_a_while(void *context)
{
    struct tally *tally = context;
    tally->too_many += ++tally->working > AT_ONCE;
    clock_sleep_ms(2);
    tally->working--;
}

static void work_until_cancelled(void *context)
{
    struct tally *tally = context;
    struct pollfd cancel = {.fd = *workqueue_cancel_fd(tally->workqueue), .events = POLLIN};
    tally->cancelled += poll(&cancel, 1, 5000);
}

static void count_done(void *context)
{
    struct tally *tally = context;
    if (++tally->done == WORKQUEUE)
        loop_stop(tally->loop);
}

static void start_all(struct tally *tally, loop_fn *work)
{
    struct error error;
    tally->loop = loop_new(&error);
    tally->workqueue = workqueue_open(tally->loop, "test", AT_ONCE, &error);
    for (int i = 0; i < WORKQUEUE; i++)
        workqueue_run(tally->workqueue, work, count_done, tally);
    assert_int_equal(tally->done, 0);
}

TEST(workqueue_past_the_limit_wait_their_turn)
{
    struct tally tally = {0};
    start_all(&tally, work_a_while);
    loop_run(tally.loop);
    assert_int_equal(tally.too_many, 0);
    workqueue_close(tally.workqueue);
    loop_free(tally.loop);
}

TEST(closing_cuts_waits_short_and_finishes_every_task)
{
    struct tally tally = {0};
    start_all(&tally, work_until_cancelled);
    workqueue_close(tally.workqueue);
    assert_int_equal(tally.cancelled, WORKQUEUE);
    assert_int_equal(tally.done, WORKQUEUE);
    loop_free(tally.loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workqueue_past_the_limit_wait_their_turn),
        cmocka_unit_test(closing_cuts_waits_short_and_finishes_every_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
