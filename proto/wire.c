#include "proto/wire.h"

#include <strings.h>

static const char *const names[] = {"thunderbolt", "ethernet", "wifi",   "mesh",
                                    "tailnet",     "ignore",   "unknown"};

const char *wire_name(enum wire wire)
{
    return names[wire];
}

enum wire wire_parse(const char *name)
{
    enum wire wire = WIRE_THUNDERBOLT;
    while (wire < WIRE_UNKNOWN && strcasecmp(name, names[wire]) != 0)
        wire++;
    return wire;
}
