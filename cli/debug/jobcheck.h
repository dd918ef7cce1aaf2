/* What `doctor` says of the jobs that the node keeps. */
#pragma once

#include "cli/debug/diagnosis.h"
#include "lib/ipc/ipc.h"

void jobcheck_all(struct diagnosis *found, const struct ipc_caller *caller);
