#include "tests/unit/unit.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/ipc/events.h"

#define BURST 5000 /* more than ZeroMQ's two queues and the socket between them hold */
#define PATIENCE_MS 60000

static struct loop *loop;
static struct events *events;
static uint64_t newest, seen;

static void stop(void *context)
{
    loop_stop(context);
}

static void publish(uint64_t serial)
{
    static char why[4096];
    struct msg_link link = {.why = memset(why, 'x', sizeof why - 1)};
    events_publish(events, &event_discovery_view,
                   &(struct msg_view){.links = {&link, 1}, .serial = serial});
}

/* The subscriber shares the loop, so it reads nothing during the burst. */
static void on_view(void *context, const void *body)
{
    (void)context;
    newest = ((const struct msg_view *)body)->serial;
    for (uint64_t serial = 2; !seen && serial <= BURST; serial++)
        publish(serial);
    seen++;
    if (newest == BURST)
        loop_stop(loop);
}

TEST(a_subscriber_that_fell_far_behind_still_gets_the_newest_event)
{
    struct home home = {.run = "/tmp/fourwire-events-XXXXXX"};
    struct error error;
    assert_non_null(mkdtemp(home.run));
    struct ipc *ipc = ipc_open(&home, &error);
    loop = loop_new(&error);
    events = events_open(ipc, loop, "discovery", &error);
    assert_true(events_subscribe(events, &event_discovery_view, on_view, NULL, &error));
    publish(1);
    loop_after(loop, PATIENCE_MS, stop, loop);
    loop_run(loop);
    loop_free(loop);
    events_close(events);
    ipc_close(ipc);
    unlink(home_file(home.run, "discovery.events").path);
    rmdir(home.run);
    assert_int_equal(newest, BURST);
    assert_true(seen < BURST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_subscriber_that_fell_far_behind_still_gets_the_newest_event)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
