/* Where packets wait in the dataplane: fq_codel, flow_order and control_queue. */
#include <sched.h>
#include <stdatomic.h>

#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "services/mesh/dataplane/control_queue.h"
#include "services/mesh/dataplane/flow_order.h"
#include "services/mesh/dataplane/fq_codel.h"
#include "services/mesh/forward/big_endian.h"
#include "tests/unit/unit.h"

#define MS INT64_C(1000000)
#define QUANTUM ((size_t)4 * TUNNEL_MTU)

static struct fq_codel_pool *pool;
static struct fq_codel *fq;
static struct error error;

struct taken {
    uint32_t flow, number;
};

static int make_queue(void **state)
{
    (void)state;
    pool = fq_codel_pool_new();
    fq = fq_codel_new(pool);
    return 0;
}

static int free_queue(void **state)
{
    (void)state;
    fq_codel_free(fq);
    fq_codel_pool_free(pool);
    return 0;
}

static void add(struct fq_codel *to, uint32_t flow, uint32_t number, size_t size, int64_t now_ns)
{
    uint8_t packet[TUNNEL_MTU] = {0};
    memcpy(packet, &(struct taken){flow, number}, sizeof(struct taken));
    fq_codel_add(to, packet, size, flow, now_ns);
}

/* Flow 0 if nothing waits. */
static struct taken take(struct fq_codel *from, int64_t now_ns)
{
    uint8_t packet[TUNNEL_MTU];
    struct taken taken = {0};
    if (fq_codel_take(from, packet, QUANTUM, now_ns))
        memcpy(&taken, packet, sizeof taken);
    return taken;
}

/* Empties it. At time 0 nothing is late, so nothing is dropped on the way. */
static size_t take_all(struct fq_codel *from)
{
    size_t count = 0;
    while (take(from, 0).flow)
        count++;
    return count;
}

TEST(a_sparse_flow_passes_bulk_ones_and_each_stays_in_order)
{
    uint32_t next[4] = {0};
    for (uint32_t i = 0; i < 500; i++)
        for (uint32_t flow = 1; flow <= 2; flow++)
            add(fq, flow, i, TUNNEL_MTU, 0);
    for (size_t i = 0; i < 1000; i++) {
        if (i % 50 == 49) {
            add(fq, 3, next[3]++, 100, 0);
            assert_int_equal(take(fq, 0).flow, 3);
        }
        struct taken taken = take(fq, 0);
        assert_int_equal(taken.number, next[taken.flow]++);
        assert_in_range(next[1] + 8, next[2], next[2] + 16);
    }
    assert_int_equal(take(fq, 0).flow, 0);
    assert_int_equal(fq_codel_pool_dropped(pool), 0);
}

TEST(a_flow_cannot_starve_others_by_always_seeming_new)
{
    size_t bulk = 0;
    for (uint32_t i = 0; i < 1000; i++)
        add(fq, 1, i, TUNNEL_MTU, 0);
    for (uint32_t i = 0, taken = 2; i < 1000; i++) {
        if (taken == 2)
            add(fq, 2, i, TUNNEL_MTU, 0);
        taken = take(fq, 0).flow;
        bulk += taken == 1;
    }
    assert_true(bulk >= 500);
}

/* The wire takes a packet a millisecond, and as many arrive, so only drops shorten the queue. */
TEST(a_standing_queue_is_worn_down_but_a_burst_is_spared)
{
    uint32_t sent = 0;
    while (sent < 90)
        add(fq, 1, sent++, TUNNEL_MTU, 0);
    for (int64_t now = 0; take(fq, now).flow;)
        now += MS;
    assert_int_equal(fq_codel_pool_dropped(pool), 0);

    for (size_t i = 0; i < 50; i++)
        add(fq, 1, sent++, TUNNEL_MTU, 1000 * MS);
    for (int64_t now = 1000 * MS; now < 5000 * MS; now += MS) {
        add(fq, 1, sent++, TUNNEL_MTU, now);
        assert_int_equal(take(fq, now).flow, 1);
    }
    size_t left = take_all(fq);
    assert_in_range(left, 1, FQ_CODEL_TARGET_NS / MS);
    assert_int_equal(fq_codel_pool_dropped(pool), 50 - left);
}

TEST(a_flood_loses_its_own_packets_and_leaves_room_for_other_tunnels)
{
    struct fq_codel *other = fq_codel_new(pool);
    add(fq, 1, 7, 100, 0);
    for (uint32_t i = 0; i < 3 * FQ_CODEL_SLOTS; i++)
        add(fq, 2, i, TUNNEL_MTU, 0);
    for (uint32_t i = 0; i < 1000; i++)
        add(other, 1, i, TUNNEL_MTU, 0);
    fq_codel_pool_release_memory(pool);
    assert_int_equal(take(fq, 0).number, 7);
    size_t kept = 1 + take_all(fq);
    assert_in_range(kept, FQ_CODEL_SLOTS / 4, FQ_CODEL_SLOTS / 2);
    assert_int_equal(fq_codel_pool_dropped(pool), 3 * FQ_CODEL_SLOTS + 1 - kept);
    assert_int_equal(take_all(other), 1000);
    fq_codel_free(other);
}

