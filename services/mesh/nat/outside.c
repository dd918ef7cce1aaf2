#include "services/mesh/nat/outside.h"

#include "lib/os/random.h"

static bool has_udp_tunnel(const struct nat_peer *peer)
{
    return peer && peer->tunnel.up && !peer->tunnel.tcp;
}

/* A tunnel follows the source of a packet, and a peer can forge that. So each path has a cookie of
 * its own, which only someone at that path can repeat. */
void outside_restart(struct nat_peer *peer)
{
    random_bytes(&peer->cookie, sizeof peer->cookie);
    peer->confirmed = false;
    peer->tell_wait = NAT_SEEN_MS;
    peer->tell_at = peer->told_at + NAT_SEEN_MS;
}

void outside_tick(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    if (!has_udp_tunnel(peer) || peer->confirmed || !nat_due(nat, peer->tell_at))
        return;
    const struct tunnel_path *path = &peer->tunnel.path;
    nat_tell(peer,
             &(struct signal){SIGNAL_SEEN, peer->cookie, .endpoint = {path->remote, path->port}});
    peer->told_at = nat->now;
    peer->tell_at = nat->now + peer->tell_wait;
    peer->tell_wait *= peer->tell_wait < NAT_SEEN_MAX_MS ? 2 : 1;
    nat_due(nat, peer->tell_at);
}

static void vouch(const struct nat_peer *asker, const struct signal *question)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        const struct nat_peer *peer = asker->nat->peers[i];
        if (has_udp_tunnel(peer) && peer->node == question->node && peer->confirmed &&
            address_equal(&peer->tunnel.path.remote, &question->endpoint.address))
            nat_tell(asker, &(struct signal){SIGNAL_THERE, .node = question->node,
                                             .endpoint = question->endpoint});
    }
}

/* A tunnel on another port than the mesh's says nothing about the mesh's. */
static const struct nat_endpoint *report_of(const struct nat_peer *peer)
{
    return has_udp_tunnel(peer) && !peer->tunnel.path.local_port && peer->sees_us.port
               ? &peer->sees_us
               : NULL;
}

bool outside_receive(struct nat_peer *peer, const struct signal *signal)
{
    if (signal->type == SIGNAL_CONFIRM)
        peer->confirmed |= signal->number == peer->cookie;
    if (signal->type == SIGNAL_WHERE)
        vouch(peer, signal);
    if (signal->type != SIGNAL_SEEN)
        return false;
    struct nat_endpoint before = outside_likeliest(peer->nat, TUNNELS_MAX);
    peer->sees_us = signal->endpoint;
    nat_tell(peer, &(struct signal){SIGNAL_CONFIRM, .number = signal->number});
    struct nat_endpoint after = outside_likeliest(peer->nat, TUNNELS_MAX);
    return !nat_same_endpoint(&before, &after);
}

/* How far out a neighbour is: 1 on our side of any NAT, 2 beyond one, 3 on the internet; 0 if it
 * says nothing about IPv4. Only the furthest count. */
static unsigned distance_of(const struct nat_peer *peer)
{
    const struct nat_endpoint *seen = report_of(peer);
    if (!seen || seen->address.family != AF_INET)
        return 0;
    if (!address_is_private(&seen->address))
        return 3;
    return peer->nat->hooks.is_own(peer->nat->hooks.context, &seen->address) ? 1 : 2;
}

static const struct nat_peer *furthest(const struct nat *nat, unsigned preferred)
{
    const struct nat_peer *best = preferred < TUNNELS_MAX ? nat->peers[preferred] : NULL;
    unsigned most = distance_of(best);
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        unsigned distance = distance_of(nat->peers[i]);
        if (distance > most) {
            most = distance;
            best = nat->peers[i];
        }
    }
    return most ? best : NULL;
}

struct nat_endpoint outside_likeliest(const struct nat *nat, unsigned via)
{
    const struct nat_peer *peer = furthest(nat, via);
    return peer ? peer->sees_us : (struct nat_endpoint){0};
}

enum nat_kind outside_kind(const struct nat *nat)
{
    const struct nat_peer *first = furthest(nat, TUNNELS_MAX);
    unsigned distance = distance_of(first);
    if (distance < 2)
        return NAT_UNKNOWN;
    if (nat->hooks.is_own(nat->hooks.context, &first->sees_us.address))
        return NAT_NONE;
    bool kept = false, differ = false, compared = false;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        const struct nat_peer *peer = nat->peers[i];
        if (distance_of(peer) != distance)
            continue;
        kept |= peer->sees_us.port == nat->port;
        differ |= peer->sees_us.port != first->sees_us.port;
        compared |= peer != first;
    }
    if (differ)
        return kept ? NAT_CHANGES_PORTS : NAT_RANDOM;
    return kept || compared ? NAT_KEEPS_PORTS : NAT_CHANGES_PORTS;
}

size_t outside_list(const struct nat *nat, struct nat_endpoint *list, size_t count, size_t most)
{
    for (size_t i = 0; i < TUNNELS_MAX && count < most; i++) {
        const struct nat_endpoint *seen = report_of(nat->peers[i]);
        size_t n = 0;
        if (!seen || nat->hooks.is_own(nat->hooks.context, &seen->address))
            continue;
        while (n < count && !nat_same_endpoint(&list[n], seen))
            n++;
        if (n == count)
            list[count++] = *seen;
    }
    return count;
}
