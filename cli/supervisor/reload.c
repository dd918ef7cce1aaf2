#include <string.h>

#include "cli/command.h"
#include "cli/supervisor/child.h"
#include "lib/base/clock.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"

#define RELOAD_WAIT_MS (3 * CHILD_STOP_MS)
#define START_WAIT_MS ((int64_t)RESTART_START_TICKS * RESTART_TICK_MS)
#define POLL_MS 10

/* The supervisor may just have started it. */
static bool await_mesh(const struct ipc_caller *caller)
{
    struct clock_countdown countdown = clock_countdown(START_WAIT_MS);
    while (clock_countdown_step(&countdown)) {
        struct msg_stack stack;
        if (!ipc_supervisor_state(caller, NULL, &stack))
            return false;
        const struct msg_member *mesh = stack_member(&stack, stack_services[STACK_MESH]);
        if (!mesh || stack_is_ready(mesh))
            return true;
        if (!mesh->pid)
            return error_set(caller->error,
                             strcmp(mesh->state, "failed") == 0 ? FAULT_USAGE : FAULT_FAILED,
                             "the mesh cannot start: %s", mesh->cause);
        clock_sleep_ms(POLL_MS);
    }
    return error_set(caller->error, FAULT_FAILED,
                     "the mesh is not ready; see `fourwire logs mesh`");
}

static bool reload(struct ipc_caller caller, const char *service)
{
    caller.service = service;
    return ipc_any_reload(&caller, NULL, NULL) ||
           error_wrap(caller.error, "%s could not reload", service);
}

/* Each is asked in turn, because the supervisor's signals bring no answer. The first failure is
 * the one reported. */
static bool reload_all(struct ipc_caller caller)
{
    struct error later;
    bool any = ipc_instance(caller.ipc, STACK_SUPERVISOR);
    bool ok = !any || (reload(caller, STACK_SUPERVISOR) && await_mesh(&caller));
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (!ipc_instance(caller.ipc, stack_services[i]))
            continue;
        any = true;
        if (!ok)
            caller.error = &later;
        ok = reload(caller, stack_services[i]) && ok;
    }
    return any ? ok
               : error_set(caller.error, FAULT_DOWN,
                           "fourwire is not running; start it with `fourwire up --detach`");
}

static bool run(struct invocation *self)
{
    struct ipc_caller caller;
    struct config *config = config_load(&self->home, &self->error);
    if (!config)
        return false;
    config_release(config);
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = RELOAD_WAIT_MS;
    if (!reload_all(caller))
        return false;
    if (self->json)
        command_print_json(self, json_pack("{sb}", "ok", true));
    else
        puts("reloaded the config");
    return true;
}

const struct command command_reload = {
    .name = "reload",
    .summary = "Have the running services read the config again",
    .details = "Returns when the new settings hold, and starts or stops the mesh as they say. A "
               "mistake is shown with its line, and the old settings stay.",
    .run = run,
};
