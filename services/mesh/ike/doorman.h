/* Bounds what strangers cost, in such a way that a flood leaves room for members.
 *
 * A sender without a cookie may be forged, so it spends only from one small common allowance. One
 * with a cookie (RFC 7296 2.6) spends from that of its address, and then from a common one.
 * When that is empty, an address that has been quiet may use a second, which a flooder cannot
 * reach. An address at which a peer is known has an allowance of its own. */
#pragma once

#include "services/mesh/ike/state.h"

enum doorman_verdict {
    DOORMAN_ADMIT,
    DOORMAN_ASK_COOKIE,
    DOORMAN_DROP,
};

/* Whether an answer that costs no state may go to this sender now. One that a handshake needs in
 * order to go on is `essential`. It always goes to a peer's known address, since forged requests
 * could use up any limit there; it is about as large as the request, or smaller. */
bool doorman_may_answer(struct ike *ike, const struct tunnel_path *path, bool essential);
/* Whether this IKE_SA_INIT request is worth a key exchange and a half-open SA. */
enum doorman_verdict doorman_judge(struct ike *ike, const struct tunnel_path *path,
                                   const struct header *header, const struct payloads *request);
/* A cookie is good in the period that made it and in the next. `age` counts periods back. */
#define DOORMAN_COOKIE_AGES 2
void doorman_write_cookie(struct ike *ike, unsigned age, const struct tunnel_path *path,
                          const struct header *header, const struct payloads *request,
                          struct draft *draft);
