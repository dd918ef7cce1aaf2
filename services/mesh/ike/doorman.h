/* Bounds what strangers cost, in such a way that a flood leaves room for members.
 *
 * A sender without a cookie may be forged, so it spends only from one small common allowance. One
 * with a cookie (RFC 7296 2.6) spends from that of its address, and then from a common one:
 * addresses that have been quiet share theirs with no flooder. An address at which a peer is known
 * has allowances of its own. */
#pragma once

#include "services/mesh/ike/state.h"

enum doorman_verdict {
    DOORMAN_ADMIT,
    DOORMAN_ASK_COOKIE,
    DOORMAN_DROP,
};

/* Spends one from an allowance that gains one each `every`, up to `burst`. It starts at 0. */
bool doorman_allow(int64_t *allowance, int64_t now, int64_t every, int64_t burst);
/* Whether an answer that costs no state may go to this sender now. */
bool doorman_may_answer(struct ike *ike, const struct tunnel_path *path);
/* Whether this IKE_SA_INIT request is worth a key exchange and a half-open SA. */
enum doorman_verdict doorman_judge(struct ike *ike, const struct tunnel_path *path,
                                   const struct header *header, const struct payloads *request);
void doorman_write_cookie(struct ike *ike, const struct tunnel_path *path,
                          const struct header *header, const struct payloads *request,
                          struct draft *draft);
