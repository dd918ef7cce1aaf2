/* Listing and watching the system's network interfaces. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/os/device.h"

bool links_scan(struct devices *out, struct arena *arena, struct error *error);

/* A descriptor that is readable when a device or an address may have changed, or -1. Clear it,
 * then scan: the events' contents are not used, so none can be missed. Open one for the life of the
 * process. */
int links_watch_open(struct error *error);
/* False if no event was about a device or an address. */
bool links_watch_clear(int watch);
