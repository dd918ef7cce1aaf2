/* Finds what each tunnel's path carries. `number` is a tunnel's. For the loop's thread. */
#pragma once

#include "services/mesh/common/tunnel.h"

struct dataplane;

/* Does what is due, and returns when to call again. Call it each second or so as well, to notice
 * traffic. */
int64_t mtu_probe_tick(struct dataplane *plane, unsigned number, int64_t now);
/* Any packet from the dataplane's packet hook. If it returns true, the packet was a probe or an
 * answer, and mtu_probe_tick is due. */
bool mtu_probe_receive(struct dataplane *plane, unsigned from, const uint8_t *packet, size_t size);

struct mtu_probe_result {
    size_t mtu; /* the largest packet that crosses in one piece; 0 if no probe was answered */
    bool ecn;   /* the outer header has the inner one's ECN field */
};
struct mtu_probe_result mtu_probe_result(const struct dataplane *plane, unsigned number);
