/* Requests and responses on an SA: message ids, retransmission and fragments (RFC 7296 2.1 to 2.3).
 * The window is one request each way. */
#pragma once

#include "services/mesh/ike/state.h"

/* Sends the request that sa_begin_request opened, and repeats it until it is answered. */
void exchange_ask(struct sa *sa, const struct draft *draft);
/* The same for IKE_SA_INIT, which is `init_request`, in place of any earlier one. */
void exchange_ask_init(struct sa *sa);
/* Sends the outstanding request again. */
void exchange_repeat(struct sa *sa);
/* Takes the outstanding request as answered, and hands it to the caller. */
struct request *exchange_finish(struct sa *sa);
/* Answers the request that exchange_open gave, by the path that it came on. */
void exchange_answer(struct sa *sa, const struct header *request, const struct tunnel_path *path,
                     const struct draft *draft);

/* True for a whole and authentic message that is the peer's next request or the response to ours.
 * It answers a repeated request itself. */
bool exchange_open(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                   uint8_t space[IKE_MESSAGE_SIZE_MAX], struct envelope *out);
/* Drops stale fragments, and repeats the request when that is due. False if it has gone unanswered
 * for too long. */
bool exchange_tick(struct sa *sa);
