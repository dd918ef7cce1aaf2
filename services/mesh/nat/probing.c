#include "services/mesh/nat/probing.h"

#include "services/mesh/nat/search.h"

static enum nat_rank rank_of(const struct nat *nat, const struct tunnel_path *path)
{
    return nat->hooks.rank(nat->hooks.context, path);
}

/* NULL if the limits leave it out. One that the peer's own probe came by has room beyond those that
 * the peer has only named. */
static struct candidate *add_candidate(struct nat_peer *peer, const struct tunnel_path *path,
                                       bool heard)
{
    struct round *round = peer->round;
    size_t at_address = 0;
    for (size_t i = 0; i < round->count; i++) {
        struct candidate *other = &round->candidates[i];
        bool is_current = i == 0 && round->has_current;
        /* The same remote end may be better reached from another address of ours. */
        if (nat_same_remote(&other->path, path) &&
            (!is_current || address_equal(&other->path.local, &path->local)))
            return other;
        at_address += address_equal(&other->path.remote, &path->remote);
    }
    if (!path->port || round->count == NAT_CANDIDATES_MAX ||
        at_address >= NAT_CANDIDATES_PER_ADDRESS + (size_t)heard ||
        rank_of(peer->nat, path) == NAT_RANK_FORBIDDEN)
        return NULL;
    round->candidates[round->count] = (struct candidate){*path, .due = peer->nat->now};
    return &round->candidates[round->count++];
}

/* A link-local address means nothing without its link, which only the known paths have. */
static void add_named(struct nat_peer *peer, const struct nat_endpoint *endpoint)
{
    if (endpoint->port && !address_is_link_local(&endpoint->address))
        add_candidate(peer, &(struct tunnel_path){endpoint->address, .port = endpoint->port},
                      false);
}

static enum nat_outcome likely_failure(const struct signal *ours, const struct signal *theirs)
{
    if (ours->kind == NAT_UNKNOWN || theirs->kind == NAT_UNKNOWN)
        return NAT_NO_ADDRESS;
    return ours->kind > NAT_KEEPS_PORTS && theirs->kind > NAT_KEEPS_PORTS ? NAT_BOTH_RANDOM
                                                                          : NAT_SILENCE;
}

void probing_start(struct nat_peer *peer, const struct signal *theirs)
{
    struct nat *nat = peer->nat;
    struct round *round = peer->round;
    round->began = nat->now;
    round->until = nat->now + NAT_ROUND_MS;
    round->decide_at = NAT_NEVER;
    round->outcome = likely_failure(&round->ours, theirs);
    peer->kind = theirs->kind;
    if (peer->tunnel.up && !peer->tunnel.tcp)
        round->has_current = add_candidate(peer, &peer->tunnel.path, false) != NULL;
    add_named(peer, &theirs->endpoint);
    for (size_t i = 0; i < theirs->count; i++)
        add_named(peer, &theirs->endpoints[i]);
    struct tunnel_path known[NAT_KNOWN_MAX];
    size_t count = nat->hooks.known_paths(nat->hooks.context, peer->number, known);
    for (size_t i = 0; i < count; i++)
        add_candidate(peer, &known[i], false);
    search_plan(peer, theirs);
}

void probing_finish(struct nat_peer *peer)
{
    struct round *round = peer->round;
    search_stop(peer);
    round->done = true;
    if (round->until > peer->nat->now + NAT_ROUND_MS)
        round->until = peer->nat->now + NAT_ROUND_MS;
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    return a->rank != b->rank ? a->rank < b->rank : a->rtt < b->rtt;
}

/* The best answered path that is on a better link than the tunnel's, or NULL. */
static const struct candidate *best_candidate(const struct nat_peer *peer)
{
    const struct round *round = peer->round;
    const struct candidate *best = NULL, *current = round->candidates;
    bool measured = round->has_current && current->answered &&
                    nat_same_remote(&current->path, &peer->tunnel.path);
    enum nat_rank rank = peer->tunnel.tcp ? NAT_RANK_TCP
                         : measured       ? current->rank
                                          : rank_of(peer->nat, &peer->tunnel.path);
    for (const struct candidate *each = round->candidates; each < round->candidates + round->count;
         each++) {
        if (each->answered && each->rank < rank && (!best || is_better(each, best)) &&
            (!measured || each->rtt <= 2 * current->rtt + NAT_SLOWER_MS))
            best = each;
    }
    return best;
}

