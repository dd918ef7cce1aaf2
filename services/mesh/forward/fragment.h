/* Cuts a packet into fragments, one at a time. */
#pragma once

#include "services/mesh/forward/ipview.h"

/* Each writes the fragment that starts `*offset` bytes into the payload, of `mtu` bytes at most,
 * and moves the offset on. Returns its size, or 0 when all have been made. */

/* RFC 791 3.2. The packet may be a fragment itself. */
size_t fragment_ipv4(const struct ipview *view, size_t mtu, size_t *offset, uint8_t *out);
/* RFC 8200 4.5, for a packet from srh_wrap. Each fragment has the segments, so waypoints need not
 * reassemble. */
size_t fragment_wrapped(const struct ipview *view, size_t mtu, uint32_t id, size_t *offset,
                        uint8_t *out);
