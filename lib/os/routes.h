/* Brings the host's packets to the mesh's TUN, and keeps the mesh's own UDP out of every tunnel.
 * The caller says which prefixes go where; each system does that with what it has. What is
 * installed outlives the process and the TUN, and refuses its packets until routes_clear. */
#pragma once

#include "lib/os/links.h"
#include "lib/os/routes_desired.h"

/* What the mesh cannot do on this system. */
struct routes_limits {
    const char *system;
    bool no_source_routes, no_nat;
    bool utun_names;         /* the TUN can only be called utunN */
    bool ipv4_needs_address; /* no IPv4 route leads to a TUN without an IPv4 address */
};
extern const struct routes_limits routes_limits;

struct routes;

struct routes *routes_open(struct error *error);
void routes_close(struct routes *routes);
/* Needed before any change. Only one process on a host holds it; others get CAUSE_LOCKED. Where the
 * lock takes a privilege, it may fail with CAUSE_PERMISSION. */
bool routes_lock(struct routes *routes, struct error *error);
/* Readable when a link, an address or a route has changed. Clear with links_watch_clear. */
int routes_watch(const struct routes *routes);

/* Brings the TUN up with its addresses, and replaces what is installed. `tunnels` are the devices
 * that the mesh's UDP must not enter. One failure does not stop the rest. */
bool routes_apply(struct routes *routes, const struct routes_desired *desired,
                  const struct device *tun, const struct devices *tunnels, struct error *error);
bool routes_clear(struct routes *routes, struct error *error);
/* Appends, as struct routes_prefix, what any run has routed or refused. Needs no privilege. */
void routes_list_installed(struct routes *routes, struct buffer *out);

/* These two answer as of the last routes_apply. */
bool routes_is_connected(const struct routes *routes, const struct subnet *to);
/* How another program's routing comes before ours, with no room to get ahead of it; else "". */
const char *routes_problem(const struct routes *routes);
