/* What most IKE tests share: two connected nodes, and a record of their datagrams. */
#pragma once

#include "tests/unit/unit.h"

#define ike_sim_check(claim) assert_true(claim)
#include "tests/unit/mesh/ike_sim.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/sa.h"

static struct packet *ike_pair_recorded[64];
static size_t ike_pair_recorded_count;

static inline bool ike_pair_record(struct net *net, struct packet *packet)
{
    if (net && ike_pair_recorded_count < COUNT_OF(ike_pair_recorded))
        ike_pair_recorded[ike_pair_recorded_count++] = ike_sim_copy(packet);
    return true;
}

static inline void ike_pair_finish(struct net *net)
{
    ike_sim_free(net);
    while (ike_pair_recorded_count)
        free(ike_pair_recorded[--ike_pair_recorded_count]);
}

/* Node 0 initiates to node 1, and packets flow as Babel's hellos would. */
static inline struct net *ike_pair_connect(struct net *net)
{
    net->packet_every = 500;
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 1000 + 8 * net->delay);
    assert_true(ike_sim_one_session(net, 0, 1));
    return net;
}

static inline void ike_pair_rekey(struct net *net, unsigned node)
{
    struct session *session = ike_sim_peer(net, node, !node)->session;
    session->sender->rekey_at = session->sa->rekey_at = net->nodes[node].wake = net->now;
    ike_sim_run(net, 12000);
    assert_true(ike_sim_one_session(net, 0, 1));
}

static inline void ike_pair_assert_unbroken(struct net *net)
{
    for (unsigned node = 0; node < 2; node++) {
        assert_int_equal(ike_sim_status(net, node, !node).state, IKE_UP);
        assert_int_equal(ike_sim_status(net, node, !node).sessions, 1);
        assert_int_equal(net->nodes[node].links[!node].rejected, 0);
        assert_int_equal(net->nodes[node].links[!node].changes, 1);
    }
}

/* A datagram of the test's own making, from one of the two nodes to the other. */
static inline void ike_pair_transmit(struct net *net, unsigned from, const void *bytes, size_t size)
{
    struct packet *packet = memory_zeroed(sizeof *packet + size);
    *packet = (struct packet){.from = &net->nodes[from],
                              .source = net->nodes[from].address,
                              .to = ike_sim_path(2 - from),
                              .size = size};
    memcpy(packet->bytes, bytes, size);
    ike_sim_transmit(net, packet);
    free(packet);
}

/* Delivers the request that node 0 has just sent, and returns node 1's response. */
static inline struct payloads ike_pair_response(struct net *net)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    size_t first = ike_pair_recorded_count;
    net->tap = ike_pair_record;
    ike_sim_run(net, net->delay);
    assert_true(ike_pair_recorded_count > first);
    const struct packet *packet = ike_pair_recorded[first];
    struct header header;
    struct sk_payload decrypted;
    struct payloads response;
    assert_true(payloads_read_header(cursor_over(packet->bytes, packet->size), &header));
    assert_true(header.flags & FLAG_RESPONSE);
    assert_true(
        sk_payload_open(&ike_sim_peer(net, 0, 1)->session->sa->in, &header, space, &decrypted));
    assert_true(payloads_read(decrypted.first, decrypted.plain, &response));
    return response;
}

/* Node 0 sends this as its next request, once, and takes no notice of the response. */
static inline void ike_pair_send(struct net *net, enum request_type type,
                                 const struct payload_writer *writer)
{
    struct sa *sa = ike_sim_peer(net, 0, 1)->session->sa;
    sa_begin_request(sa, type);
    exchange_request(sa, writer);
    sa_free_request(exchange_finish(sa));
}

static inline struct payloads ike_pair_request(struct net *net, enum request_type type,
                                               const struct payload_writer *writer)
{
    net->tap = ike_pair_record;
    ike_pair_send(net, type, writer);
    return ike_pair_response(net);
}
