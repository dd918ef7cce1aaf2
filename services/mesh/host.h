/* Keeps the TUN's addresses and the mesh's routes as they should be, whoever changes them, and
 * knows the host's links. */
#pragma once

#include "lib/node/links.h"
#include "lib/os/loop.h"
#include "lib/os/routes.h"

struct host;

/* `moved` is called when the links that are up, or their addresses, have changed. */
struct host *host_open(struct loop *loop, loop_fn *moved, void *context, struct error *error);
/* Without `clear` the routes stay, and refuse their packets until the mesh is back. */
void host_close(struct host *host, bool clear);
/* For a mesh that is starting, and has yet to learn its routes: those that a crashed run or the
 * last TUN had stay unreachable until they are learned again. Only nodes' addresses wait for more
 * than 30 s. */
void host_expect_new_tun(struct host *host);
/* Takes over the buffers of `desired`, and holds `config`. The TUN that it names must exist. */
bool host_apply(struct host *host, struct config *config, struct routes_desired *desired,
                struct error *error);

const struct links *host_links(const struct host *host);
const struct routes *host_routes(const struct host *host);
