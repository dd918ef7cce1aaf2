/* The calls that are not jobs but may block on a disk or a peer, and the periodic housekeeping.
 * Each runs on a thread of the work queue. */
#pragma once

#include "lib/daemon/workqueue.h"
#include "services/transfer/common/context.h"

/* Answers the call later. With NULL it does the housekeeping: it notes
 * the shares' volumes, and removes partial files and trash that have expired. */
void maintenance_start(struct workqueue *queue, struct context *ctx, struct config *config,
                       struct call *call);
