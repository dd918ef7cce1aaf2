/* Where packets wait in the dataplane: the backlog, the turns of threads, and the loop's inbox. */
#include <sched.h>
#include <stdatomic.h>

#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "services/mesh/dataplane/backlog.h"
#include "services/mesh/dataplane/inbox.h"
#include "services/mesh/dataplane/turns.h"
#include "services/mesh/forward/wire.h"
#include "tests/unit/unit.h"

#define MS INT64_C(1000000)
#define QUANTUM ((size_t)4 * TUNNEL_MTU)

static struct backlog_pool *pool;
static struct backlog *backlog;
static struct error error;

struct taken {
    uint32_t flow, number;
};

static int make_backlog(void **state)
{
    (void)state;
    pool = backlog_pool_new();
    backlog = backlog_new(pool);
    return 0;
}

static int free_backlog(void **state)
{
    (void)state;
    backlog_free(backlog);
    backlog_pool_free(pool);
    return 0;
}

static void add(struct backlog *to, uint32_t flow, uint32_t number, size_t size, int64_t now_ns)
{
    uint8_t packet[TUNNEL_MTU] = {0};
    memcpy(packet, &(struct taken){flow, number}, sizeof(struct taken));
    backlog_add(to, packet, size, flow, now_ns);
}

/* Flow 0 if nothing waits. */
static struct taken take(struct backlog *from, int64_t now_ns)
{
    uint8_t packet[TUNNEL_MTU];
    struct taken taken = {0};
    if (backlog_take(from, packet, QUANTUM, now_ns))
        memcpy(&taken, packet, sizeof taken);
    return taken;
}

TEST(a_sparse_flow_passes_bulk_ones_and_each_stays_in_order)
{
    uint32_t next[4] = {0};
    for (uint32_t i = 0; i < 500; i++)
        for (uint32_t flow = 1; flow <= 2; flow++)
            add(backlog, flow, i, TUNNEL_MTU, 0);
    for (size_t i = 0; i < 1000; i++) {
        if (i % 50 == 49) {
            add(backlog, 3, next[3]++, 100, 0);
            assert_int_equal(take(backlog, 0).flow, 3);
        }
        struct taken taken = take(backlog, 0);
        assert_int_equal(taken.number, next[taken.flow]++);
        assert_in_range(next[1] + 8, next[2], next[2] + 16);
    }
    assert_int_equal(take(backlog, 0).flow, 0);
    assert_int_equal(backlog_pool_dropped(pool), 0);
}

TEST(a_flow_cannot_starve_others_by_always_seeming_new)
{
    size_t bulk = 0;
    for (uint32_t i = 0; i < 1000; i++)
        add(backlog, 1, i, TUNNEL_MTU, 0);
    for (uint32_t i = 0; i < 1000; i++) {
        if (backlog_count(backlog) == 1000 - bulk)
            add(backlog, 2, i, TUNNEL_MTU, 0);
        bulk += take(backlog, 0).flow == 1;
    }
    assert_true(bulk >= 500);
}

/* The wire takes a packet a millisecond, and as many arrive, so only drops shorten the queue. */
TEST(a_standing_queue_is_worn_down_but_a_burst_is_spared)
{
    uint32_t sent = 0;
    while (sent < 90)
        add(backlog, 1, sent++, TUNNEL_MTU, 0);
    for (int64_t now = 0; take(backlog, now).flow;)
        now += MS;
    assert_int_equal(backlog_pool_dropped(pool), 0);

    for (size_t i = 0; i < 50; i++)
        add(backlog, 1, sent++, TUNNEL_MTU, 1000 * MS);
    for (int64_t now = 1000 * MS; now < 5000 * MS; now += MS) {
        add(backlog, 1, sent++, TUNNEL_MTU, now);
        assert_int_equal(take(backlog, now).flow, 1);
    }
    assert_in_range(backlog_count(backlog), 1, BACKLOG_TARGET_NS / MS);
    assert_int_equal(backlog_pool_dropped(pool), 50 - backlog_count(backlog));
}

TEST(a_flood_loses_its_own_packets_and_leaves_room_for_other_tunnels)
{
    struct backlog *other = backlog_new(pool);
    add(backlog, 1, 7, 100, 0);
    for (uint32_t i = 0; i < 3 * BACKLOG_SLOTS; i++)
        add(backlog, 2, i, TUNNEL_MTU, 0);
    assert_in_range(backlog_count(backlog), BACKLOG_SLOTS / 4, BACKLOG_SLOTS / 2);
    assert_int_equal(backlog_pool_dropped(pool), 3 * BACKLOG_SLOTS + 1 - backlog_count(backlog));
    for (uint32_t i = 0; i < 1000; i++)
        add(other, 1, i, TUNNEL_MTU, 0);
    assert_int_equal(backlog_count(other), 1000);
    backlog_pool_rest(pool);
    assert_int_equal(take(backlog, 0).number, 7);
    backlog_free(other);
}

