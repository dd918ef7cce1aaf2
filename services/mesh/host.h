/* Keeps the TUN's addresses and the mesh's routes and rules as they should be, whoever changes
 * them, and knows the host's links. What a crashed run left is removed with the first wish. */
#pragma once

#include "lib/node/links.h"
#include "lib/os/loop.h"
#include "services/mesh/layout.h"

struct host;

/* `moved` is called when the links that are up, or their addresses, have changed. */
struct host *host_open(struct loop *loop, loop_fn *moved, void *context, struct error *error);
/* The next wish is carried out even if it is the same as the last. */
void host_expect_new_tun(struct host *host);
/* Removes the routes and rules, if there has been a wish. */
void host_close(struct host *host);
/* Takes the wish over, and holds `config`. The TUN that it names must exist. */
bool host_apply(struct host *host, struct config *config, struct layout_wish *wish,
                struct error *error);

const struct links *host_links(const struct host *host);
bool host_is_shadowed(const struct host *host, const struct subnet *to);
