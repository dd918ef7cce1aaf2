/* Reads the routing table. Needs no privilege. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

/* Replaces `out` with an array of struct bsd_route. On failure errno says why. */
bool route_dump(struct buffer *out);
