/* One stream's work for a sender: takes requests, sends them without waiting, and brings the
 * answers back. */
#pragma once

#include "services/transfer/sender/sender.h"

/* Returns when the stream is over, with its unanswered requests back in the scheduler. */
void send_loop_run(struct sender *sender, struct stream *stream);
