/* The kinds of link, best first. Messages carry their names. */
#pragma once

#include <stdbool.h>

enum wire {
    WIRE_THUNDERBOLT,
    WIRE_ETHERNET,
    WIRE_WIFI,
    WIRE_MESH,
    WIRE_TAILNET,
    WIRE_IGNORE,
    WIRE_UNKNOWN,
};

const char *wire_name(enum wire wire);
/* In any letter case. A name that this release does not know is WIRE_UNKNOWN. */
enum wire wire_parse(const char *name);

static inline bool wire_is_physical(enum wire wire)
{
    return wire <= WIRE_WIFI;
}

/* Advertised and served. */
static inline bool wire_is_known(enum wire wire)
{
    return wire <= WIRE_TAILNET;
}
