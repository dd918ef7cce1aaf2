/* Rekeying an IKE SA (RFC 7296 1.3.2, 2.8.2, 2.25.2). The SA that a peer's request makes leads the
 * session at once, and gives way later if it turns out to have lost a collision. */
#pragma once

#include "services/mesh/ike/state.h"

void succession_ask(struct sa *sa);
/* Returns 0 or the error notified; it has written the response either way. */
uint16_t succession_answer(struct sa *sa, const struct payloads *request, struct draft *response);
/* False if the response is not one to this request. */
bool succession_finish(struct sa *sa, const struct request *request,
                       const struct payloads *response);