#define BATCHES 4000
#define FLOWS 5

static struct flow_order order;
static atomic_uint_fast64_t last_of_flow[FLOWS];
static atomic_bool disorder;

static void *run_batches(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    for (size_t i = 0; i < BATCHES; i++) {
        uint64_t serial = flow_order_begin(&order), flows = unit_random(&seed, 1 << FLOWS);
        if (unit_random(&seed, 40) == 0)
            sched_yield();
        flow_order_wait(&order, serial, flows);
        for (uint32_t flow = 0; flow < FLOWS; flow++)
            if (flows & flow_order_bit(flow) &&
                atomic_exchange(&last_of_flow[flow], serial) > serial)
                disorder = true;
        flow_order_finish(&order, serial);
    }
    return NULL;
}

TEST(batches_that_share_a_flow_leave_in_the_order_that_they_were_read)
{
    pthread_t threads[FLOW_ORDER_OPEN_MAX + 2];
    flow_order_init(&order);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(thread_start(&threads[i], "order", run_batches, (void *)i, &error));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_false(disorder);
    assert_int_equal(order.oldest, BATCHES * COUNT_OF(threads));
    flow_order_destroy(&order);
}

TEST(a_batch_of_other_flows_does_not_wait)
{
    flow_order_init(&order);
    uint64_t slow = flow_order_begin(&order), quick = flow_order_begin(&order);
    flow_order_wait(&order, slow, flow_order_bit(1));
    flow_order_wait(&order, quick, flow_order_bit(2));
    flow_order_finish(&order, quick);
    assert_int_equal(order.oldest, slow);
    flow_order_finish(&order, slow);
    assert_int_equal(order.oldest, order.next);
    flow_order_destroy(&order);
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
    assert_int_equal(be_get32(packet), packets_read[from]);
    assert_int_equal(ns, packets_read[from]++);
}

static void on_broken(void *loop)
{
    loop_stop(loop);
}

static size_t post_packets(struct control_queue *control, unsigned from, size_t most)
{
    uint8_t packet[999] = {0};
    size_t count = 0;
    while (count < most &&
           control_queue_packet(control, from, packet, sizeof packet, (int64_t)count))
        be_put32(packet, (uint32_t)++count);
    return count;
}

TEST(floods_fill_only_their_own_share_of_the_control_queue)
{
    struct loop *loop = loop_new(&error);
    struct dataplane_hooks hooks = {on_ike, on_packet, NULL, on_broken, loop};
    struct control_queue *control = control_queue_open(loop, &hooks, &error);
    static const uint8_t junk[1001];
    size_t taken = 0;
    for (uint32_t i = 0; i < 20000; i++) {
        struct tunnel_path path = {.remote.family = AF_INET};
        be_put32(path.remote.bytes, i < 10000 ? 0 : i);
        taken += control_queue_ike(control, &path, junk, sizeof junk);
        assert_true(taken * sizeof junk <=
                    (i < 10000 ? CONTROL_QUEUE_ADDRESS_SHARE : CONTROL_QUEUE_ROOM));
    }
    size_t greedy = post_packets(control, 0, 10000);
    assert_in_range(greedy, 100, CONTROL_QUEUE_PORT_SHARE / 999);
    assert_int_equal(post_packets(control, 1, 100), 100);
    control_queue_broken(control);
    loop_run(loop);
    assert_int_equal(datagrams_read, taken);
    assert_int_equal(packets_read[0], greedy);
    assert_int_equal(packets_read[1], 100);
    assert_int_equal(post_packets(control, 0, 10000), greedy);
    control_queue_close(control);
    loop_free(loop);
}

#define FQ_CODEL_TEST(name) cmocka_unit_test_setup_teardown(name, make_queue, free_queue)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FQ_CODEL_TEST(a_sparse_flow_passes_bulk_ones_and_each_stays_in_order),
        FQ_CODEL_TEST(a_flow_cannot_starve_others_by_always_seeming_new),
        FQ_CODEL_TEST(a_standing_queue_is_worn_down_but_a_burst_is_spared),
        FQ_CODEL_TEST(a_flood_loses_its_own_packets_and_leaves_room_for_other_tunnels),
        cmocka_unit_test(batches_that_share_a_flow_leave_in_the_order_that_they_were_read),
        cmocka_unit_test(a_batch_of_other_flows_does_not_wait),
        cmocka_unit_test(floods_fill_only_their_own_share_of_the_control_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
