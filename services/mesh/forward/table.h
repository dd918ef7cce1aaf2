/* The routes and policies by which packets are forwarded. A table never changes once made, so
 * threads share it. */
#pragma once

#include "proto/overlay.h"
#include "services/mesh/forward/lpm.h"

struct table_selector {
    struct bits_prefix from, to;
    bool ipv6;
};

struct table_routes {
    struct lpm ipv4, ipv6;
};

struct forward_table {
    uint64_t node; /* this node's prefix */
    struct address probe, ipv4;
    bool relay, exit, accept_routes;
    struct bits_prefix reserved;
    bool routers[TUNNELS_MAX];
    struct table_routes all;
    struct table_routes accepted; /* without those `for_others`; built only if there are any */
    bool has_unaccepted;
    struct lpm named_sids; /* every segment of every policy */
    struct table_selector *selectors;
    struct forward_policy *policies; /* one for each selector */
    size_t policy_count;
};

struct forward_plan {
    struct address node;    /* this node's prefix */
    struct address ipv4;    /* family 0 if there is none */
    struct subnet reserved; /* IPv4 addresses that only nodes have */
    bool relay, exit, accept_routes;
    const bool *routers; /* for each tunnel, whether a foreign router is at its end; or NULL */
    const struct forward_route *routes; /* of two for the same prefixes, the first holds */
    size_t route_count;
    const struct forward_policy *policies; /* the first that matches holds */
    size_t policy_count;
};

/* Copies the plan. */
struct forward_table *forward_table_new(const struct forward_plan *plan);
void forward_table_free(struct forward_table *table);

/* Where the routes alone send a packet between two addresses of one family. */
unsigned forward_table_port(const struct forward_table *table, const struct address *from,
                            const struct address *to);

/* The tunnel by which a steered packet leaves for that SID, or FORWARD_DROP. */
unsigned forward_table_segment_port(const struct forward_table *table, const struct address *sid);

/* What would become of the host's packets between two addresses of one family. */
struct forward_reason {
    const struct forward_policy *policy; /* the table's copy, or NULL */
    size_t policy_index;                 /* in the plan */
    bool routed;
    struct forward_route route; /* if `routed`; under a policy, the way to its first segment */
};
struct forward_reason forward_table_explain(const struct forward_table *table,
                                            const struct address *from, const struct address *to);

/* The rest is for decide.c, which asks for each packet. */

static inline bool table_in_overlay(struct bits address, bool ipv6)
{
    struct bits_prefix space = bits_prefix(&OVERLAY_SPACE);
    return ipv6 && bits_within(address, &space);
}

/* Whether the IPv6 address has this role at any node. */
static inline bool table_has_role(struct bits address, enum overlay_role role)
{
    return address.low == role && table_in_overlay(address, true);
}

/* Whether the IPv6 address has this role at this node. */
static inline bool table_is_ours(const struct forward_table *table, struct bits address,
                                 enum overlay_role role)
{
    return address.high == table->node && address.low == role;
}

/* Whether the address is this node's IPv4 address, or anywhere in its prefix. */
static inline bool table_owns(const struct forward_table *table, struct bits address, bool ipv6)
{
    return ipv6 ? address.high == table->node
                : table->ipv4.family && bits_equal(address, bits_of(&table->ipv4));
}

/* Whether the IPv6 address is any node's SID, or one that a policy names. */
bool table_is_sid(const struct forward_table *table, struct bits address);
/* This node's own addresses count as routes. A `steered` packet follows no default route. */
struct lpm_match table_route(const struct forward_table *table, struct bits from, struct bits to,
                             bool ipv6, bool steered);
/* The same among the routes that this node accepts. */
struct lpm_match table_accepted_route(const struct forward_table *table, struct bits from,
                                      struct bits to, bool ipv6);
/* The same for this node's own packets, for which an accepted route comes first. */
struct lpm_match table_own_route(const struct forward_table *table, struct bits from,
                                 struct bits to, bool ipv6, bool steered);
/* The first policy that matches, or NULL. */
const struct forward_policy *table_policy(const struct forward_table *table, struct bits from,
                                          struct bits to, bool ipv6);
/* The way to a policy's first segment: a tunnel, or FORWARD_DROP. */
struct lpm_match table_first_hop(const struct forward_table *table,
                                 const struct forward_policy *policy);
