#include "services/mesh/nat/nat.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/nat/outside.h"
#include "services/mesh/nat/probing.h"
#include "services/mesh/nat/round.h"
#include "services/mesh/nat/search.h"

static uint64_t node_of(const uint8_t key[OVERLAY_KEY_SIZE])
{
    struct subnet prefix = overlay_prefix(key);
    struct cursor bytes = cursor_over(prefix.address.bytes, sizeof prefix.address.bytes);
    return cursor_number(&bytes, OVERLAY_PREFIX_BITS / 8);
}

struct nat *nat_new(EVP_PKEY *key, uint16_t port, uint64_t serial, const struct nat_hooks *hooks)
{
    uint8_t public_key[OVERLAY_KEY_SIZE];
    if (!EVP_PKEY_up_ref(key) ||
        !EVP_PKEY_get_raw_public_key(key, public_key, &(size_t){sizeof public_key}))
        abort();
    struct nat *nat = memory_zeroed(sizeof *nat);
    *nat = (struct nat){key, node_of(public_key), serial, port, .hooks = *hooks};
    return nat;
}

void nat_free(struct nat *nat)
{
    if (!nat)
        return;
    for (unsigned tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        nat_remove_peer(nat, tunnel);
    EVP_PKEY_free(nat->key);
    free(nat);
}

void nat_configure(struct nat *nat, bool punches, enum nat_rank best, int64_t now)
{
    bool changed = punches != nat->punches;
    nat->punches = punches;
    nat->best = best;
    for (unsigned tunnel = 0; changed && tunnel < TUNNELS_MAX; tunnel++) {
        if (nat->peers[tunnel])
            round_free(nat->peers[tunnel]);
        nat_look_again(nat, tunnel, now);
    }
}

void nat_add_peer(struct nat *nat, unsigned tunnel, const uint8_t key[OVERLAY_KEY_SIZE])
{
    nat_remove_peer(nat, tunnel);
    struct nat_peer *peer = nat->peers[tunnel] = memory_zeroed(sizeof *peer);
    *peer = (struct nat_peer){nat, tunnel, .node = node_of(key), .tunnel.via = TUNNELS_MAX,
                              .offer_at = NAT_NEVER};
    memcpy(peer->key, key, sizeof peer->key);
}

void nat_remove_peer(struct nat *nat, unsigned tunnel)
{
    if (nat->peers[tunnel])
        round_free(nat->peers[tunnel]);
    free(nat->peers[tunnel]);
    nat->peers[tunnel] = NULL;
}

void nat_note_tunnel(struct nat *nat, unsigned tunnel, const struct nat_tunnel *state, int64_t now)
{
    struct nat_peer *peer = nat->peers[tunnel];
    if (!peer)
        return;
    struct nat_tunnel before = peer->tunnel;
    bool changed = state->up != before.up || state->sessions != before.sessions;
    bool moved = state->tcp != before.tcp || !nat_same_remote(&state->path, &before.path);
    nat->now = now;
    peer->tunnel = *state;
    if (changed || moved)
        outside_restart(peer);
    if (changed)
        round_tunnel_changed(peer);
    else if (state->up ? moved : state->via < TUNNELS_MAX && before.via == TUNNELS_MAX)
        round_soon(peer);
}

void nat_look_again(struct nat *nat, unsigned tunnel, int64_t now)
{
    nat->now = now;
    if (!nat->peers[tunnel])
        return;
    round_drop_if_outdated(nat->peers[tunnel]);
    round_soon(nat->peers[tunnel]);
}

static void outside_changed(struct nat *nat)
{
    for (unsigned tunnel = 0; tunnel < TUNNELS_MAX; tunnel++) {
        if (nat->peers[tunnel] && !nat->peers[tunnel]->tunnel.up)
            nat_look_again(nat, tunnel, nat->now);
    }
}

void nat_receive_signal(struct nat *nat, unsigned tunnel, bool routed, struct cursor bytes,
                        int64_t now)
{
    struct nat_peer *peer = nat->peers[tunnel];
    struct signal signal;
    nat->now = now;
    if (!peer || !signal_read(bytes, &signal) || (routed && !signal_is_signed(signal.type)) ||
        !nat_allows(nat, routed ? &peer->routed_limit : &peer->signal_limit, NAT_SIGNAL_RATE))
        return;
    if (signal_is_signed(signal.type)) {
        if (signal.node == nat->node && signal_verify(bytes, peer->key))
            round_receive(peer, &signal);
    } else if (signal.type == SIGNAL_THERE) {
        search_vouched(peer, &signal);
    } else if (outside_receive(peer, &signal)) {
        outside_changed(nat);
    }
}

bool nat_receive_datagram(struct nat *nat, const struct tunnel_path *path, struct cursor bytes,
                          int64_t now)
{
    if (!datagram_is_probe(bytes))
        return false;
    nat->now = now;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        struct nat_peer *peer = nat->peers[i];
        struct datagram datagram;
        if (peer && peer->round && !peer->round->secret &&
            datagram_read(bytes, &peer->round->receiving, &datagram))
            probing_receive(peer, path, &datagram);
    }
    return true;
}

int64_t nat_tick(struct nat *nat, int64_t now)
{
    nat->now = now;
    nat->wake = NAT_NEVER;
    for (size_t i = 0; i < TUNNELS_MAX; i++) {
        if (!nat->peers[i])
            continue;
        outside_tick(nat->peers[i]);
        round_tick(nat->peers[i]);
    }
    return nat->wake;
}

struct nat_status nat_status(const struct nat *nat)
{
    struct nat_status status = {outside_kind(nat), .probes = nat->probes,
                                .search_probes = nat->search_probes};
    status.outside[0] = outside_likeliest(nat, TUNNELS_MAX);
    status.count = outside_list(nat, status.outside, status.kind > NAT_NONE, NAT_ENDPOINTS_MAX);
    return status;
}

struct nat_peer_status nat_peer_status(const struct nat *nat, unsigned tunnel)
{
    const struct nat_peer *peer = nat->peers[tunnel];
    if (!peer)
        return (struct nat_peer_status){0};
    return (struct nat_peer_status){nat->punches ? peer->outcome : NAT_OFF_HERE, peer->kind,
                                    peer->punched};
}
