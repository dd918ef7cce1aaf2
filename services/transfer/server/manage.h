/* What a peer may do in a share besides copying: make a folder, move, remove, and see the space. */
#pragma once

#include "proto/messages.h"
#include "services/transfer/disk/share.h"

/* Whether it needs the right to write, as well as that to read. */
bool manage_writes(const struct msg_share_operation *operation);
/* The result is in the query's arena. */
bool manage_run(const struct share_query *query, const struct msg_share_operation *operation,
                struct msg_share_result *out, struct error *error);
