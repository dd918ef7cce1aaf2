#include "cli/mesh.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/daemon/stack.h"
#include "lib/os/process.h"
#include "lib/os/routes.h"
#include "lib/os/spawn.h"

static bool has_abandoned_routes(void)
{
    struct error error;
    struct buffer installed = {0};
    struct routes *routes = routes_open(&error);
    if (!routes)
        return false;
    routes_list_installed(routes, &installed);
    bool abandoned = installed.size && routes_lock(routes, &error);
    buffer_free(&installed);
    routes_close(routes);
    return abandoned;
}

void mesh_clear_after_crash(struct invocation *self, struct ipc *ipc)
{
    /* A node that never ran the mesh leaves another's routes alone. */
    if (!ipc || access(ipc_path(ipc, stack_services[STACK_MESH], "lock").path, F_OK) != 0 ||
        !has_abandoned_routes())
        return;
    char program[PATH_MAX];
    char *argv[] = {program, "--clear", *self->home.root ? "--home" : NULL, self->home.root, NULL};
    int status = 1, quiet = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = quiet >= 0 && spawn_sibling("fourwire-mesh", program)
                    ? spawn_bound(argv, process_environment(), quiet, quiet)
                    : -1;
    if (pid > 0)
        waitpid(pid, &status, 0);
    if (quiet >= 0)
        close(quiet);
    if (status != 0)
        command_warn("the mesh crashed, and its routes stay unreachable until it starts again or "
                     "you run `sudo fourwire-mesh --clear`");
}
