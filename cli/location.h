/* The arguments that name a peer, or a place here or there. */
#pragma once

#include "cli/command.h"
#include "lib/node/location.h"

/* The label of the paired node that `typed` names, with or without a colon after it. */
bool location_peer(struct invocation *self, const char *typed, const char **label);
