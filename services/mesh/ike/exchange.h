/* Requests and responses on an SA: message ids, retransmission and fragments (RFC 7296 2.1 to 2.3).
 * The window is one request each way. */
#pragma once

#include "services/mesh/ike/state.h"

/* Sends the request that sa_begin_request opened. It is retransmitted until it is answered. */
void exchange_request(struct sa *sa, const struct payload_writer *writer);
/* The same for IKE_SA_INIT, which is `init_request`, in place of any earlier one. */
void exchange_request_init(struct sa *sa);
/* An empty request, whose first copies take these paths. Its retransmissions take the SA's own. */
void exchange_request_elsewhere(struct sa *sa, const struct tunnel_path *paths, size_t count);
void exchange_retransmit(struct sa *sa);
/* Takes the outstanding request as answered, and hands it to the caller. */
struct request *exchange_finish(struct sa *sa);
/* Answers the request that exchange_open gave, by the path that it came on. */
void exchange_respond(struct sa *sa, const struct header *request, const struct tunnel_path *path,
                      const struct payload_writer *writer);

/* True for a complete, authentic message that is the peer's next request or the response to ours.
 * It answers a retransmitted request itself. */
bool exchange_open(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                   uint8_t space[IKE_MESSAGE_SIZE_MAX], struct sk_payload *out);
/* Drops stale fragments, and retransmits the request when due. False once that has timed out. */
bool exchange_tick(struct sa *sa);
