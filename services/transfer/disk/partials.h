/* What interrupted jobs left behind: finding it, and removing it when it has expired. */
#pragma once

#include "services/transfer/common/context.h"

enum partials_task {
    PARTIALS_EXPIRE, /* only removes what is too old */
    PARTIALS_LIST,   /* changes nothing */
    PARTIALS_CLEAR,  /* removes and lists everything */
};

/* Removes nothing that a job has, even one that waits for its wire. What is on a stalled volume is
 * listed from its journal alone. Blocks. */
void partials_sweep(struct context *ctx, const struct config *config, enum partials_task task,
                    struct msg_partials *out, struct arena *arena);
