/* Requests (3.8). A prefix has at most one of this node's own pending, and one forwarded. */
#pragma once

#include "services/mesh/babel/state.h"

/* Asks for the sequence number that would make `route` feasible, and again, ever more slowly, for
 * as long as it is called with one. NULL says that nothing is needed. */
void request_seqno(struct babel *babel, struct rib_entry *entry, const struct route *route);
/* True once for each step that the selected route's seqno takes towards the forwarded request. */
bool request_is_answered(struct rib_entry *entry);

void request_handle_route(struct babel *babel, struct neighbour *from, const struct tlv *request);
void request_handle_seqno(struct babel *babel, struct neighbour *from, const struct tlv *request);