#define BATCHES 4000
#define FLOWS 5

static struct turns turns;
static atomic_uint_fast64_t last_of_flow[FLOWS];
static atomic_bool disorder;

static void *run_batches(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    for (size_t i = 0; i < BATCHES; i++) {
        uint64_t ticket = turns_take(&turns), lanes = unit_random(&seed, 1 << FLOWS);
        if (unit_random(&seed, 40) == 0)
            sched_yield();
        turns_wait(&turns, ticket, lanes);
        for (uint32_t flow = 0; flow < FLOWS; flow++)
            if (lanes & turns_lane(flow) && atomic_exchange(&last_of_flow[flow], ticket) > ticket)
                disorder = true;
        turns_finish(&turns, ticket);
    }
    return NULL;
}

TEST(batches_that_share_a_flow_leave_in_the_order_of_their_tickets)
{
    pthread_t threads[TURNS_OPEN_MAX + 2];
    turns_init(&turns);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(thread_start(&threads[i], "turns", run_batches, (void *)i, &error));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_false(disorder);
    assert_int_equal(turns.oldest, BATCHES * COUNT_OF(threads));
    turns_destroy(&turns);
}

TEST(a_batch_of_other_flows_does_not_wait)
{
    turns_init(&turns);
    uint64_t slow = turns_take(&turns), quick = turns_take(&turns);
    turns_wait(&turns, slow, turns_lane(1));
    turns_wait(&turns, quick, turns_lane(2));
    turns_finish(&turns, quick);
    assert_int_equal(turns.oldest, slow);
    turns_finish(&turns, slow);
    assert_int_equal(turns.oldest, turns.next);
    turns_destroy(&turns);
}

static size_t datagrams_read, packets_read[2];

static void on_ike(void *context, const struct tunnel_path *path, const uint8_t *bytes, size_t size)
{
    (void)context, (void)path, (void)bytes;
    assert_int_equal(size, 1001);
    datagrams_read++;
}

static void on_packet(void *context, unsigned from, const uint8_t *packet, size_t size, int64_t ns)
{
    (void)context, (void)size;
    assert_int_equal(wire_get32(packet), packets_read[from]);
    assert_int_equal(ns, packets_read[from]++);
}

static void on_broken(void *loop)
{
    loop_stop(loop);
}

static size_t post_packets(struct inbox *inbox, unsigned from, size_t most)
{
    uint8_t packet[999] = {0};
    size_t count = 0;
    while (count < most && inbox_packet(inbox, from, packet, sizeof packet, (int64_t)count))
        wire_put32(packet, (uint32_t)++count);
    return count;
}

TEST(floods_fill_only_their_own_share_of_the_inbox)
{
    struct loop *loop = loop_new(&error);
    struct dataplane_hooks hooks = {on_ike, on_packet, NULL, on_broken, loop};
    struct inbox *inbox = inbox_open(loop, &hooks, &error);
    static const uint8_t junk[1001];
    size_t taken = 0;
    for (uint32_t i = 0; i < 20000; i++) {
        struct tunnel_path path = {.remote.family = AF_INET};
        wire_put32(path.remote.bytes, i < 10000 ? 0 : i);
        taken += inbox_ike(inbox, &path, junk, sizeof junk);
        assert_true(taken * sizeof junk <= (i < 10000 ? INBOX_ADDRESS_SHARE : INBOX_ROOM));
    }
    size_t greedy = post_packets(inbox, 0, 10000);
    assert_in_range(greedy, 100, INBOX_PORT_SHARE / 999);
    assert_int_equal(post_packets(inbox, 1, 100), 100);
    inbox_broken(inbox);
    loop_run(loop);
    assert_int_equal(datagrams_read, taken);
    assert_int_equal(packets_read[0], greedy);
    assert_int_equal(packets_read[1], 100);
    assert_int_equal(post_packets(inbox, 0, 10000), greedy);
    inbox_close(inbox);
    loop_free(loop);
}

#define BACKLOG_TEST(name) cmocka_unit_test_setup_teardown(name, make_backlog, free_backlog)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BACKLOG_TEST(a_sparse_flow_passes_bulk_ones_and_each_stays_in_order),
        BACKLOG_TEST(a_flow_cannot_starve_others_by_always_seeming_new),
        BACKLOG_TEST(a_standing_queue_is_worn_down_but_a_burst_is_spared),
        BACKLOG_TEST(a_flood_loses_its_own_packets_and_leaves_room_for_other_tunnels),
        cmocka_unit_test(batches_that_share_a_flow_leave_in_the_order_of_their_tickets),
        cmocka_unit_test(a_batch_of_other_flows_does_not_wait),
        cmocka_unit_test(floods_fill_only_their_own_share_of_the_inbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
