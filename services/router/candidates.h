/* The candidate routes to a peer, in their fixed order, and the protection that each needs. No I/O.
 */
#pragma once

#include "lib/node/reachability.h"

enum route_kind {
    ROUTE_THUNDERBOLT,
    ROUTE_LAN,
    ROUTE_ROUTED,
    ROUTE_MESH,
    ROUTE_TAILNET,
};

struct protection {
    enum route_kind kind;
    bool tls;
};

struct candidate {
    char interface[LIMIT_INTERFACE + 1];
    unsigned index;
    enum wire link;
    struct reachability_endpoint endpoint;
    struct protection protection; /* by what this end knows */
    /* The peer said that this link is down, or it is a guess on an interface that has better. */
    bool unlikely;
};

/* Fills `out`, best first, and returns the count. Past the limit link-local ones are left out, then
 * the worst. */
size_t candidates_find(const struct msg_view *view, uint16_t own_port,
                       const struct reachability_endpoints *endpoints,
                       struct candidate out[LIMIT_CANDIDATES]);
/* Negative if `a` is the better wire; 0 if they differ only in interface or address. */
int candidates_compare_rank(const struct candidate *a, const struct candidate *b);
/* Whether a probe of one holds for the other. */
bool candidates_same(const struct candidate *a, const struct candidate *b);

/* The protection once the peer's gateway has had its say: the stricter end wins. */
struct protection candidates_agree(const struct candidate *candidate,
                                   const struct msg_health *health);
const char *candidates_kind_name(enum route_kind kind);
unsigned candidates_streams(enum route_kind kind);
