/* What the tests of single situations share: two joined nodes, and a record of what they said. */
#pragma once

#include "tests/unit/unit.h"

#define ikenet_check(claim) assert_true(claim)
#include "tests/unit/mesh/ikenet.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/sa.h"

static struct flight *ikescene_recorded[64];
static size_t ikescene_recorded_count;

static inline bool ikescene_record(struct net *net, struct flight *flight)
{
    if (net && ikescene_recorded_count < COUNT_OF(ikescene_recorded))
        ikescene_recorded[ikescene_recorded_count++] = ikenet_copy(flight);
    return true;
}

static inline void ikescene_finish(struct net *net)
{
    ikenet_free(net);
    while (ikescene_recorded_count)
        free(ikescene_recorded[--ikescene_recorded_count]);
}

/* Node 0 dials node 1, and packets flow as Babel's hellos would. */
static inline struct net *ikescene_join(struct net *net)
{
    net->packet_every = 500;
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 1000 + 8 * net->delay);
    assert_true(ikenet_one_session(net, 0, 1));
    return net;
}

static inline void ikescene_rekey(struct net *net, unsigned node)
{
    struct session *session = ikenet_party(net, node, !node)->session;
    session->sender->rekey_at = session->sa->rekey_at = net->nodes[node].wake = net->now;
    ikenet_run(net, 12000);
    assert_true(ikenet_one_session(net, 0, 1));
}

static inline void ikescene_assert_unbroken(struct net *net)
{
    for (unsigned node = 0; node < 2; node++) {
        assert_int_equal(ikenet_status(net, node, !node).state, IKE_UP);
        assert_int_equal(ikenet_status(net, node, !node).sessions, 1);
        assert_int_equal(net->nodes[node].links[!node].rejected, 0);
        assert_int_equal(net->nodes[node].links[!node].changes, 1);
    }
}

/* A datagram of the test's own making, from one of the two nodes to the other. */
static inline void ikescene_launch(struct net *net, unsigned from, const void *bytes, size_t size)
{
    struct flight *flight = memory_zeroed(sizeof *flight + size);
    *flight = (struct flight){.from = &net->nodes[from],
                              .source = net->nodes[from].address,
                              .to = ikenet_path(2 - from),
                              .size = size};
    memcpy(flight->bytes, bytes, size);
    ikenet_launch(net, flight);
    free(flight);
}

/* Delivers the request that node 0 has just sent, and returns node 1's response. */
static inline struct payloads ikescene_response(struct net *net)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    size_t first = ikescene_recorded_count;
    net->tap = ikescene_record;
    ikenet_run(net, net->delay);
    assert_true(ikescene_recorded_count > first);
    const struct flight *flight = ikescene_recorded[first];
    struct header header;
    struct envelope envelope;
    struct payloads response;
    assert_true(payloads_read_header(cursor_over(flight->bytes, flight->size), &header));
    assert_true(header.flags & FLAG_RESPONSE);
    assert_true(
        envelope_open(&ikenet_party(net, 0, 1)->session->sa->in, &header, space, &envelope));
    assert_true(payloads_read(envelope.first, envelope.plain, &response));
    return response;
}

/* Node 0 sends this as its next request, once, and takes no notice of the response. */
static inline void ikescene_send(struct net *net, enum purpose purpose, const struct draft *draft)
{
    struct sa *sa = ikenet_party(net, 0, 1)->session->sa;
    sa_begin_request(sa, purpose);
    exchange_ask(sa, draft);
    sa_free_request(exchange_finish(sa));
}

static inline struct payloads ikescene_ask(struct net *net, enum purpose purpose,
                                           const struct draft *draft)
{
    net->tap = ikescene_record;
    ikescene_send(net, purpose, draft);
    return ikescene_response(net);
}
