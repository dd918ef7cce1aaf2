/* Makes the request for a run of a [job] on a thread, since that reads files. For the loop's
 * thread. */
#pragma once

#include "services/transfer/common/context.h"

struct preparation;
/* One of `request` and `error` is NULL. Both are valid during the call. */
typedef void preparation_fn(void *context, const struct msg_job_request *request,
                            const struct error *error);

/* Copies `paths`; see job_settings_request. It is freed after `done`, which is called later. */
struct preparation *preparation_start(struct context *ctx, struct config *config,
                                      const struct jobconfig *job, struct strings paths,
                                      preparation_fn *done, void *context);
/* `done` will not be called. */
void preparation_abandon(struct preparation *preparation);
