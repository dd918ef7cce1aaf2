/* Keeps the mesh's port forwarded on the router, while the setting asks for that. For the loop's
 * thread. */
#pragma once

#include "lib/os/loop.h"
#include "services/mesh/nat/types.h"

struct port_mapping;

/* It starts turned off. `changed` is called when the outside endpoint has. */
struct port_mapping *port_mapping_open(struct loop *loop, uint16_t port, loop_fn *changed,
                                       void *context, struct error *error);
/* Gives the mapping back. */
void port_mapping_close(struct port_mapping *mapping);
void port_mapping_enable(struct port_mapping *mapping, bool enabled);
/* This node may be behind another router now. */
void port_mapping_renew(struct port_mapping *mapping);

struct port_mapping_status {
    const char *protocol; /* NULL if there is no mapping */
    struct nat_endpoint outside;
    const char *problem; /* or "" */
};
struct port_mapping_status port_mapping_status(const struct port_mapping *mapping);
