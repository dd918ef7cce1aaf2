/* Users and groups as they cross the wire: a varint id, then a name, which may be empty, and a NUL.
 * The name counts where it is known; else the id does, as always for 0. Safe from any thread. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/os/permissions.h"

/* Unless `with_id`, the id of an account that has a name is given as 0, so that two machines that
 * number it differently give the same bytes. */
void accounts_add(struct buffer *out, enum permissions_account kind, uint32_t id, bool with_id);
/* The id that it has on this machine. If it is damaged, `cursor->failed` is set. */
uint32_t accounts_take(struct cursor *cursor, enum permissions_account kind);
