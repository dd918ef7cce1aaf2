#include "services/mesh/nat/search.h"

#include "lib/base/memory.h"

#define PORT_FIRST 1024
#define PORT_COUNT (65536 - PORT_FIRST)
/* Shares no factor with PORT_COUNT, so no port comes twice. At 0.618 of it the ports are spread
 * evenly at any time, which soon finds those of a NAT that counts upwards. */
#define PORT_STEP 39869
#define RANGE_STEP 2531 /* the same for NAT_SEARCH_RANGE */

bool search_is_possible(const struct nat_peer *peer)
{
    const struct nat *nat = peer->nat;
    struct ratelimit trial = peer->search_limit;
    unsigned searches = 0;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        const struct round *round = nat->peers[i] ? nat->peers[i]->round : NULL;
        searches += round && nat->peers[i] != peer &&
                    (round->secret ? round->ours.flags & SIGNAL_SEARCH
                                   : round->search.opens || round->search.scans);
    }
    return searches < NAT_SEARCHES_MAX && nat_allows(nat, &trial, NAT_SEARCH_RATE);
}

/* A NAT that kept our port for one destination may not for another, if a neighbour has it there. */
static bool must_open(enum nat_kind end, enum nat_kind other, bool retry)
{
    return (end > NAT_KEEPS_PORTS || (end == NAT_KEEPS_PORTS && retry)) && other != NAT_RANDOM &&
           other != NAT_UNKNOWN;
}

static bool has_tries_left(struct nat_peer *peer, const struct signal *theirs)
{
    const struct nat_endpoint *ours = &peer->round->ours.endpoint;
    if (!nat_same_endpoint(&peer->searched_from, ours) ||
        !nat_same_endpoint(&peer->searched_to, &theirs->endpoint) ||
        peer->nat->now >= peer->searched_at + NAT_SEARCH_PAUSE_MS)
        peer->searches = 0;
    peer->searched_from = *ours;
    peer->searched_to = theirs->endpoint;
    return peer->searches < NAT_SEARCH_TRIES;
}

void search_plan(struct nat_peer *peer, const struct signal *theirs)
{
    const struct nat *nat = peer->nat;
    const struct signal *ours = &peer->round->ours;
    struct search *search = &peer->round->search;
    struct tunnel_path path = {theirs->endpoint.address, .port = theirs->endpoint.port};
    bool retry = (ours->flags | theirs->flags) & SIGNAL_RETRY;
    if (!(ours->flags & theirs->flags & SIGNAL_SEARCH) || path.remote.family != AF_INET ||
        address_equal(&path.remote, &ours->endpoint.address) ||
        nat->hooks.rank(nat->hooks.context, &path) == NAT_RANK_FORBIDDEN ||
        !has_tries_left(peer, theirs))
        return;
    *search = (struct search){.opens = must_open(ours->kind, theirs->kind, retry),
                              .scans = must_open(theirs->kind, ours->kind, retry),
                              .retry = retry,
                              .target_keeps_ports = theirs->kind == NAT_KEEPS_PORTS,
                              .target = theirs->endpoint};
    /* Each round scans other ports. */
    search->offset =
        (unsigned)(ours->number * NAT_SEARCH_PROBES % PORT_COUNT * PORT_STEP % PORT_COUNT);
}

void search_vouched(const struct nat_peer *witness, const struct signal *signal)
{
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct nat_peer *peer = witness->nat->peers[i];
        if (peer && peer != witness && peer->round && peer->node == signal->node &&
            signal->endpoint.port &&
            address_equal(&peer->round->search.target.address, &signal->endpoint.address))
            peer->round->search.vouched = true;
    }
}

static bool ask(const struct nat_peer *peer, unsigned tunnel)
{
    const struct nat_peer *witness = tunnel < TUNNELS_MAX ? peer->nat->peers[tunnel] : NULL;
    if (!witness || witness == peer || !witness->tunnel.up)
        return false;
    nat_tell(witness, &(struct signal){SIGNAL_WHERE, .node = peer->node,
                                       .endpoint = peer->round->search.target});
    return true;
}

/* The relay is the likeliest to know. The other neighbours take turns. */
static void ask_witnesses(struct nat_peer *peer)
{
    struct search *search = &peer->round->search;
    unsigned asked = ask(peer, peer->tunnel.via);
    for (size_t i = 0; i < TUNNELS_MAX && asked < NAT_WITNESSES; i++) {
        unsigned tunnel = search->next_witness++ % TUNNELS_MAX;
        asked += tunnel != peer->tunnel.via && ask(peer, tunnel);
    }
    search->ask_at = peer->nat->now + NAT_WITNESS_MS;
    nat_due(peer->nat, search->ask_at);
}

