#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/init.h"
#include "cli/supervisor/supervisor.h"
#include "lib/base/clock.h"
#include "lib/daemon/notify.h"
#include "lib/os/message_socket.h"
#include "lib/os/spawn.h"

#define READY_WAIT_SECONDS 90 /* longer than the supervisor gives its services */

static bool read_plan(struct invocation *self, struct supervisor_plan *plan)
{
    struct strings without = command_values(self, "without");
    *plan = (struct supervisor_plan){.detached = command_flag(self, "detach")};
    for (size_t i = 0; i < without.count; i++) {
        int place = stack_find(without.items[i], &self->error);
        if (place < 0)
            return false;
        plan->without[place] = true;
    }
    return true;
}

static bool supervise(struct invocation *self, const struct supervisor_plan *plan)
{
    int code = supervisor_run(&self->home, plan);
    return code == 0 || command_exit(self, (enum fault)code);
}

static void warn_of_mesh(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_stack stack;
    if (!command_caller(self, &caller) || !ipc_supervisor_state(&caller, NULL, &stack))
        return;
    const struct msg_member *mesh = stack_service(&stack, stack_services[STACK_MESH]);
    bool runs_on_its_own = mesh && !mesh->pid && ipc_instance(caller.ipc, mesh->name);
    if (mesh && !stack_is_ready(mesh) && *mesh->cause && !runs_on_its_own)
        command_warn("the mesh cannot start: %s", mesh->cause);
}

static bool report(struct invocation *self, uint64_t pid, bool started)
{
    warn_of_mesh(self);
    if (self->json)
        command_print_json(
            self, json_pack("{sbsbsI}", "ok", true, "started", started, "pid", (json_int_t)pid));
    else
        printf("fourwire is %s\n", started ? "up" : "already up");
    return true;
}

static bool await_ready(struct invocation *self, pid_t pid, int notices)
{
    struct error *error = &self->error;
    struct clock_countdown countdown = clock_countdown((int64_t)READY_WAIT_SECONDS * 1000);
    error_set(error, FAULT_FAILED, "the supervisor ended before it was ready; see `fourwire logs`");
    enum notify_kind kind;
    while ((kind = notify_receive(notices, error)) == NOTIFY_KIND_NONE) {
        int wait = clock_countdown_step(&countdown);
        if (!wait)
            return error_fail(
                error, CAUSE_TIMED_OUT,
                "the supervisor, process %d, is not ready after %d s; see `fourwire logs`", pid,
                READY_WAIT_SECONDS);
        poll(&(struct pollfd){.fd = notices, .events = POLLIN}, 1, wait);
    }
    if (kind == NOTIFY_KIND_READY)
        return report(self, (uint64_t)pid, true);
    /* It has failed. Once it has exited, so have its services. */
    int status = 0;
    waitpid(pid, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == FAULT_USAGE)
        error->fault = FAULT_USAGE;
    return false;
}

static bool detach(struct invocation *self, const struct supervisor_plan *plan)
{
    int notices[2];
    if (!message_socket_pair(notices, false))
        return error_system(&self->error, "cannot make a socket pair");
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        setenv(NOTIFY_FD_VARIABLE, arena_format(&self->arena, "%d", NOTIFY_FD), true);
        unsetenv(NOTIFY_WATCHDOG_VARIABLE);
        return spawn_detach(notices[1]) ? supervise(self, plan) : command_exit(self, FAULT_FAILED);
    }
    bool ok = pid > 0 || error_system(&self->error, "cannot start the supervisor");
    close(notices[1]);
    ok = ok && await_ready(self, pid, notices[0]);
    close(notices[0]);
    return ok;
}

/* With an IPC context of its own, as none may be open at the fork. */
static bool is_supervised(const struct home *home)
{
    struct error ignored;
    struct ipc *ipc = ipc_open(home, &ignored);
    bool running = ipc && ipc_instance(ipc, STACK_SUPERVISOR);
    if (ipc)
        ipc_close(ipc);
    return running;
}

/* A second `up` succeeds only if the stack already is what it asks for. */
static bool join_running(struct invocation *self, const struct supervisor_plan *plan)
{
    struct ipc_caller caller;
    struct msg_stack stack;
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = READY_WAIT_SECONDS * 1000;
    if (!ipc_supervisor_state(&caller, NULL, &stack))
        return false;
    stack = stack_survey(&self->home, caller.ipc, NULL, &self->arena);
    for (size_t i = 0; i < stack.services.count; i++) {
        const struct msg_member *service = &stack.services.items[i];
        if (plan->without[i] && service->supervised)
            return error_set(&self->error, FAULT_FAILED,
                             "fourwire is already up, with %s; run `fourwire down` first",
                             service->name);
        if (i == STACK_MESH && !plan->without[i] && !service->supervised && !service->pid)
            command_warn("the mesh is enabled but not running; `fourwire reload` starts it");
        if (i != STACK_MESH && !plan->without[i] && !stack_is_ready(service))
            return error_set(&self->error, FAULT_FAILED,
                             "fourwire is already up, but %s is not ready; see `fourwire status`",
                             service->name);
    }
    return report(self, stack.pid, false);
}

static bool run(struct invocation *self)
{
    struct supervisor_plan plan;
    bool created;
    if (!read_plan(self, &plan) || !init_node(&self->home, NULL, &created, &self->error))
        return false;
    /* A caller that ignores SIGCHLD hands that on, and then no child's end would be seen. */
    signal(SIGCHLD, SIG_DFL);
    if (is_supervised(&self->home))
        return plan.detached ? join_running(self, &plan)
                             : error_set(&self->error, FAULT_FAILED,
                                         "fourwire is already up; see `fourwire status`, or run "
                                         "`fourwire down` first");
    return plan.detached ? detach(self, &plan) : supervise(self, &plan);
}

static const struct command_option options[] = {
    {.name = "detach", .help = "Run in the background; return when all is ready", .letter = 'd'},
    {.name = "without",
     .value = "SERVICE",
     .help = "Leave a service out, to run it by hand; may be repeated",
     .offer = OFFER_SERVICES},
    {0}};

const struct command command_up = {
    .name = "up",
    .summary = "Start the services and keep them running",
    .details = "Makes the node's key and config if there are none. A service that dies or hangs is "
               "started again. If one cannot start, `up` says why and leaves nothing running; only "
               "the mesh may fail alone.\n"
               "SIGHUP reloads the config; Ctrl-C or `fourwire down` stops the stack.",
    .examples = "fourwire up --detach\n"
                "fourwire up --detach --without gateway && gdb fourwire-gateway",
    .options = options,
    .run = run,
};
