/* Refuses the settings that this system cannot honour. No I/O. docs/mesh.md lists them. */
#pragma once

#include "lib/config/meshconfig.h"
#include "lib/os/routes.h"

/* Fails with FAULT_USAGE, and names the line and the key. */
bool support_check(const struct meshconfig *config, const struct routes_limits *limits,
                   struct error *error);
