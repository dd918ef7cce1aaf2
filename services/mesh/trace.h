/* `mesh trace`: finds the path of a packet by sending probes that expire one hop further each. */
#pragma once

#include "lib/ipc/call.h"
#include "services/mesh/state.h"

/* Takes a call of method_mesh_trace, and answers it when the trace ends or the mesh's probe is
 * freed. */
void trace_start(struct mesh *mesh, struct call *call);
