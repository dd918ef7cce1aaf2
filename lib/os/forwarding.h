/* Makes the host a router between the mesh's TUN and its other networks. */
#pragma once

#include <stddef.h>

#include "lib/base/address.h"
#include "lib/base/error.h"

struct forwarding_desired {
    char interface[LIMIT_INTERFACE + 1];
    bool ipv4, ipv6;
    /* Source NAT for what leaves the TUN. Only answers may then enter it, and `trusted` sources. */
    bool nat;
    struct subnet trusted[LIMIT_ANNOUNCED];
    size_t trusted_count;
};

struct forwarding;

/* Changes nothing yet. The file `record` lists the system's settings that were changed, so that
 * they can be set back after a crash. */
struct forwarding *forwarding_open(const char *record);
/* Cheap if nothing has changed. After a failure, whose text says what to set, a later call tries
 * again. The cause is CAUSE_PERMISSION if forwarding could not be turned on; else NAT failed. */
bool forwarding_apply(struct forwarding *self, const struct forwarding_desired *desired,
                      struct error *error);
/* Undoes it all, but leaves forwarding on if something else may have come to rely on it. */
void forwarding_close(struct forwarding *self);
