#include "cli/mesh/ask.h"

#include "lib/config/config.h"
#include "lib/daemon/stack.h"

static bool explain_absence(struct invocation *self, bool enabled)
{
    if (!enabled)
        return error_set(&self->error, FAULT_USAGE,
                         "the mesh is off; put `enabled = true` under [mesh] in %s, then run "
                         "`fourwire reload`",
                         self->home.config);
    struct msg_stack stack =
        stack_survey(&self->home, self->ipc, stack_services[STACK_MESH], &self->arena);
    const char *cause = stack.services.items[0].cause;
    if (*cause)
        return error_set(&self->error, FAULT_DOWN, "the mesh is not running: %s", cause);
    return error_set(&self->error, FAULT_DOWN, "the mesh is not running; start it with `%s`",
                     stack.pid ? "fourwire reload" : "fourwire up --detach");
}

bool ask_mesh(struct invocation *self, struct ipc_caller *out)
{
    if (command_caller(self, out) && ipc_instance(out->ipc, stack_services[STACK_MESH]))
        return true;
    if (!out->ipc && self->error.fault != FAULT_DOWN)
        return false;
    struct config *config = config_load(&self->home, &self->error);
    if (config)
        explain_absence(self, config->mesh.enabled);
    config_release(config);
    return false;
}
