/* Rekeying an IKE SA (RFC 7296 1.3.2, 2.8.2, 2.25.2). The SA that a peer's request makes becomes
 * the session's current one at once, and is deleted later if it turns out to have lost a
 * collision. */
#pragma once

#include "services/mesh/ike/state.h"

void rekey_ike_request(struct sa *sa);
/* Returns 0 or the error notified; it has written the response either way. */
uint16_t rekey_ike_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response);
/* False if the response does not fit the request. */
bool rekey_ike_finish(struct sa *sa, const struct request *request,
                      const struct payloads *response);