static void decide(struct nat_peer *peer)
{
    const struct candidate *best = peer->tunnel.up ? best_candidate(peer) : NULL;
    peer->round->decide_at = NAT_NEVER;
    if (!best)
        return;
    peer->nat->hooks.move(peer->nat->hooks.context, peer->number, &best->path);
    probing_finish(peer);
}

static void send_probe(struct nat_peer *peer, struct candidate *candidate)
{
    struct nat *nat = peer->nat;
    nat_send_datagram(
        peer, &candidate->path,
        &(struct datagram){.candidate = (uint8_t)(candidate - peer->round->candidates),
                           .copy = (uint8_t)candidate->sent});
    candidate->sent_at[candidate->sent] = nat->now;
    candidate->due = nat->now + (NAT_PROBE_MS << candidate->sent++);
    nat_due(nat, candidate->due);
}

void probing_tick(struct nat_peer *peer)
{
    struct round *round = peer->round;
    if (nat_due(peer->nat, round->decide_at))
        decide(peer);
    if (round->done)
        return;
    for (struct candidate *each = round->candidates; each < round->candidates + round->count;
         each++) {
        if (!each->answered && each->sent < NAT_PROBES_PER_CANDIDATE &&
            nat_due(peer->nat, each->due))
            send_probe(peer, each);
    }
    search_tick(peer);
}

/* The way in is open, so the way back is worth a probe at once (RFC 8445 7.3.1.4). */
static void handle_probe(struct nat_peer *peer, const struct tunnel_path *path,
                         const struct datagram *probe)
{
    struct round *round = peer->round;
    if (round->replies == NAT_REPLIES_MAX)
        return;
    round->replies++;
    nat_send_datagram(
        peer, path,
        &(struct datagram){true, rank_of(peer->nat, path), probe->candidate, .copy = probe->copy});
    struct candidate *candidate = round->done ? NULL : add_candidate(peer, path, true);
    if (candidate)
        candidate->due = peer->nat->now;
}

static void found(struct nat_peer *peer, const struct tunnel_path *path)
{
    struct nat *nat = peer->nat;
    struct round *round = peer->round;
    search_stop(peer);
    round->outcome = NAT_FOUND;
    if (!peer->tunnel.up) {
        nat->hooks.dial(nat->hooks.context, peer->number, path);
        probing_finish(peer);
    } else if (nat_we_lead(peer) && round->decide_at == NAT_NEVER) {
        round->decide_at = nat->now + NAT_COMPARE_MS;
    }
}

static void handle_reply(struct nat_peer *peer, const struct tunnel_path *path,
                         const struct datagram *reply)
{
    struct round *round = peer->round;
    if (reply->candidate == SEARCH_CANDIDATE) {
        if (round->search.started && address_equal(&path->remote, &round->search.target.address))
            found(peer, path);
        return;
    }
    if (reply->candidate >= round->count)
        return;
    struct candidate *candidate = &round->candidates[reply->candidate];
    if (candidate->answered || reply->copy >= candidate->sent ||
        !address_equal(&path->remote, &candidate->path.remote))
        return;
    enum nat_rank here = rank_of(peer->nat, path);
    candidate->answered = true;
    candidate->path = *path;
    candidate->rank = here > reply->rank ? here : reply->rank;
    candidate->rtt = peer->nat->now - candidate->sent_at[reply->copy];
    found(peer, path);
}

void probing_receive(struct nat_peer *peer, const struct tunnel_path *path,
                     const struct datagram *datagram)
{
    if (rank_of(peer->nat, path) == NAT_RANK_FORBIDDEN ||
        (path->local_port && path->local_port != peer->tunnel.path.local_port &&
         !search_takes_port(peer, path->local_port)))
        return;
    if (!datagram->reply)
        handle_probe(peer, path, datagram);
    else if (!peer->round->done)
        handle_reply(peer, path, datagram);
}
