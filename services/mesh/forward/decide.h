/* What is to become of a packet. Deciding changes nothing, so an error can quote the packet as it
 * came, and the slow path can decide again where the fast path left off. */
#pragma once

#include "services/mesh/forward/icmp.h"
#include "services/mesh/forward/table.h"

enum decision_action {
    DECISION_PASS,       /* to `port`, after the changes below */
    DECISION_DROP,       /* for `drop` */
    DECISION_REFUSE,     /* the same, and its source gets `error` */
    DECISION_SPLIT,      /* as PASS, in IPv4 fragments of `mtu` that are wrapped one by one */
    DECISION_SPLIT_WRAP, /* as PASS, and the wrapped packet is fragmented */
    DECISION_REASSEMBLE, /* a fragment for our exit */
    DECISION_RELAY_ERROR /* an ICMP error about a packet that we steered */
};

struct decision {
    enum decision_action action;
    struct ipview view; /* of the packet, or after End.DT46 of the one inside */
    unsigned from, port;
    enum forward_drop drop;
    enum icmp_kind error;
    uint32_t error_value;

    unsigned hops;                       /* to take off the hop limit */
    unsigned segments;                   /* to take off Segments Left */
    bool congested;                      /* the outer packet met congestion */
    size_t mtu;                          /* the most that fits the way out, once wrapped */
    size_t answer_mtu;                   /* for a SYN, what its MSS must fit; else 0 */
    const struct forward_policy *policy; /* to wrap it in, or NULL */
};

void decide_packet(struct decision *decision, const struct forward_table *table, unsigned from,
                   const uint8_t *data, size_t size);
/* For the packet that was inside fragments for our exit. */
void decide_reassembled(struct decision *decision, const struct forward_table *table, unsigned from,
                        const uint8_t *data, size_t size);
