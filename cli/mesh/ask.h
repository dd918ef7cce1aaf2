/* What the mesh's commands share. */
#pragma once

#include "cli/command.h"

/* A caller for a mesh that runs. Otherwise it says why not: FAULT_USAGE if it is not enabled, else
 * FAULT_DOWN. */
bool ask_mesh(struct invocation *self, struct ipc_caller *out);
