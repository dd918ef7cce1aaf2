/* Has the system's resolver ask the mesh for NAME.fourwire, and for no other name. */
#pragma once

#include "cli/service/manager.h"

/* Both ask for root only if there is something to change. */
bool resolver_add(const struct manager *manager);
bool resolver_remove(const struct manager *manager);

/* The text of nsswitch.conf with or without our module. NULL if it has no `hosts` line. */
const char *resolver_edit_switch(const char *text, bool with, struct arena *arena);
