/* Calls and events over real sockets, with a stand-in for discovery on a second thread. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/ipc/call.h"
#include "lib/os/thread.h"
#include "tests/unit/unit.h"

#define PATIENCE_MS 20000

static char folder[32];
static struct arena arena;
static struct error error;
static struct ipc *ipc;
static struct ipc_caller caller;

static struct {
    int lock;
    pthread_t thread;
    struct loop *loop;
    struct events *events;
    struct call_server *calls;
    struct call *held;
} server;

static void release_lock(void)
{
    if (server.lock >= 0)
        close(server.lock);
    server.lock = -1;
}

/* The peer's name in a `refresh` says what to do; any other comes back in the reply. */
static void dispatch(void *context, const struct method *method, struct call *call)
{
    (void)context, (void)method;
    const char *name = ((const struct msg_peer_name *)call_request(call))->peer;
    struct msg_view view = {.peers = {&(struct msg_peer){.name = name}, 1}};
    if (server.held)
        call_reply(server.held, NULL);
    server.held = NULL;
    if (strcmp(name, "die") == 0)
        release_lock();
    if (strcmp(name, "fail") == 0)
        call_fail(call, &(struct error){.fault = FAULT_UNTRUSTED,
                                        .cause = CAUSE_PEER_TOO_OLD,
                                        .text = "no trust"});
    else if (strcmp(name, "hold") == 0 || strcmp(name, "die") == 0)
        server.held = call;
    else
        call_reply(call, &view);
}

static void *serve(void *loop)
{
    loop_run(loop);
    return NULL;
}

static void stop(void *loop)
{
    loop_stop(loop);
}

static void start_server(const char *published)
{
    server.lock = ipc_claim(ipc, "discovery", &error);
    server.loop = loop_new(&error);
    server.events = events_open(ipc, server.loop, "discovery", &error);
    server.calls =
        call_server_open(ipc, server.loop, server.events, "discovery", dispatch, NULL, &error);
    assert_true(server.lock >= 0 && server.calls);
    events_publish(server.events, &event_discovery_view,
                   &(struct msg_view){.peers = {&(struct msg_peer){.name = published}, 1}});
    assert_true(thread_start(&server.thread, "server", serve, server.loop, &error));
}

static void stop_server(void)
{
    loop_post(server.loop, stop, server.loop);
    pthread_join(server.thread, NULL);
    if (server.held)
        call_reply(server.held, NULL);
    server.held = NULL;
    loop_free(server.loop);
    call_server_close(server.calls);
    events_close(server.events);
    release_lock();
}

/* The run folder's path is far longer than a Unix socket's may be. */
static int set_up(void **state)
{
    (void)state;
    struct home home;
    snprintf(folder, sizeof folder, "/tmp/fw-ipc-XXXXXX");
    assert_non_null(mkdtemp(folder));
    assert_true(home_find(&home, arena_format(&arena, "%s/%0200d", folder, 0), &error));
    assert_true(home_prepare(&home, &error));
    ipc = ipc_open(&home, &error);
    caller = (struct ipc_caller){
        .ipc = ipc, .arena = &arena, .error = &error, .timeout_ms = PATIENCE_MS};
    start_server("first");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    stop_server();
    ipc_close(ipc);
    arena_free(&arena);
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *ask(const char *name)
{
    struct msg_view view;
    if (!ipc_discovery_refresh(&caller, &(struct msg_peer_name){name}, &view))
        return error.text;
    return view.peers.count ? view.peers.items[0].name : "an empty reply";
}

TEST(replies_and_errors_reach_the_caller)
{
    assert_string_equal(ask("nas"), "nas");
    assert_string_equal(ask("fail"), "no trust");
    assert_int_equal(error.fault, FAULT_UNTRUSTED);
    assert_int_equal(error.cause, CAUSE_PEER_TOO_OLD);
    const char *refusal = ask(arena_format(&arena, "%064d", 0));
    assert_contains(refusal, "peer has 64 bytes");
    assert_int_equal(error.fault, FAULT_USAGE);
}

TEST(a_late_reply_is_not_taken_for_the_next)
{
    caller.timeout_ms = 100;
    const char *outcome = ask("hold");
    assert_contains(outcome, "did not answer");
    assert_int_equal(error.cause, CAUSE_TIMED_OUT);
    caller.timeout_ms = PATIENCE_MS;
    assert_string_equal(ask("next"), "next");
}

TEST(a_service_that_dies_or_is_absent_is_named)
{
    const char *outcome = ask("die");
    assert_contains(outcome, "discovery stopped before it answered");
    outcome = ask("nas");
    assert_contains(outcome, "discovery is not running");
    assert_int_equal(error.fault, FAULT_DOWN);
}

TEST(a_service_runs_once)
{
    assert_int_equal(ipc_claim(ipc, "discovery", &error), -1);
    assert_contains(error.text, "already running");
    assert_string_equal(ask("nas"), "nas");
}

static const char *snapshots = "";

static void on_view(void *loop, const void *body)
{
    const char *name = ((const struct msg_view *)body)->peers.items[0].name;
    snapshots = arena_format(&arena, "%s%s ", snapshots, name);
    if (strcmp(name, "first") == 0) {
        stop_server();
        start_server("second");
    } else {
        loop_stop(loop);
    }
}

/* Both are published before anyone listens, and both have sequence number 1. */
TEST(a_subscriber_gets_a_snapshot_from_each_run_of_the_publisher)
{
    struct loop *loop = loop_new(&error);
    struct events *events = events_open(ipc, loop, "router", &error);
    assert_true(events_subscribe(events, &event_discovery_view, on_view, loop, &error));
    loop_after(loop, PATIENCE_MS, stop, loop);
    loop_run(loop);
    loop_free(loop);
    events_close(events);
    assert_string_equal(snapshots, "first second ");
}

int main(void)
{
#define WITH_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_SERVER(replies_and_errors_reach_the_caller),
        WITH_SERVER(a_late_reply_is_not_taken_for_the_next),
        WITH_SERVER(a_service_that_dies_or_is_absent_is_named),
        WITH_SERVER(a_service_runs_once),
        WITH_SERVER(a_subscriber_gets_a_snapshot_from_each_run_of_the_publisher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
