/* The Linux routes and policy rules that carry out a struct routes_desired. No I/O.
 * docs/internals/mesh-host.md lists them. */
#pragma once

#include "lib/os/links.h"
#include "lib/os/routes_desired.h"

#define ROUTE_TABLE_MAIN 254
#define ROUTE_TABLE_ROUTED 13000
#define ROUTE_TABLE_STEERED 13001
#define ROUTE_TABLE_UNDERLAY 13002
#define ROUTE_PLAN_PRIORITIES 9 /* that our rules take up */

enum route_action {
    ROUTE_DEVICE,
    ROUTE_THROW,       /* go on to the next rule */
    ROUTE_UNREACHABLE, /* holds only while no other route has its prefix */
};

enum rule_action {
    RULE_LOOKUP,
    RULE_GOTO,
    RULE_NOTHING,
    RULE_UNREACHABLE,
};

/* These two have no padding, so that memcmp compares them. */
struct route {
    uint32_t table;
    struct subnet to;
    enum route_action action;
    unsigned index;         /* with ROUTE_DEVICE; 0 if the next hop is no plain one */
    struct address source;  /* for this host's own packets; family 0 for any */
    struct address gateway; /* family 0 for none */
};

struct rule {
    uint32_t priority;
    enum rule_action action;
    uint32_t target;        /* a table, or with RULE_GOTO a priority */
    struct subnet from, to; /* of one family */
    char arrived_on[LIMIT_INTERFACE + 1];
    uint32_t udp_source_port; /* 0 for any packet */
    uint32_t more_ports;      /* after that one */
    uint32_t tcp_source_port; /* in place of the UDP one */
    uint32_t shortest;        /* routes with a shorter prefix are passed over */
};

/* Arrays of the structs above. */
struct route_tables {
    struct buffer routes, rules; /* ours */
    struct buffer main;          /* the main table; of equal prefixes the preferred comes first */
    struct buffer connected;     /* those of `main` that lead to a link's own neighbours */
    uint32_t first_foreign; /* the priority of the first rule for all traffic that is not ours */
};

/* Fills `connected` of `found`, and appends to the routes and rules of `out`. */
void route_plan(const struct routes_desired *desired, unsigned tun, const struct devices *tunnels,
                struct route_tables *found, struct route_tables *out);
/* Whether one of those routes, other than a default route, covers the whole of `to`. */
bool route_plan_covers(const struct buffer *routes, const struct subnet *to);
void route_tables_free(struct route_tables *tables);
