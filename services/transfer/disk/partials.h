/* What interrupted jobs left behind: finding it, and removing it when it has expired. */
#pragma once

#include "services/transfer/common/context.h"

enum partials_task {
    PARTIALS_EXPIRE, /* only removes what is too old */
    PARTIALS_LIST,   /* also lists the rest */
    PARTIALS_CLEAR,  /* removes and lists everything */
};

/* Leaves alone whatever a job is writing. Blocks. */
void partials_sweep(struct context *ctx, const struct config *config, enum partials_task task,
                    struct msg_partials *out, struct arena *arena);
