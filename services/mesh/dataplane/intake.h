/* Takes one batch from a source and runs it to completion. */
#pragma once

#include "services/mesh/dataplane/batch.h"

/* True if the batch was full, so that more is likely to wait. */
bool intake_run(struct batch *batch, struct parts_source *source);
