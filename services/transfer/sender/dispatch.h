/* Deals a sender's requests out to its streams, within --limit and each stream's fair share, and
 * takes their answers. For the send loops. */
#pragma once

#include "services/transfer/sender/sender.h"

void dispatch_join(struct sender *sender, struct sender_stream *member);
void dispatch_leave(struct sender *sender, struct sender_stream *member);
/* Takes at most `most` requests, and not much more than a chunk of data. With none, the stream is
 * woken when there may be some. */
size_t dispatch_take(struct sender *sender, struct sender_stream *member, struct request *out,
                     size_t most);
/* With the lock held. */
void dispatch_answer(struct sender *sender, const struct request *request,
                     const struct answer *answer);
void dispatch_warn(struct sender *sender, const struct item *item, const char *reason);
/* Reserves `size` bytes under --limit, and returns the clock_ns at which they may leave. A negative
 * size gives back what was not sent. */
int64_t dispatch_reserve(struct sender *sender, int64_t size);
/* The counter that an idle stream's time belongs to, or NULL if it waits on the network. */
uint64_t *dispatch_idle_counter(struct sender *sender, struct msg_waits *waits);
