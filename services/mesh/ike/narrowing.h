/* Traffic selectors (RFC 7296 2.9, 3.13). We offer everything, and take what the peer leaves. */
#pragma once

#include "services/mesh/common/tunnel.h"
#include "services/mesh/ike/draft.h"
#include "services/mesh/ike/payloads.h"

/* All of IPv4 and IPv6. */
struct tunnel_selectors narrowing_everything(void);
/* Whether each selector of `part` lies inside one of `whole`. */
bool narrowing_within(const struct tunnel_selectors *part, const struct tunnel_selectors *whole);
/* Leaves out selectors of other types, empty ones, those inside another, and those that do not fit.
 * False if the payload is malformed or none is left. */
bool narrowing_read(struct cursor body, struct tunnel_selectors *out);
void narrowing_write(struct draft *draft, uint8_t type, const struct tunnel_selectors *selectors);
