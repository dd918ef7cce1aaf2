/* Runs another program to its end. */
#pragma once

#include "cli/command.h"

/* Returns what it printed, or NULL if it failed. argv[0] is looked for in PATH. */
const char *program_run(const char *const *argv, struct arena *arena, struct error *error);
/* Another command of this node, in a process of its own. `option` may be NULL. */
bool program_run_own(struct invocation *self, const char *command, const char *option);
/* `up --detach`, unless the node runs. */
bool program_start_node(struct invocation *self);
