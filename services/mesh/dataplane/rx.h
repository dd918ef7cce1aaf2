/* Reads one batch from the TUN or a socket, and runs it to completion. */
#pragma once

#include "services/mesh/dataplane/batch.h"

/* True if the batch was full, so that more is likely to wait. */
bool rx_run(struct batch *batch, struct rx_source *source);
