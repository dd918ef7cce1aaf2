/* The `edit_schedule` call: changes a [job] section of the config file, and reloads. */
#pragma once

#include "services/transfer/common/context.h"

/* Takes the call, and answers it from a thread. */
void schedule_edit_start(struct context *ctx, struct call *call);
