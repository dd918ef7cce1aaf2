/* What the owner does with the trash: list it, restore from it and empty it. Versions are named as
 * `inbox/PATH` or `SHARE/PATH`, or by an absolute path where no share holds them any more. */
#pragma once

#include "proto/messages.h"
#include "services/transfer/disk/share.h"

/* The query has no peer. All block. */
bool trash_list(const struct share_query *query, const struct msg_trash_query *request,
                struct msg_trash_versions *out, struct error *error);
/* Restores a file, or each file beneath a folder. What has the name goes to the trash. */
bool trash_restore(const struct share_query *query, const struct msg_trash_query *request,
                   struct msg_trash_restored *out, struct error *error);
bool trash_empty(const struct share_query *query, struct msg_trash_emptied *out,
                 struct error *error);
/* Removes what is older than keep_trash, and logs that. */
void trash_expire(const struct share_query *query);
