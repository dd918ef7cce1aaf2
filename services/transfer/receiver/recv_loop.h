/* One stream's work for a receiver: checks each request, which is a peer's word, acts on it and
 * replies. */
#pragma once

#include "services/transfer/receiver/receiver.h"
#include "services/transfer/stream/stream.h"

/* Returns when the stream is over. */
void recv_loop_run(struct receiver *receiver, struct stream *stream);
