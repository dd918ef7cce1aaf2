/* Traffic selectors (RFC 7296 2.9, 3.13). We offer everything, and accept the peer's narrowing. */
#pragma once

#include "services/mesh/common/tunnel.h"
#include "services/mesh/ike/payloads.h"

/* All of IPv4 and IPv6. */
struct tunnel_selectors traffic_selectors_all(void);
/* Whether each selector of `part` lies inside one of `whole`. */
bool traffic_selectors_within(const struct tunnel_selectors *part,
                              const struct tunnel_selectors *whole);
/* Leaves out selectors of other types, empty ones, those inside another, and those that do not fit.
 * False if the payload is malformed or none is left. */
bool traffic_selectors_read(struct cursor body, struct tunnel_selectors *out);
void traffic_selectors_write(struct payload_writer *writer, uint8_t type,
                             const struct tunnel_selectors *selectors);
