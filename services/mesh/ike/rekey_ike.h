/* Rekeying an IKE SA (RFC 7296 1.3.2, 2.8.2, 2.25.2). The SA that a peer's request makes becomes
 * the session's current one at once, and is deleted later if it turns out to have lost a
 * collision. With ML-KEM the new SA is made only by a second exchange, IKE_FOLLOWUP_KE, which the
 * loser of a collision never starts (RFC 9370 2.2.4). */
#pragma once

#include "services/mesh/ike/state.h"

void rekey_ike_request(struct sa *sa);
/* Returns 0 or the error notified; it has written the response either way. */
uint16_t rekey_ike_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response);
/* False if the response does not fit the request. */
bool rekey_ike_finish(struct sa *sa, const struct request *request,
                      const struct payloads *response);

/* The same two for IKE_FOLLOWUP_KE. */
uint16_t rekey_ike_respond_followup(struct sa *sa, const struct payloads *request,
                                    struct payload_writer *response);
bool rekey_ike_finish_followup(struct sa *sa, const struct request *request,
                               const struct payloads *response);
/* Whether the peer's rekey is half done. It forgets one that has taken too long. */
bool rekey_ike_awaits_followup(struct sa *sa);
