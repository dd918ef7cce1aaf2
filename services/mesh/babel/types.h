/* What babel.h shares with the files behind it. */
#pragma once

#include "services/mesh/common/tunnel.h"

#define BABEL_INFINITY 0xffff

/* Neither may call back into babel. */
struct babel_hooks {
    /* A whole IPv6 packet, of TUNNEL_MTU at most. */
    void (*send)(void *context, unsigned tunnel, const uint8_t *packet, size_t size);
    /* A selected route came, went or has another tunnel. Not called for a change of metric. */
    void (*changed)(void *context);
    void *context;
};

/* Host bits are zero. `from` has the family of `to`, and length 0 unless it is source-specific. */
struct babel_prefix {
    struct subnet to, from;
};
