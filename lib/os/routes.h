/* The system's routes, rules and addresses, as far as the mesh sets them. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define ROUTES_MAIN_TABLE 254

enum routes_action {
    ROUTES_DEVICE,      /* straight out of an interface, with no gateway */
    ROUTES_THROW,       /* go on to the next rule */
    ROUTES_UNREACHABLE, /* a route of this kind holds only while no other has its prefix */
};

/* These two have no padding, so that memcmp orders them. */
struct routes_route {
    uint32_t table;
    struct subnet to;
    enum routes_action action;
    unsigned index;        /* with ROUTES_DEVICE */
    struct address source; /* for this host's own packets; family 0 for any */
};

struct routes_rule {
    uint32_t priority;
    struct subnet from, to; /* of one family */
    char arrived_on[LIMIT_INTERFACE + 1];
    uint32_t udp_source_port; /* 0 for any packet */
    uint32_t table;           /* 0 for unreachable */
};

/* Arrays of the structs above. */
struct routes_state {
    struct buffer routes, rules; /* those that routes_set_* made, in this run or an earlier one */
    struct buffer connected;     /* the main table's routes that have no gateway */
};

struct routes;

/* Only one is open on a host at a time. */
struct routes *routes_open(struct error *error);
void routes_close(struct routes *routes);
/* Readable when a link, an address, a route or a rule has changed. Clear with links_watch_clear. */
int routes_watch(const struct routes *routes);

/* On failure these return false, and errno says why. Adding what is there is no failure, nor is
 * removing what is not. */
bool routes_read(struct routes *routes, struct routes_state *out);
bool routes_set_route(struct routes *routes, const struct routes_route *route, bool present);
bool routes_set_rule(struct routes *routes, const struct routes_rule *rule, bool present);
bool routes_set_address(struct routes *routes, unsigned index, const struct subnet *address,
                        bool present);
/* With no address of the system's own making. */
bool routes_raise(struct routes *routes, unsigned index, unsigned mtu);
