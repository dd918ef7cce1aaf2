/* Why a relayed node has no direct tunnel, and what would help, for a person. No I/O. */
#pragma once

#include "lib/base/arena.h"
#include "services/mesh/nat/nat.h"

struct direct_facts {
    const char *name;
    struct nat_peer_status peer;
    enum nat_kind kind; /* this node's */
    bool only_tcp;      /* every tunnel of this node is on TCP */
};

struct direct_advice {
    const char *problem, *advice;
};

struct direct_advice direct_advice(const struct direct_facts *facts, struct arena *arena);
