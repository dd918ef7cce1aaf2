/* NAT traversal: finds a direct path to a node that is only relayed, and a better one for a tunnel
 * that works. No I/O: signals, probes and the time go in, and signals, probes, paths and the next
 * deadline come out. Times are milliseconds. For one thread. */
#pragma once

#include <openssl/types.h>

#include "lib/base/cursor.h"
#include "proto/overlay.h"
#include "services/mesh/nat/types.h"

struct nat;

/* Holds a reference to `key`. `serial` must be greater than any that this node's last run reached;
 * the date in milliseconds is. */
struct nat *nat_new(EVP_PKEY *key, uint16_t port, uint64_t serial, const struct nat_hooks *hooks);
void nat_free(struct nat *nat);
/* Without `punches`, only tunnels that work get rounds. `best` is the rank of our best link. */
void nat_configure(struct nat *nat, bool punches, enum nat_rank best, int64_t now);

void nat_add_peer(struct nat *nat, unsigned tunnel, const uint8_t key[OVERLAY_KEY_SIZE]);
void nat_remove_peer(struct nat *nat, unsigned tunnel);
/* Before each tick, and before any other signal is sent through a tunnel that has moved. */
void nat_note_tunnel(struct nat *nat, unsigned tunnel, const struct nat_tunnel *state, int64_t now);
/* That peer's addresses have changed, or this node's. */
void nat_look_again(struct nat *nat, unsigned tunnel, int64_t now);

/* A signal that came through that peer's own tunnel, or if `routed` only claims to be from it. */
void nat_receive_signal(struct nat *nat, unsigned tunnel, bool routed, struct cursor bytes,
                        int64_t now);
/* Any UDP payload that starts with the non-ESP marker. False if it is not a probe or a reply. */
bool nat_receive_datagram(struct nat *nat, const struct tunnel_path *path, struct cursor bytes,
                          int64_t now);
/* Does what is due, and returns when to call again. Call it after each of the others too. */
int64_t nat_tick(struct nat *nat, int64_t now);

struct nat_status {
    enum nat_kind kind;
    struct nat_endpoint outside[NAT_ENDPOINTS_MAX]; /* that are not this node's own addresses */
    size_t count;
    uint64_t probes, search_probes; /* sent; the first includes the second, and replies */
};
struct nat_status nat_status(const struct nat *nat);

struct nat_peer_status {
    enum nat_outcome outcome;
    enum nat_kind kind; /* the peer's, at the last round */
    bool punched;       /* its tunnel came up on a path that probes had opened */
};
struct nat_peer_status nat_peer_status(const struct nat *nat, unsigned tunnel);
