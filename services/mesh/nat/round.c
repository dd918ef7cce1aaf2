#include "services/mesh/nat/round.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/nat/outside.h"
#include "services/mesh/nat/probing.h"
#include "services/mesh/nat/search.h"

#define OWN_ENDPOINTS_MAX (NAT_ENDPOINTS_MAX - 2) /* the rest is room for outside ones */

void round_soon(struct nat_peer *peer)
{
    peer->failures = 0;
    if (peer->offer_at > peer->nat->now + NAT_SETTLE_MS)
        peer->offer_at = peer->nat->now + NAT_SETTLE_MS;
}

void round_free(struct nat_peer *peer)
{
    struct round *round = peer->round;
    if (!round)
        return;
    search_stop(peer);
    EVP_PKEY_free(round->secret);
    buffer_free(&round->bytes);
    OPENSSL_cleanse(round, sizeof *round);
    free(round);
    peer->round = NULL;
}

static bool names(const struct signal *signal, const struct nat_endpoint *endpoint)
{
    for (size_t i = 0; i < signal->count; i++) {
        if (nat_same_endpoint(&signal->endpoints[i], endpoint))
            return true;
    }
    return false;
}

void round_drop_if_outdated(struct nat_peer *peer)
{
    const struct nat *nat = peer->nat;
    const struct round *round = peer->round;
    if (!round || round->done || peer->tunnel.up)
        return;
    struct nat_endpoint own[NAT_ENDPOINTS_MAX], outside = outside_likeliest(nat, peer->tunnel.via);
    size_t count = nat->hooks.own_endpoints(nat->hooks.context, own);
    bool outdated = !address_equal(&outside.address, &round->ours.endpoint.address) ||
                    (outside.port != round->ours.endpoint.port && round->ours.kind != NAT_RANDOM);
    for (size_t i = 0; i < count && i < OWN_ENDPOINTS_MAX; i++)
        outdated = outdated || !names(&round->ours, &own[i]);
    if (outdated)
        round_free(peer);
}

/* A search that led to a tunnel went to the peer, and so does not count against the limit. */
void round_tunnel_changed(struct nat_peer *peer)
{
    struct round *round = peer->round;
    peer->punched =
        round && round->ours.flags & SIGNAL_DOWN && (round->replies || round->outcome == NAT_FOUND);
    if (round && peer->tunnel.up && round->search.started &&
        address_equal(&peer->tunnel.path.remote, &round->search.target.address) &&
        round->outcome == NAT_FOUND) {
        peer->search_limit = (struct ratelimit){0};
        peer->searches = 0;
    }
    if (round && (round->secret || !peer->tunnel.up) &&
        !(round->search.opens | round->search.scans))
        round_free(peer);
    else if (round && peer->tunnel.up)
        probing_finish(peer);
    peer->outcome = NAT_UNTRIED;
    peer->offer_at = NAT_NEVER;
    peer->failures = 0;
    round_soon(peer);
}

static void send_ours(const struct nat_peer *peer, const struct buffer *bytes, bool routed)
{
    const struct nat_hooks *hooks = &peer->nat->hooks;
    hooks->signal(hooks->context, peer->number, routed || !peer->tunnel.up, bytes->data,
                  bytes->size);
}

static void begin(struct nat_peer *peer, enum signal_type type, uint64_t serial, unsigned flags)
{
    struct nat *nat = peer->nat;
    round_free(peer);
    if (flags & SIGNAL_DOWN && search_is_possible(peer))
        flags |= SIGNAL_SEARCH;
    struct round *round = peer->round = memory_zeroed(sizeof *round);
    struct signal *ours = &round->ours;
    *ours = (struct signal){type,           serial,
                            peer->node,     outside_likeliest(nat, peer->tunnel.via),
                            .flags = flags, .kind = outside_kind(nat)};
    size_t own = nat->hooks.own_endpoints(nat->hooks.context, ours->endpoints);
    ours->count = outside_list(
        nat, ours->endpoints, own < OWN_ENDPOINTS_MAX ? own : OWN_ENDPOINTS_MAX, NAT_ENDPOINTS_MAX);
    round->secret = datagram_new_secret(ours->key);
    signal_write(ours, nat->key, &round->bytes);
    peer->offer_at = NAT_NEVER;
}

static void end(struct nat_peer *peer, enum nat_outcome outcome)
{
    round_free(peer);
    peer->outcome = outcome;
    if (peer->offer_at != NAT_NEVER)
        return;
    int64_t wait = (int64_t)(peer->tunnel.up ? NAT_IMPROVE_MS : NAT_RETRY_MS) << peer->failures;
    peer->failures += wait < NAT_RETRY_MAX_MS;
    peer->offer_at = peer->nat->now + (wait < NAT_RETRY_MAX_MS ? wait : NAT_RETRY_MAX_MS);
}

