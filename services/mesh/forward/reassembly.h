/* Puts together the fragments that are addressed to our exit (RFC 8200 4.5), in fixed memory: a new
 * packet pushes out an old one. Start from zeros. The caller locks. */
#pragma once

#include "services/mesh/common/tunnel.h"
#include "services/mesh/forward/ipview.h"

#define REASSEMBLY_SETS 64
#define REASSEMBLY_WAYS 4
#define REASSEMBLY_TIMEOUT_MS 2000 /* fragments leave together and take one path */

struct reassembly_slot {
    bool used;
    struct bits from;
    uint32_t id;
    int64_t started_ms;
    size_t received, reach; /* how many bytes came, and where the furthest ends */
    bool ended;             /* the last fragment came */
    bool filled[TUNNEL_MTU / 8];
    uint8_t bytes[TUNNEL_MTU];
};

struct reassembly {
    struct reassembly_slot slots[REASSEMBLY_SETS][REASSEMBLY_WAYS];
};

struct reassembly_result {
    size_t size;      /* of the inner packet in `out`, or 0 */
    unsigned dropped; /* packets that were given up: this one, an older one, or both */
};

/* `view` is of an IPv6 fragment. */
struct reassembly_result reassembly_add(struct reassembly *reassembly, const struct ipview *view,
                                        int64_t now_ms, uint8_t out[TUNNEL_MTU]);
