/* What `doctor` finds about wires that this machine could have, but has not set up. No I/O. */
#pragma once

#include "cli/debug/diagnosis.h"
#include "lib/os/links.h"
#include "lib/os/thunderbolt.h"

/* `view` is empty without discovery. */
void hostcheck_thunderbolt(struct diagnosis *found, const struct thunderbolt_peer *peer,
                           const struct devices *devices, const struct msg_view *view);
/* For when tailscaled runs. */
void hostcheck_tailscale(struct diagnosis *found, const struct devices *devices);
