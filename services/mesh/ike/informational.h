/* INFORMATIONAL exchanges: deleting SAs, and answering whatever the peer asks (RFC 7296 1.4). */
#pragma once

#include "services/mesh/ike/state.h"

/* Each of these is for an SA that has no request outstanding. */
void informational_delete_children(struct sa *sa);
void informational_delete_ike(struct sa *sa);
/* Sends a Delete when there will be no time to wait for the response. */
void informational_send_final_delete(struct sa *sa);

void informational_respond(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response);
void informational_children_deleted(struct session *session);
