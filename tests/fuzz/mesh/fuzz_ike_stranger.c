/* A datagram from someone without keys, who may have seen the SPIs. It goes to a node that has a
 * session and an unanswered dial, and must not touch the session. */
#include "tests/fuzz/fuzz.h"

#define ikenet_check(claim) fuzz_assert(claim)
#include "tests/unit/mesh/ikenet.h"

static bool keep_as_seed(struct net *net, struct flight *flight)
{
    (void)net;
    fuzz_seed(flight->bytes, flight->size);
    return true;
}

/* The same each time, so the seeds have the right SPIs. */
static struct net *scene(bool (*tap)(struct net *, struct flight *))
{
    struct net *net = ikenet_new(1);
    net->tap = tap;
    net->nodes[2].ike->taste.groups[0] = GROUP_P256;
    ikenet_dial(net, 1, 0, 1);
    ikenet_run(net, 100);
    ikenet_dial(net, 0, 2, 3);
    ikenet_run(net, 0);
    return net;
}

void fuzz_seeds(void)
{
    struct net *net = scene(keep_as_seed);
    /* So that it asks for a cookie. */
    net->nodes[2].ike->doorman.unproven.full_at = net->now + 10000;
    ikenet_run(net, 100);
    ikenet_free(net);
    net = scene(keep_as_seed);
    net->nodes[2].ike->taste.groups[0] = GROUP_X25519;
    ikenet_run(net, 100);
    ikenet_free(net);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct net *net = scene(NULL);
    struct tunnel_path path = ikenet_path(66);
    net->loss = 100;
    for (unsigned copy = 0; copy < 2; copy++) {
        ike_receive(net->nodes[0].ike, &path, bytes, size, net->now);
        ikenet_tick(&net->nodes[0]);
    }
    struct link *link = &net->nodes[0].links[1];
    fuzz_assert(ikenet_one_session(net, 0, 1) && link->moves == 1 && link->changes == 1);
    fuzz_assert(ikenet_status(net, 0, 2).state == IKE_DOWN);
    ikenet_free(net);
}
