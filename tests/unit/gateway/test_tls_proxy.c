/* The test is both the caller, on a TLS socket, and transfer, on the ring. */
#include <poll.h>
#include <signal.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/message_socket.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "proto/frame.h"
#include "services/gateway/tls_proxy.h"
#include "tests/unit/identities.h"

#define PATIENCE_MS 30000
#define MUCH ((size_t)8 << 20)

static struct identity identity;
static SSL_CTX *server, *client;
static struct connection connection;
static struct timed_io caller;
static struct ring *gateways, *transfers;
static pthread_t proxy;
static struct error error;
static uint8_t *sent, *received;

static void *run_proxy(void *unused)
{
    struct timed_io io = {connection.fd, connection.ssl, caller.deadline, -1};
    struct error problem;
    if (!timed_io_handshake(&io, &problem) || !tls_read_ahead(connection.ssl) ||
        !tls_gather_writes(connection.ssl))
        abort();
    tls_proxy_to_ring(&connection, gateways);
    return unused;
}

static int open_stream(void **state)
{
    (void)state;
    int wire[2], wakeup[2], memory;
    assert_true(socket_pair(wire));
    assert_true(message_socket_pair(wakeup, false));
    gateways = ring_create(wakeup[0], &memory, &error);
    transfers = ring_attach(wakeup[1], memory, &error);
    close(memory);
    connection = (struct connection){
        .fd = wire[0], .ssl = tls_server(server, wire[0]), .wakeup = wakeup_open()};
    caller = (struct timed_io){wire[1], tls_client(client, wire[1], identity.tls_sha256),
                               clock_ms() + PATIENCE_MS, -1};
    memset(received, 0, MUCH);
    assert_true(thread_start(&proxy, "tls stream", run_proxy, NULL, &error));
    return !timed_io_handshake(&caller, &error);
}

static int close_stream(void **state)
{
    (void)state;
    SSL_free(caller.ssl);
    if (caller.fd >= 0)
        close(caller.fd);
    if (transfers)
        ring_close(transfers);
    pthread_join(proxy, NULL);
    SSL_free(connection.ssl);
    close(connection.fd);
    wakeup_close(connection.wakeup);
    return 0;
}

/* False once the proxy has gone. */
static bool await_ring(size_t readable, size_t writable)
{
    if (!ring_arm(transfers, readable, writable))
        return true;
    if (poll(&(struct pollfd){ring_wakeup_fd(transfers), POLLIN, 0}, 1, PATIENCE_MS) != 1)
        abort();
    return ring_disarm(transfers, true);
}

static void ring_write(size_t size, uint64_t seed)
{
    for (size_t done = 0, room; done < size && await_ring(0, 1); done += room) {
        uint8_t *to = ring_writable(transfers, &room);
        size_t piece = 1 + unit_random(&seed, 300000);
        room = room < piece ? room : piece;
        room = room < size - done ? room : size - done;
        memcpy(to, sent + done, room);
        ring_produce(transfers, room);
    }
}

static size_t ring_read_to_end(void)
{
    size_t done = 0, size = 0;
    for (bool open = true; open || size; done += size) {
        open = await_ring(1, 0);
        const uint8_t *from = ring_readable(transfers, &size);
        assert_in_range(size, 0, MUCH - done);
        memcpy(received + done, from, size);
        ring_consume(transfers, size);
    }
    return done;
}

static void *write_and_close(void *size)
{
    ring_write(*(size_t *)size, 1);
    ring_close(transfers);
    transfers = NULL;
    return NULL;
}

TEST(what_transfer_wrote_before_closing_arrives)
{
    /* More than the socket holds, so that most is still in the ring at the close. */
    size_t size = RING_SIZE;
    write_and_close(&size);
    assert_true(timed_io_write(&caller, sent, MUCH, &error));
    assert_true(timed_io_read(&caller, received, size, &error));
    assert_memory_equal(received, sent, size);
    assert_int_equal(timed_io_read_some(&caller, received, 1, &error), 0);
    assert_int_equal(error.number, 0);
}

