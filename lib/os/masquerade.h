/* Source NAT, in both families, for what an interface sends on to others. The rules are in a table
 * of their own that the kernel removes when this process ends, however it ends. */
#pragma once

#include <stddef.h>

#include "lib/base/address.h"
#include "lib/base/error.h"

struct masquerade;

/* From other interfaces only answers are forwarded to this one, and packets from `trusted`. `old`
 * may be NULL; else its rules are replaced in one step and it is returned, or stay if this fails.
 * NULL on failure. */
struct masquerade *masquerade_set(struct masquerade *old, const char *interface,
                                  const struct subnet *trusted, size_t trusted_count,
                                  struct error *error);
void masquerade_close(struct masquerade *masquerade);
