/* What each answer of the receiver means for its item: the next step, a new start, or its end. Like
 * the scheduler that it drives, it has no I/O and no lock. */
#pragma once

#include "services/transfer/sender/scheduler.h"

/* Every request that was taken ends in one of these two. VERDICT_PENDING is not an answer. */
void answers_take(struct scheduler *scheduler, const struct request *request,
                  const struct answer *answer);
void answers_put_back(struct scheduler *scheduler, const struct request *request);
/* More of a pipe has been read, which may be all that its item waited for. */
void answers_grow_pipe(struct scheduler *scheduler, struct item *item, uint64_t size, bool ended);
