/* Cookies and rate limits for IKE_SA_INIT, arranged so that real peers get through a flood.
 *
 * A request without a cookie may have a forged source, so all of those share one small limit. A
 * request with a cookie (RFC 7296 2.6) counts against its address's limit and then a shared one. A
 * second shared limit is kept for addresses that have sent nothing lately, which a flooder cannot
 * reach. An address at which a peer is known has a limit of its own. */
#pragma once

#include "services/mesh/ike/state.h"

enum dos_guard_verdict {
    DOS_GUARD_ADMIT,
    DOS_GUARD_ASK_COOKIE,
    DOS_GUARD_DROP,
};

/* Whether a stateless reply may go to this sender now. An `essential` one, which a handshake needs,
 * always goes to a peer's known address, since forged requests could use up any limit there. Such a
 * reply is about as large as the request, or smaller. */
bool dos_guard_may_reply(struct ike *ike, const struct tunnel_path *path, bool essential);
/* Whether this IKE_SA_INIT request is worth a key exchange and a half-open SA. */
enum dos_guard_verdict dos_guard_check(struct ike *ike, const struct tunnel_path *path,
                                       const struct header *header, const struct payloads *request);
/* A cookie is good in the period that made it and in the next. `age` counts periods back. */
#define DOS_GUARD_COOKIE_AGES 2
void dos_guard_write_cookie(struct ike *ike, unsigned age, const struct tunnel_path *path,
                            const struct header *header, const struct payloads *request,
                            struct payload_writer *writer);
