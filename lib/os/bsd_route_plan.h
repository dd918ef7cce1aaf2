/* Carries out a struct routes_desired on a system with one routing table and no rules. No I/O.
 * docs/internals/mesh-host.md describes the routes. */
#pragma once

#include "lib/os/bsd_route.h"
#include "lib/os/links.h"
#include "lib/os/routes_desired.h"

struct bsd_route_host {
    struct buffer found;     /* the routing table, of struct bsd_route */
    struct buffer connected; /* of struct subnet: those of the other interfaces' addresses */
    unsigned tun;
    const struct devices *tunnels;
};

struct bsd_route_plan {
    struct buffer changes; /* of struct bsd_route_change, in the order to make them */
    struct buffer table;   /* of struct bsd_route: what it is after those */
    struct subnet lost;    /* a host that another's route takes from us; else of family 0 */
};

/* With `desired` NULL, all our routes go. Free the result with bsd_route_plan_free. */
struct bsd_route_plan bsd_route_plan(const struct routes_desired *desired,
                                     const struct bsd_route_host *host);
void bsd_route_plan_free(struct bsd_route_plan *plan);
bool bsd_route_is_connected(const struct bsd_route_host *host, const struct subnet *to);

/* How a datagram reaches `to` without entering a tunnel: 0 if the usual way will do, else the
 * interface to scope it to, or -1 if there is none. `heard_on` is the interface that `to` was last
 * heard on, or 0. */
int bsd_route_egress(const struct buffer *table, const struct address *to, unsigned heard_on);
