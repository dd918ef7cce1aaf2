/* `fourwire status`, `reload` and `down`. */
#include <inttypes.h>

#include "cli/command.h"
#include "cli/mesh.h"
#include "cli/schedules.h"
#include "cli/supervisor/child.h"
#include "cli/table.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/os/spawn.h"
#include "proto/jsonform.h"

#define RELOAD_WAIT_MS (3 * CHILD_STOP_MS)
#define START_WAIT_MS ((int64_t)RESTART_START_TICKS * RESTART_TICK_MS)
#define STOP_WAIT_MS ((2 * STACK_SIZE + 1) * CHILD_STOP_MS)
#define EXIT_WAIT_MS 2000
#define POLL_MS 5

static enum fault status_code(const struct msg_stack *stack)
{
    if (stack_all_are(stack, STACK_READY))
        return FAULT_NONE;
    return stack_all_are(stack, STACK_STOPPED) ? FAULT_UNREACHABLE : FAULT_FAILED;
}

/* Null rather than 0, which kill(2) would take for the caller's own group. */
static json_t *pid_json(uint64_t pid)
{
    return pid ? json_integer((json_int_t)pid) : json_null();
}

static void print_json(struct invocation *self, const struct msg_stack *stack,
                       const struct msg_schedules *jobs, bool ok)
{
    json_t *services = json_object();
    for (size_t i = 0; i < stack->services.count; i++) {
        const struct msg_member *service = &stack->services.items[i];
        json_t *entry = jsonform_encode(schema_member(), service, false);
        json_object_del(entry, "name");
        json_object_del(entry, "cause_code");
        json_object_set_new(entry, "pid", pid_json(service->pid));
        json_object_set_new(services, service->name, entry);
    }
    json_t *json = json_pack("{sbs{so}so}", "ok", ok, "supervisor", "pid", pid_json(stack->pid),
                             "services", services);
    schedules_add_json(json, jobs);
    command_print_json(self, json);
}

static const char *remark(const struct msg_member *service, struct arena *arena)
{
    if (stack_state(service) == STACK_BACKOFF)
        return arena_format(arena, "next try in %s: %s", text_duration(service->retry_in).text,
                            service->cause);
    if (stack_state(service) == STACK_FAILED)
        return service->cause;
    if (*service->cause)
        return arena_format(arena, "last time: %s", service->cause);
    return service->pid && !service->supervised ? "runs on its own" : "";
}

static void print_table(const struct msg_stack *stack, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 2 | 1 << 3 | 1 << 4};
    table_add(&table, "SERVICE", "STATE", "PID", "UP FOR", "RESTARTS", "");
    for (size_t i = 0; i < stack->services.count; i++) {
        const struct msg_member *service = &stack->services.items[i];
        table_add(&table, service->name, service->state,
                  service->pid ? arena_format(arena, "%" PRIu64, service->pid) : "-",
                  service->pid ? text_duration(service->uptime).text : "-",
                  service->supervised ? arena_format(arena, "%" PRIu64, service->restarts) : "-",
                  remark(service, arena));
    }
    table_print(&table, stdout);
    if (stack->pid)
        printf("\nThe supervisor is process %" PRIu64 ".\n", stack->pid);
    else if (status_code(stack) == FAULT_UNREACHABLE)
        printf("\nNot running; start it with `fourwire up --detach`.\n");
}

static bool run_status(struct invocation *self)
{
    const char *only = self->arguments.count ? self->arguments.items[0] : NULL;
    struct ipc_caller caller;
    if (only && stack_find(only, &self->error) < 0)
        return false;
    if (!command_caller(self, &caller) && self->error.fault != FAULT_DOWN)
        return false;
    struct msg_stack stack = stack_survey(&self->home, caller.ipc, only, &self->arena);
    if (!stack.pid && caller.ipc && ipc_instance(caller.ipc, STACK_SUPERVISOR))
        command_warn(
            "the supervisor does not answer; while it is suspended it restarts no service");
    enum fault fault = status_code(&stack);
    caller.ipc = only ? NULL : caller.ipc;
    struct msg_schedules jobs = schedules_fetch(&caller);
    if (self->json) {
        print_json(self, &stack, &jobs, !fault);
    } else {
        print_table(&stack, &self->arena);
        schedules_print(&jobs, &self->arena);
    }
    return !fault || command_exit(self, fault);
}

const struct command command_status = {
    .name = "status",
    .arguments = "[SERVICE]",
    .summary = "Show how the services and the scheduled jobs are doing",
    .details = "Asks each service, whoever started it. Exits with 0 if all are ready, 3 if none "
               "runs, and otherwise 1, so it serves as a health check.",
    .most = 1,
    .offer = OFFER_SERVICES,
    .run = run_status,
};

/* The supervisor may just have started it. */
static bool await_mesh(const struct ipc_caller *caller)
{
    struct clock_countdown countdown = clock_countdown(START_WAIT_MS);
    while (clock_countdown_step(&countdown)) {
        struct msg_stack stack;
        if (!ipc_supervisor_state(caller, NULL, &stack))
            return false;
        const struct msg_member *mesh = stack_service(&stack, stack_services[STACK_MESH]);
        if (!mesh || stack_is_ready(mesh))
            return true;
        if (!mesh->pid)
            return error_set(caller->error,
                             stack_state(mesh) == STACK_FAILED ? FAULT_USAGE : FAULT_FAILED,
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
    if (ok && ipc_instance(caller.ipc, STACK_HOOKS))
        ok = reload(caller, STACK_HOOKS);
    return any ? ok
               : error_set(caller.error, FAULT_DOWN,
                           "fourwire is not running; start it with `fourwire up --detach`");
}

static bool run_reload(struct invocation *self)
{
    struct ipc_caller caller;
    struct config *config = config_load(&self->home, &self->error);
    if (!config)
        return false;
    bool has_mesh = config->mesh.enabled;
    config_release(config);
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = RELOAD_WAIT_MS;
    if (!reload_all(caller))
        return false;
    if (!has_mesh)
        mesh_clear_after_crash(self, caller.ipc);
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
    .run = run_reload,
};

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

static bool run_down(struct invocation *self)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller) && self->error.fault != FAULT_DOWN)
        return false;
    uint64_t instance = caller.ipc ? ipc_instance(caller.ipc, STACK_SUPERVISOR) : 0;
    if (instance && !stop_supervisor(caller, instance))
        return false;
    mesh_clear_after_crash(self, caller.ipc);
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
    .run = run_down,
};
