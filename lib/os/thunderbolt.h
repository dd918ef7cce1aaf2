/* Other computers on this one's Thunderbolt cables, whether or not a network runs on them yet. */
#pragma once

#include <stddef.h>

#include "lib/base/arena.h"

#define THUNDERBOLT_PEERS_MAX 16

enum thunderbolt_state {
    THUNDERBOLT_NO_DRIVER,   /* this machine's network driver is not loaded */
    THUNDERBOLT_NOT_OFFERED, /* the other machine offers no network */
    THUNDERBOLT_NOT_BOUND,   /* the driver has made no interface for it */
    THUNDERBOLT_DOWN,
    THUNDERBOLT_NO_CARRIER, /* the other machine's interface is down */
    THUNDERBOLT_UP,
};

struct thunderbolt_peer {
    enum thunderbolt_state state;
    const char *name;      /* what it calls itself */
    const char *interface; /* from THUNDERBOLT_DOWN on */
    const char *bridge;    /* that the interface is a member of, or NULL */
};

/* Returns how many there are. macOS lists none: it has no driver to load, and shows a cable only as
 * a link. */
size_t thunderbolt_peers(struct thunderbolt_peer out[THUNDERBOLT_PEERS_MAX], struct arena *arena);
