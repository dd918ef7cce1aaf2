/* Making a node. */
#pragma once

#include "lib/config/home.h"

/* Makes what is missing of the folders, the key, the config and the default inbox, and changes
 * nothing that exists. `name` is for a new config; NULL takes the host's name. `*created` says
 * whether the key is new. */
bool init_node(const struct home *home, const char *name, bool *created, struct error *error);
