/* Makes the host a router for the mesh, when the node is an exit or announces subnets. */
#pragma once

#include "lib/base/error.h"
#include "lib/config/home.h"
#include "lib/config/meshconfig.h"

/* In the data folder: the kernel settings that were changed, for the start after a crash. */
#define EXIT_RECORD "mesh-forwarding"

struct exit;

/* Changes nothing yet. */
struct exit *exit_open(const struct home *home);
/* Turns forwarding and NAT on or off as `config` asks; cheap if that is as before. After a failure,
 * whose text says what to set, the rest of the mesh works, and a later call tries again. */
bool exit_apply(struct exit *exit, const struct meshconfig *config, struct error *error);
/* Undoes it all, but leaves forwarding on if something else may have come to rely on it. */
void exit_close(struct exit *exit);
