/* Transfer may start no program, so it asks for `on_success` and `on_failure` to be run. */
#pragma once

#include "services/transfer/common/context.h"

/* Copies the request, and does not wait. A failure is logged. */
void hook_call(struct context *ctx, const struct msg_hook_request *request);
