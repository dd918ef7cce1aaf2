/* Tells this host's resolver the address of NAME.fourwire. It listens on the loopback alone, and
 * never asks another server. */
#pragma once

#include "lib/base/address.h"
#include "lib/os/loop.h"

struct names;

/* False if no node has that name. */
typedef bool names_find_fn(void *context, const char *node, struct address *out);

struct names *names_open(struct loop *loop, names_find_fn *find, void *context,
                         struct error *error);
/* `names` may be NULL. */
void names_close(struct names *names);
