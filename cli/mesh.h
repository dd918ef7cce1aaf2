/* What other commands need of the mesh. */
#pragma once

#include "cli/command.h"

/* A mesh that crashed leaves its routes refusing their traffic. If no mesh runs,
 * this removes them, or warns that it lacks the privilege. `ipc` may be NULL. */
void mesh_clear_after_crash(struct invocation *self, struct ipc *ipc);
