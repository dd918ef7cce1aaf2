/* Rekeying a child (RFC 7296 1.3.3, 2.8.1, 2.25.1).
 *
 * No packet is lost, because an end sends with a child only once the other is known to have it: the
 * initiator when the response comes, the responder when the old child is deleted. */
#pragma once

#include "services/mesh/ike/state.h"

/* Whether the session may have another child, and still one more from a collision. */
bool rekey_child_has_room(const struct session *session);
void rekey_child_request(struct sa *sa, const struct child_sa *child);
/* Returns 0 or the error notified; it has written the response either way. */
uint16_t rekey_child_respond(struct sa *sa, const struct payloads *request,
                             struct payload_writer *response);
/* False if the response does not fit the request. */
bool rekey_child_finish(struct sa *sa, const struct request *request,
                        const struct payloads *response);
