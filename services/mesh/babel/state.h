/* The state that the files of this folder share. Section numbers are those of RFC 8966. */
#pragma once

#include <sys/queue.h>

#include "services/mesh/babel/link_cost.h"
#include "services/mesh/babel/tlv.h"

#define NO_TUNNEL TUNNELS_MAX
#define OPAQUE_PROBE 0x8000 /* tells a probe's acknowledgment from an update's */

struct tunnel_set {
    uint64_t words[(TUNNELS_MAX + 63) / 64];
};

/* What an Update says of a prefix, or a source's feasibility distance (3.5.1). */
struct distance {
    uint64_t router_id;
    uint16_t seqno, metric;
};

/* A retracted route is removed at once; it is the entry that is held (3.5.4). */
struct route {
    struct distance heard;
    unsigned tunnel;
    int64_t refresh_at, expires;
};

struct source {
    struct distance best;
    int64_t expires;
};

/* A seqno request that was sent or forwarded. */
struct request {
    uint64_t router_id; /* 0 without one */
    uint16_t seqno;
    int64_t sent;
};

enum entry_state {
    ENTRY_UNREACHABLE,
    ENTRY_HELD,
    ENTRY_ROUTED,
    ENTRY_LOCAL,
};

/* All that is known of one prefix. */
struct rib_entry {
    struct babel_prefix prefix; /* first, so that it serves as the key */
    TAILQ_ENTRY(rib_entry) all;
    unsigned added_by; /* the tunnel whose limit on prefixes it counts against */
    struct route *routes;
    struct source *sources;
    unsigned route_count, source_count;

    enum entry_state state;
    struct distance selected; /* what this node announces, or last announced */
    unsigned tunnel;          /* NO_TUNNEL unless routed */
    int64_t unfeasible_since, beaten_since, hold_until;

    int64_t local_since;
    uint16_t own_seqno;
    bool hold_prolonged; /* a neighbour never acknowledged the retraction */
    bool wanted;         /* a mark for babel_originate */

    struct request asked, forwarded;
    int64_t ask_wait;
    unsigned asked_tunnel;
    uint16_t asked_from, forwarded_from; /* the sequence number that was known then */

    struct tunnel_set queued, announced; /* announced: the neighbour may have this route from us */
    unsigned undelivered;                /* pending Updates that point here */
    uint16_t announced_metric;
};

/* An Update that is not acknowledged yet. Its contents are read from `entry` when it is sent. */
struct pending_update {
    struct rib_entry *entry;
    unsigned copies;
    STAILQ_ENTRY(pending_update) next;
};
STAILQ_HEAD(pending_updates, pending_update);

/* A packet of Updates that awaits its acknowledgment. */
struct update_packet {
    struct pending_updates pending;
    unsigned route_request; /* which copy of the wildcard route request it has, or 0 */
    bool retracts_all;      /* to remove what an earlier link may have left behind */
    uint16_t opaque;
    int64_t deadline;
    STAILQ_ENTRY(update_packet) next;
};

struct updates {
    struct pending_updates queue;
    STAILQ_HEAD(, update_packet) unacked;
    unsigned unacked_count;
    unsigned route_request; /* these two as in an update_packet, for the next one */
    bool retracts_all;
    uint16_t opaque;
    int64_t send_at, dump_at, dumped;
};

struct probe {
    uint16_t opaque; /* 0 once answered or lost */
    int64_t sent;
};

struct neighbour {
    LIST_ENTRY(neighbour) all;
    unsigned tunnel;
    struct address address; /* family 0 until heard */
    int64_t alive_since, heard_at, hello_heard_at, hello_interval, ihu_expires;
    uint16_t cost, txcost, rxcost_sent, expected_seqno;
    bool alive, was_alive, has_seqno, has_stamp;

    unsigned hellos_sent;
    int64_t hello_at, hello_sent_at;
    uint32_t echo[2];      /* its last Hello's timestamp, and when that arrived */
    int64_t stamped_until; /* until then timestamps give the round trip, not probes */

    struct probe probes[PROBES_PENDING];
    int64_t probed_at, suspected_at;
    unsigned probes_wanted, unanswered;
    uint16_t probes_sent;
    bool answers; /* it has acknowledged a probe */

    unsigned route_count;
    int64_t credit, credited_at; /* TLVs that it may still send */
    struct link_cost link;
    struct updates updates;
    struct tlv_writer unicast;
};

struct babel {
    struct babel_hooks hooks;
    struct address link_local;
    uint64_t own_id, subnets_id, random;
    bool relay;
    int64_t now;
    int64_t hello_at; /* all links send Hellos together, so that an idle node wakes seldom */

    struct neighbour *by_tunnel[TUNNELS_MAX];
    LIST_HEAD(, neighbour) neighbours;
    uint16_t hello_seqnos[TUNNELS_MAX];

    void *tree; /* of entries, for tsearch */
    TAILQ_HEAD(, rib_entry) entries;
    unsigned entry_count, route_count;
    unsigned prefixes_added[TUNNELS_MAX + 1];
    int64_t sweep_at, swept;
    bool changed;
};

/* 3.2.1 */
static inline bool seqno_is_newer(uint16_t a, uint16_t b)
{
    return a != b && (uint16_t)(a - b) < 0x8000;
}
