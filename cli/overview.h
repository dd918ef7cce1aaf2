/* `fourwire` alone: the state of the node, and what to do next. It changes nothing. */
#pragma once

#include "cli/command.h"

bool overview_show(struct invocation *self);
