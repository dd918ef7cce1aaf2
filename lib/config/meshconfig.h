/* What the config file says of the mesh: [mesh], [router NAME] and [policy NAME]. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/arena.h"
#include "proto/schema.h"

#define MESHCONFIG_PORT 13000
#define MESHCONFIG_INTERFACE "fourwire0"
/* No real network uses it (RFC 2544), so a peer's address here can be nobody else's. */
#define MESHCONFIG_IPV4_RANGE ((struct subnet){{AF_INET, {198, 18}}, 15})

/* HOST:PORT. The host is a name or an address, and is resolved at each dial. */
struct meshconfig_endpoint {
    const char *host; /* NULL if there is none */
    uint16_t port;
};

/* Host bits are zero. `from` has the family of `to`, and length 0 unless it is source-specific. */
struct meshconfig_prefix {
    struct subnet to, from;
};

struct meshconfig_prefixes {
    struct meshconfig_prefix *items;
    size_t count;
};

struct meshconfig_router {
    const char *name;
    struct meshconfig_endpoint endpoint;
    const char *public_key;            /* the absolute path of a PEM file */
    const char *local_id, *remote_id;  /* NULL for the default: the key id of that end's key */
    struct meshconfig_prefixes routes; /* reached through it, if it speaks no Babel */
    unsigned line;
};

/* A hop is a node's name or a literal SID. Only the mesh service knows the names. */
struct meshconfig_policy {
    const char *name;
    struct subnet from, to; /* of one family; host bits are zero */
    const char *via[LIMIT_WAYPOINTS];
    size_t via_count;
    const char *exit;
    unsigned line, via_line, exit_line;
};

struct meshconfig {
    bool enabled, relay, exit, nat, accept_routes, punch, port_mapping;
    uint16_t port;
    uint16_t tcp_port; /* 0 for the number of `port` */
    bool tcp_off;
    const char *interface;
    struct meshconfig_endpoint endpoint;
    struct address ipv4; /* family 0 if there is none */
    struct meshconfig_prefixes announce;
    uint64_t rekey_child, rekey_ike; /* seconds */
    struct meshconfig_router *routers;
    size_t router_count;
    struct meshconfig_policy *policies; /* in the file's order */
    size_t policy_count;
    unsigned nat_line, interface_line; /* 0 if the key was not given */
};

/* Where the mesh takes TCP, or 0 if it neither takes nor dials it. */
static inline uint16_t meshconfig_tcp_port(const struct meshconfig *mesh)
{
    return mesh->tcp_off ? 0 : mesh->tcp_port ? mesh->tcp_port : mesh->port;
}

/* A policy's waypoints, and at `via_count` its exit. */
static inline const char *meshconfig_hop(const struct meshconfig_policy *policy, size_t place)
{
    return place < policy->via_count ? policy->via[place] : policy->exit;
}

/* Whether a policy has this name, in any letter case, as a waypoint or as its exit. */
bool meshconfig_steers_through(const struct meshconfig *mesh, const char *name);
/* The same, or a router has it. */
bool meshconfig_mentions(const struct meshconfig *mesh, const char *name);

/* The /24 of this node's IPv4 address, or of family 0. */
struct subnet meshconfig_own_range(const struct meshconfig *mesh);
/* Whether `to` is one address in that /24, or in MESHCONFIG_IPV4_RANGE. */
bool meshconfig_is_node_address(const struct meshconfig *mesh, const struct subnet *to);
/* Whether this node would route to a paired node that claims `to` as its IPv4 address. */
bool meshconfig_takes_from_peer(const struct meshconfig *mesh, const struct subnet *to);

struct msg_peer;
/* Adds to this node's card what peers need to dial its mesh, whether that is on or not. */
void meshconfig_describe(const struct meshconfig *mesh, const char *key, struct msg_peer *card,
                         struct arena *arena);

/* Prefixes as the mesh's sections write them. Every failure is FAULT_USAGE. */

/* ADDRESS/LENGTH, or an address for one host. One with host bits is refused as ambiguous. */
bool meshconfig_parse_prefix(const char *text, struct subnet *out, struct error *error);
/* The words of "A, B from C, default". `default` stands for the default route of each family. */
bool meshconfig_parse_prefixes(struct strings words, struct meshconfig_prefixes *out,
                               struct arena *arena, struct error *error);
/* Gives both one family: an end that has none, or is all of the other family, becomes all of its
 * partner's. */
bool meshconfig_match_families(struct subnet *to, struct subnet *from, struct error *error);
