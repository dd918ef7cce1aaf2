/* What the job's options make of each entry that arrives, before anything acts on it. */
#pragma once

#include "services/transfer/receiver/recv_state.h"

/* Drops the owner and the ACL unless they are to be applied here; if the entry `is_written`, the
 * job's first such drop leaves a warning. For --keep-both it gives the entry its version's path,
 * which lasts until the next call. */
bool entry_options_apply(struct recv_state *state, struct msg_entry *entry, bool is_written);
/* For --update: whether the file in the entry's place is newer, and so stays. */
bool entry_options_keeps_newer(struct recv_state *state, const struct msg_entry *entry,
                               const struct stat *status);
