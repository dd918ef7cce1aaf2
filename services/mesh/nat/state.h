/* The state that the files of this folder share. */
#pragma once

#include "lib/base/ratelimit.h"
#include "services/mesh/nat/constants.h"
#include "services/mesh/nat/datagram.h"

#define NAT_NEVER INT64_MAX

struct candidate {
    struct tunnel_path path; /* once answered, as the reply came */
    int64_t due, sent_at[NAT_PROBES_PER_CANDIDATE], rtt;
    unsigned sent;
    bool answered;
    enum nat_rank rank; /* once answered */
};

struct search {
    bool opens, scans; /* this end opens many ports; it probes many of the peer's */
    bool retry, target_keeps_ports;
    bool vouched, started, holds_ports;
    struct nat_endpoint target;
    int64_t ask_at, pass_at;
    unsigned next_witness, opened, scanned, offset;
    struct ratelimit pace;
    uint16_t kept; /* the port of ours that the peer has hit, or 0 */
};

/* One attempt of two nodes to find a path between them. */
struct round {
    struct signal ours;  /* our offer or answer */
    struct buffer bytes; /* the same, written */
    EVP_PKEY *secret;    /* while our offer awaits its answer */
    unsigned copies;
    int64_t copy_at;

    int64_t began, until, decide_at;
    struct datagram_key sending, receiving;
    struct candidate candidates[NAT_CANDIDATES_MAX];
    size_t count;
    bool has_current; /* the first candidate is the tunnel's own path */
    bool done;        /* it only replies now */
    unsigned replies;
    struct search search;
    enum nat_outcome outcome; /* if it finds nothing */
};

struct nat_peer {
    struct nat *nat;
    unsigned number;
    uint8_t key[OVERLAY_KEY_SIZE];
    uint64_t node;
    struct nat_tunnel tunnel;
    struct ratelimit signal_limit, routed_limit, round_limit, search_limit;

    /* For outside.c. */
    struct nat_endpoint sees_us;
    uint64_t cookie; /* has gone only to the tunnel's present path */
    bool confirmed;  /* and came back */
    int64_t tell_at, told_at, tell_wait;

    /* For search.c: the searches that found nothing, and between which outside endpoints. */
    struct nat_endpoint searched_from, searched_to;
    unsigned searches;
    int64_t searched_at;

    struct round *round; /* or NULL */
    int64_t offer_at;
    unsigned failures;
    uint64_t serial; /* of its last offer */
    int64_t serial_at;
    enum nat_outcome outcome;
    enum nat_kind kind;
    bool punched;
};

struct nat {
    EVP_PKEY *key;
    uint64_t node, serial;
    uint16_t port;
    bool punches;
    enum nat_rank best; /* that this node's links allow */
    struct nat_hooks hooks;
    struct nat_peer *peers[TUNNELS_MAX];
    int64_t now, wake;
    uint16_t first_port; /* of those that searches share */
    unsigned port_holders;
    uint64_t probes, search_probes;
};

/* Whether that time has come. If not, the next tick is no later. */
static inline bool nat_due(struct nat *nat, int64_t when)
{
    if (when > nat->now && when < nat->wake)
        nat->wake = when;
    return when <= nat->now;
}

static inline bool nat_allows(const struct nat *nat, struct ratelimit *limit,
                              struct ratelimit_rate rate)
{
    return ratelimit_take(limit, rate, nat->now) == 0;
}

static inline bool nat_same_endpoint(const struct nat_endpoint *a, const struct nat_endpoint *b)
{
    return a->port == b->port && address_equal(&a->address, &b->address);
}

static inline bool nat_same_remote(const struct tunnel_path *a, const struct tunnel_path *b)
{
    return address_equal(&a->remote, &b->remote) && a->port == b->port && a->index == b->index &&
           a->local_port == b->local_port;
}

/* The end that moves the tunnel, and whose offer stands when two cross. */
static inline bool nat_we_lead(const struct nat_peer *peer)
{
    return peer->nat->node < peer->node;
}

/* One of the signals that are not signed. */
static inline void nat_tell(const struct nat_peer *peer, const struct signal *signal)
{
    struct buffer bytes = {0};
    signal_write(signal, NULL, &bytes);
    peer->nat->hooks.signal(peer->nat->hooks.context, peer->number, false, bytes.data, bytes.size);
    buffer_free(&bytes);
}

static inline void nat_send_datagram(const struct nat_peer *peer, const struct tunnel_path *path,
                                     const struct datagram *datagram)
{
    uint8_t bytes[DATAGRAM_SIZE];
    datagram_write(datagram, &peer->round->sending, bytes);
    peer->nat->probes++;
    peer->nat->hooks.probe(peer->nat->hooks.context, path, datagram->hops, bytes, sizeof bytes);
}
