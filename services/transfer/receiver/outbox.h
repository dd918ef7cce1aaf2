/* Outcomes on their way from the committer to a stream, which may have ended meanwhile. Counted,
 * and safe from any thread. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/messages.h"

struct outbox;

/* `bell` is rung for news, until outbox_close. */
struct outbox *outbox_new(int wakeup);
/* Also releases it. */
void outbox_close(struct outbox *outbox);
struct outbox *outbox_hold(struct outbox *outbox);
void outbox_release(struct outbox *outbox);

void outbox_post(struct outbox *outbox, const struct msg_frame_outcome *outcome, bool ring);
/* Moves the frames that wait to the end of `out`. */
void outbox_collect(struct outbox *outbox, struct buffer *out);