static void start(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    struct round *round = peer->round;
    struct search *search = &round->search;
    search->started = true;
    peer->searches++;
    peer->searched_at = nat->now;
    if (!nat_allows(nat, &peer->search_limit, NAT_SEARCH_RATE))
        search->opens = search->scans = false;
    if (search->opens && !nat->port_holders)
        nat->first_port = nat->hooks.open_ports(nat->hooks.context);
    if (search->opens && !nat->first_port) {
        search->opens = false;
        round->outcome = NAT_NO_PORTS;
    }
    search->holds_ports = search->opens;
    nat->port_holders += search->holds_ports;
    if (search->opens || search->scans)
        round->until = nat->now + NAT_SEARCH_MS;
}

/* Some routers keep a record of a probe that they refuse, and then give the scan that is meant for
 * its port another source. So the first pass sends probes that pass one NAT and expire, and the
 * second goes all the way, where it meets what the scan has opened by then. How far our last NAT is
 * and how far theirs is not known, so a retry gives the ports different limits.
 *
 * Linux goes on using that other source for the rest of the scan. So where both NATs keep ports,
 * one probe that goes too far spoils the search, and each search has one limit, the lowest first.
 */
static unsigned opening_hops(const struct nat_peer *peer)
{
    static const unsigned limits[] = {2, 3, 4, 7};
    const struct search *search = &peer->round->search;
    if (search->retry && search->target_keeps_ports && peer->round->ours.kind == NAT_KEEPS_PORTS)
        return limits[(peer->searches - 1) % COUNT_OF(limits)];
    if (search->retry)
        return limits[search->opened % COUNT_OF(limits)];
    return search->opened < NAT_SEARCH_PORTS ? limits[0] : 0;
}

static uint16_t next_scanned(struct search *search)
{
    uint64_t count = search->scanned++;
    if (search->target_keeps_ports)
        return (uint16_t)(NAT_SEARCH_FIRST_PORT +
                          (search->offset + count * RANGE_STEP) % NAT_SEARCH_RANGE);
    return (uint16_t)(PORT_FIRST + (search->offset + count * PORT_STEP) % PORT_COUNT);
}

/* False if no probe is due. Opening goes first, since a scan can hit only what is open. */
static bool send_next(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    struct search *search = &peer->round->search;
    bool opens = search->opens && search->opened < NAT_SEARCH_PASSES * NAT_SEARCH_PORTS &&
                 nat_due(nat, search->pass_at);
    if (!opens && !(search->scans && search->scanned < NAT_SEARCH_PROBES))
        return false;
    int64_t wait = ratelimit_take(&search->pace, NAT_SEARCH_PROBE_RATE, nat->now);
    if (wait) {
        nat_due(nat, nat->now + wait);
        return false;
    }
    struct tunnel_path path = {search->target.address, .port = search->target.port};
    struct datagram probe = {.candidate = SEARCH_CANDIDATE};
    if (opens) {
        probe.hops = opening_hops(peer);
        path.local_port = (uint16_t)(nat->first_port + search->opened++ % NAT_SEARCH_PORTS);
        if (search->opened % NAT_SEARCH_PORTS == 0)
            search->pass_at = nat->now + NAT_SEARCH_PASS_MS;
    } else {
        path.port = next_scanned(search);
    }
    nat->search_probes++;
    nat_send_datagram(peer, &path, &probe);
    return true;
}

void search_tick(struct nat_peer *peer)
{
    struct round *round = peer->round;
    struct search *search = &round->search;
    if (!search->opens && !search->scans)
        return;
    if (!search->vouched && nat_due(peer->nat, search->ask_at))
        ask_witnesses(peer);
    if (!search->vouched || !nat_due(peer->nat, round->began + NAT_SEARCH_AFTER_MS))
        return;
    if (!search->started)
        start(peer);
    while (send_next(peer))
        continue;
}

bool search_takes_port(struct nat_peer *peer, uint16_t number)
{
    const struct nat *nat = peer->nat;
    struct search *search = &peer->round->search;
    if (!search->kept && search->holds_ports && nat->hooks.keep_port(nat->hooks.context, number))
        search->kept = number;
    return search->kept == number;
}

void search_stop(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    struct search *search = &peer->round->search;
    if (search->holds_ports && !--nat->port_holders)
        nat->hooks.close_ports(nat->hooks.context);
    search->opens = search->scans = search->holds_ports = false;
}
