/* Cuts a packet into fragments, one at a time. */
#pragma once

#include "services/mesh/common/tunnel.h"
#include "services/mesh/forward/ipview.h"

/* Each writes the fragment that starts `*offset` bytes into the payload, of `mtu` bytes at most,
 * and moves the offset on. Returns its size, or 0 when all have been made. */

/* RFC 791 3.2. The packet may be a fragment itself. */
size_t fragment_ipv4(const struct ipview *view, size_t mtu, size_t *offset, uint8_t *out);
/* RFC 8200 4.5, for a packet from srh_wrap. Each fragment has the segments, so waypoints need not
 * reassemble. */
size_t fragment_wrapped(const struct ipview *view, size_t mtu, uint32_t id, size_t *offset,
                        uint8_t *out);

/* Puts together the fragments that are addressed to our exit (RFC 8200 4.5), in fixed memory: a new
 * packet pushes out an old one. Start from zeros. The caller locks. */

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
    bool congested;         /* some fragment met congestion (RFC 3168 5.3) */
    bool filled[TUNNEL_MTU / 8];
    uint8_t bytes[TUNNEL_MTU];
};

struct reassembly {
    struct reassembly_slot slots[REASSEMBLY_SETS][REASSEMBLY_WAYS];
};

struct reassembly_result {
    size_t size;      /* of the inner packet in `out`, or 0 */
    unsigned dropped; /* packets that were given up: this one, an older one, or both */
    bool congested;
};

/* `view` is of an IPv6 fragment. */
struct reassembly_result fragment_reassemble(struct reassembly *reassembly,
                                             const struct ipview *view, int64_t now_ms,
                                             uint8_t out[TUNNEL_MTU]);
