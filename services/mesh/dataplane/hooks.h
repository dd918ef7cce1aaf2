/* How the dataplane calls its owner, on the loop's thread. */
#pragma once

#include "services/mesh/common/tunnel.h"

/* What waits for the loop is bounded, and unauthenticated datagrams cannot crowd out peers'
 * packets. */
struct dataplane_hooks {
    /* A UDP payload that starts with the non-ESP marker. */
    void (*ike)(void *context, const struct tunnel_path *path, const uint8_t *bytes, size_t size);
    /* A packet whose verdict was FORWARD_SERVICE. `from` is a port, as in forward.h. */
    void (*packet)(void *context, unsigned from, const uint8_t *packet, size_t size,
                   int64_t arrived_ns);
    /* The tunnel's newest authentic packet came by another path. */
    void (*roamed)(void *context, unsigned tunnel, const struct tunnel_path *path);
    /* The TUN has been deleted; nothing more will move. */
    void (*broken)(void *context);
    void *context;
};
