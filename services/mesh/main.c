/* The mesh is an IPsec overlay between paired nodes. docs/mesh.md describes it. */
#include "lib/daemon.h"

static void *start(struct daemon *daemon, struct error *error)
{
    (void)daemon;
    error_format(error, FAULT_USAGE, 0, "this build has no tunnels");
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct service service = {
        .name = "mesh", .summary = "Joins paired nodes in an IPsec overlay.", .start = start};
    return daemon_main(argc, argv, &service);
}