TEST(a_full_ring_one_way_does_not_stop_the_other)
{
    size_t size = MUCH;
    pthread_t transfer;
    assert_true(timed_io_write(&caller, sent, RING_SIZE + 50000, &error));
    assert_true(thread_start(&transfer, "transfer", write_and_close, &size, &error));
    assert_true(timed_io_read(&caller, received, size, &error));
    assert_memory_equal(received, sent, size);
    pthread_join(transfer, NULL);
}

static void *call_and_close(void *unused)
{
    struct error problem;
    if (!timed_io_write(&caller, sent, MUCH, &problem))
        abort();
    close(caller.fd);
    caller.fd = -1;
    return unused;
}

TEST(what_the_caller_wrote_arrives_though_it_reads_nothing)
{
    pthread_t thread;
    ring_write(RING_SIZE, 2);
    assert_true(thread_start(&thread, "caller", call_and_close, NULL, &error));
    assert_int_equal(ring_read_to_end(), MUCH);
    assert_memory_equal(received, sent, MUCH);
    pthread_join(thread, NULL);
}

TEST(the_largest_frame_arrives_behind_a_small_one)
{
    size_t size;
    assert_true(timed_io_write(&caller, sent, RING_SIZE + 50000, &error));
    do
        assert_true(await_ring(RING_SIZE, 0));
    while (ring_readable(transfers, &size), size < RING_SIZE);
    /* Long enough for the proxy to fall asleep. */
    clock_sleep_ms(50);
    ring_consume(transfers, RING_SIZE - FRAME_MAX + 1);
    do
        assert_true(await_ring(FRAME_MAX, 0));
    while (ring_readable(transfers, &size), size < FRAME_MAX);
}

TEST(one_byte_is_not_held_back_either_way)
{
    for (size_t i = 0, size; i < 2000; i++) {
        assert_true(timed_io_write(&caller, sent + i, 1, &error));
        do
            assert_true(await_ring(1, 0));
        while (ring_readable(transfers, &size), !size);
        assert_int_equal(*ring_readable(transfers, &size), sent[i]);
        ring_consume(transfers, 1);
        ring_write(1, i);
        assert_true(timed_io_read(&caller, received, 1, &error));
    }
}

TEST(cutting_ends_a_proxy_that_sleeps)
{
    connection.cut = true;
    wakeup_signal(connection.wakeup);
    assert_int_equal(ring_read_to_end(), 0);
}

static int set_up(void **state)
{
    (void)state;
    uint64_t seed = 7;
    signal(SIGPIPE, SIG_IGN);
    identities_make(&identity);
    server = tls_server_context(&identity, &error);
    client = tls_client_context(NULL, &error);
    sent = memory_zeroed(MUCH);
    received = memory_zeroed(MUCH);
    for (size_t i = 0; i < MUCH; i++)
        sent[i] = (uint8_t)unit_random(&seed, 256);
    return !server || !client;
}

static int tear_down(void **state)
{
    (void)state;
    free(sent);
    free(received);
    SSL_CTX_free(server);
    SSL_CTX_free(client);
    identity_free(&identity);
    return 0;
}

#define STREAM_TEST(name) cmocka_unit_test_setup_teardown(name, open_stream, close_stream)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STREAM_TEST(what_transfer_wrote_before_closing_arrives),
        STREAM_TEST(a_full_ring_one_way_does_not_stop_the_other),
        STREAM_TEST(what_the_caller_wrote_arrives_though_it_reads_nothing),
        STREAM_TEST(the_largest_frame_arrives_behind_a_small_one),
        STREAM_TEST(one_byte_is_not_held_back_either_way),
        STREAM_TEST(cutting_ends_a_proxy_that_sleeps),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
