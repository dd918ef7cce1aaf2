/* A datagram from someone without keys, who may have seen the SPIs. It goes to a node that has a
 * session and an unanswered IKE_SA_INIT, and must not touch the session. */
#include "tests/fuzz/fuzz.h"

#define ike_sim_check(claim) fuzz_assert(claim)
#include "tests/unit/mesh/ike_sim.h"

static bool keep_as_seed(struct net *net, struct packet *packet)
{
    (void)net;
    fuzz_seed(packet->bytes, packet->size);
    return true;
}

/* The same each time, so the seeds have the right SPIs. */
static struct net *scene(bool (*tap)(struct net *, struct packet *))
{
    struct net *net = ike_sim_new(1);
    net->tap = tap;
    net->nodes[2].ike->algorithms.groups[0] = GROUP_P256;
    ike_sim_initiate(net, 1, 0, 1);
    ike_sim_run(net, 100);
    ike_sim_initiate(net, 0, 2, 3);
    ike_sim_run(net, 0);
    return net;
}

void fuzz_seeds(void)
{
    struct net *net = scene(keep_as_seed);
    /* So that it asks for a cookie. */
    net->nodes[2].ike->dos_guard.cookieless.full_at = net->now + 10000;
    ike_sim_run(net, 100);
    ike_sim_free(net);
    net = scene(keep_as_seed);
    net->nodes[2].ike->algorithms.groups[0] = GROUP_X25519;
    ike_sim_run(net, 100);
    ike_sim_free(net);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct net *net = scene(NULL);
    struct tunnel_path path = ike_sim_path(66);
    net->loss = 100;
    for (unsigned copy = 0; copy < 2; copy++) {
        ike_receive(net->nodes[0].ike, &path, bytes, size, net->now);
        ike_sim_tick(&net->nodes[0]);
    }
    struct link *link = &net->nodes[0].links[1];
    fuzz_assert(ike_sim_one_session(net, 0, 1) && link->moves == 1 && link->changes == 1);
    fuzz_assert(ike_sim_status(net, 0, 2).state == IKE_DOWN);
    ike_sim_free(net);
}
