#include "cli/command.h"
#include "cli/supervisor/child.h"
#include "lib/base/clock.h"
#include "lib/daemon/stack.h"
#include "lib/os/spawn.h"

#define STOP_WAIT_MS ((2 * STACK_SIZE + 1) * CHILD_STOP_MS)
#define EXIT_WAIT_MS 2000
#define POLL_MS 2

static bool stop_supervisor(struct ipc_caller caller, uint64_t instance)
{
    struct msg_pong pong = {0};
    caller.service = STACK_SUPERVISOR;
    caller.timeout_ms = STACK_PING_MS;
    if (!ipc_any_ping(&caller, NULL, NULL) && caller.error->cause == CAUSE_TIMED_OUT)
        command_warn("waiting for the supervisor, which is busy or suspended");
    caller.timeout_ms = STOP_WAIT_MS;
    /* These fail, harmlessly, if it was stopping already. */
    if (ipc_any_ping(&caller, NULL, &pong))
        ipc_supervisor_stop(&caller, NULL, NULL);
    else if (caller.error->cause == CAUSE_TIMED_OUT)
        return false;
    struct clock_countdown countdown = clock_countdown(STOP_WAIT_MS);
    while (ipc_instance(caller.ipc, STACK_SUPERVISOR) == instance) {
        if (!clock_countdown_step(&countdown))
            return error_set(caller.error, FAULT_FAILED,
                             "the supervisor did not stop within %d s; see `fourwire logs`",
                             STOP_WAIT_MS / 1000);
        clock_sleep_ms(POLL_MS);
    }
    if (pong.pid)
        spawn_await_exit((pid_t)pong.pid, EXIT_WAIT_MS);
    return true;
}

static bool run(struct invocation *self)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller) && self->error.fault != FAULT_DOWN)
        return false;
    uint64_t instance = caller.ipc ? ipc_instance(caller.ipc, STACK_SUPERVISOR) : 0;
    if (instance && !stop_supervisor(caller, instance))
        return false;
    bool others = false;
    for (size_t i = 0; caller.ipc && i < STACK_SIZE; i++) {
        if (!ipc_instance(caller.ipc, stack_services[i]))
            continue;
        command_warn("%s was not started by `fourwire up`, and runs on", stack_services[i]);
        others = true;
    }
    if (self->json)
        command_print_json(self, json_pack("{sbsb}", "ok", true, "stopped", instance != 0));
    else if (!others)
        printf("fourwire is %s\n", instance ? "down" : "already down");
    return true;
}

const struct command command_down = {
    .name = "down",
    .summary = "Stop the services",
    .details = "Returns when they have ended. Running jobs stop resumably. A service that was "
               "started by hand or by systemd is left alone.",
    .run = run,
};
