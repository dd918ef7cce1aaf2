/* The helper sets forwarding back when the mesh's connection ends, so no record is kept. */
#include "lib/os/forwarding.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/os/darwin/helper_client.h"

struct forwarding {
    bool on;
};

struct forwarding *forwarding_open(const char *record)
{
    (void)record;
    return memory_zeroed(sizeof(struct forwarding));
}

bool forwarding_apply(struct forwarding *self, const struct forwarding_desired *desired,
                      struct error *error)
{
    struct mesh_helper_request request = {.action = MESH_HELPER_FORWARDING,
                                          .forward_ipv4 = desired->ipv4,
                                          .forward_ipv6 = desired->ipv6};
    if (desired->nat)
        return error_fail(error, CAUSE_OTHER, "nat = true: the mesh does no NAT on macOS");
    bool was_on = self->on;
    self->on = desired->ipv4 || desired->ipv6;
    return (!was_on && !self->on) ||
           helper_client_ask(&request, NULL,
                             "set net.inet.ip.forwarding and net.inet6.ip6.forwarding", error) ||
           error_because(error, CAUSE_PERMISSION);
}

void forwarding_close(struct forwarding *self)
{
    if (self)
        forwarding_apply(self, &(struct forwarding_desired){0}, &(struct error){0});
    free(self);
}
