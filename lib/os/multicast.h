/* Datagrams to and from everyone on one link. */
#pragma once

#include "lib/address.h"

/* A non-blocking socket that hears only `group` on that interface, beside any other program that
 * does. What it sends comes from `source`, one of the interface's addresses, and passes no router.
 * On failure -1, and errno says why. */
int multicast_open(const struct address *group, uint16_t port, unsigned index,
                   const struct address *source);