static bool agree(struct nat_peer *peer, const struct signal *theirs)
{
    struct round *round = peer->round;
    if (!datagram_derive_keys(round->secret, round->ours.key, theirs->key, &round->sending,
                              &round->receiving)) {
        end(peer, NAT_UNANSWERED);
        return false;
    }
    EVP_PKEY_free(round->secret);
    round->secret = NULL;
    probing_start(peer, theirs);
    return true;
}

/* Of two ends, the one whose own part of the path is not on its best link finds that out. */
static bool could_be_better(const struct nat_peer *peer)
{
    const struct nat *nat = peer->nat;
    return peer->tunnel.tcp || nat->hooks.rank(nat->hooks.context, &peer->tunnel.path) > nat->best;
}

static void offer(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    if (peer->tunnel.up && !could_be_better(peer)) {
        peer->offer_at = NAT_NEVER;
        return;
    }
    int64_t wait = ratelimit_take(&peer->round_limit, NAT_ROUND_RATE, nat->now);
    if (wait) {
        peer->offer_at = nat->now + wait;
        return;
    }
    begin(peer, SIGNAL_OFFER, ++nat->serial,
          peer->tunnel.up ? 0 : SIGNAL_DOWN | (peer->outcome == NAT_SILENCE ? SIGNAL_RETRY : 0));
}

static void repeat_offer(struct nat_peer *peer)
{
    struct round *round = peer->round;
    if (!nat_due(peer->nat, round->copy_at))
        return;
    if (round->copies == NAT_OFFER_COPIES) {
        end(peer, NAT_UNANSWERED);
        return;
    }
    send_ours(peer, &round->bytes, false);
    round->copy_at = peer->nat->now + (int64_t)NAT_OFFER_MS * ++round->copies;
    nat_due(peer->nat, round->copy_at);
}

static void run(struct nat_peer *peer)
{
    const struct round *round = peer->round;
    probing_tick(peer);
    /* The search that goes on is only in case one of them is not random after all. */
    if (round->outcome == NAT_BOTH_RANDOM && peer->nat->now >= round->began + NAT_ROUND_MS)
        peer->outcome = NAT_BOTH_RANDOM;
    if (!nat_due(peer->nat, round->until))
        return;
    bool unvouched = (round->search.opens || round->search.scans) && !round->search.vouched;
    end(peer, unvouched && round->outcome == NAT_SILENCE ? NAT_NO_WITNESS : round->outcome);
}

void round_tick(struct nat_peer *peer)
{
    struct nat *nat = peer->nat;
    if (peer->round && !peer->round->secret)
        run(peer);
    bool possible = peer->tunnel.up || (nat->punches && peer->tunnel.via < TUNNELS_MAX);
    if (!peer->round && possible && nat_due(nat, peer->offer_at))
        offer(peer);
    if (peer->round && peer->round->secret)
        repeat_offer(peer);
    if (!peer->round && possible)
        nat_due(nat, peer->offer_at);
}

static void refuse(const struct nat_peer *peer, const struct signal *theirs, unsigned why)
{
    struct buffer bytes = {0};
    signal_write(&(struct signal){SIGNAL_ANSWER, theirs->number, peer->node, .flags = why},
                 peer->nat->key, &bytes);
    send_ours(peer, &bytes, theirs->flags & SIGNAL_DOWN);
    buffer_free(&bytes);
}

static void handle_offer(struct nat_peer *peer, const struct signal *theirs)
{
    struct nat *nat = peer->nat;
    const struct round *round = peer->round;
    bool down = theirs->flags & SIGNAL_DOWN;
    if (round && round->ours.type == SIGNAL_ANSWER && round->ours.number == theirs->number) {
        send_ours(peer, &round->bytes, down);
        return;
    }
    if ((theirs->number <= peer->serial && nat->now < peer->serial_at + NAT_SERIAL_MS) ||
        (round && round->secret && nat_we_lead(peer)))
        return;
    if (down && !nat->punches) {
        refuse(peer, theirs, SIGNAL_OFF);
        return;
    }
    /* When two offers cross, ours has been counted already. */
    if (!(round && round->secret) && !nat_allows(nat, &peer->round_limit, NAT_ROUND_RATE)) {
        refuse(peer, theirs, SIGNAL_BUSY);
        return;
    }
    peer->serial = theirs->number;
    peer->serial_at = nat->now;
    begin(peer, SIGNAL_ANSWER, theirs->number, theirs->flags & SIGNAL_DOWN);
    if (agree(peer, theirs))
        send_ours(peer, &peer->round->bytes, down);
}

void round_receive(struct nat_peer *peer, const struct signal *signal)
{
    const struct round *round = peer->round;
    if (signal->type == SIGNAL_OFFER)
        handle_offer(peer, signal);
    else if (!round || !round->secret || signal->number != round->ours.number)
        return;
    else if (signal->flags & (SIGNAL_OFF | SIGNAL_BUSY))
        end(peer, signal->flags & SIGNAL_OFF ? NAT_OFF_THERE : peer->outcome);
    else
        agree(peer, signal);
}
