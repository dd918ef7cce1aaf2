#include "lib/node/routed.h"

#include "lib/os/socket.h"

void routed_list(const struct msg_view *view, const struct msg_peer *peer,
                 struct reachability_endpoints *out)
{
    reachability_list(peer, out);
    size_t advertised = 0;
    for (size_t i = 0; i < out->count; i++) {
        struct reachability_endpoint *endpoint = &out->items[i];
        struct address source;
        if ((endpoint->named || advertised < ROUTED_MAX) &&
            reachability_needs_router(view, endpoint) &&
            socket_route_source(&endpoint->address, &source)) {
            endpoint->via = reachability_link_with(view, &source);
            advertised += endpoint->via && !endpoint->named;
        }
    }
}
