/* Adds a share to the config file, or removes one. The services do not yet know. */
#pragma once

#include "lib/config/config.h"

/* Its path must be that of a folder. Fails with CAUSE_EXISTS if the name is taken. */
bool share_edit_add(const struct home *home, const struct config_share *share, struct error *error);
/* Leaves its files alone. Without `force`, refuses one that keeps the peers of a share around it
 * from reading or writing its folder. */
bool share_edit_remove(const struct home *home, const char *name, bool force, struct error *error);
