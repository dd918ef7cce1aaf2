/* INFORMATIONAL exchanges: deleting SAs, and answering whatever the peer asks (RFC 7296 1.4). */
#pragma once

#include "services/mesh/ike/state.h"

/* Each of these is for an SA that has no request outstanding. */
void inform_delete_children(struct sa *sa);
void inform_delete_ike(struct sa *sa);
/* Tells the peer that the SA ends, when there will be no time for an answer. */
void inform_farewell(struct sa *sa);

void inform_answer(struct sa *sa, const struct payloads *request, struct draft *response);
void inform_children_deleted(struct session *session);
