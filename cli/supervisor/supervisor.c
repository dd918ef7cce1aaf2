#include "cli/supervisor/supervisor.h"

#include <signal.h>
#include <unistd.h>

#include "cli/supervisor/child.h"
#include "lib/clock.h"
#include "lib/daemon.h"

#define LEFTOVER_WAIT_MS 500 /* for the services of a supervisor that was just killed */

struct member {
    struct child child;
    struct daemon *daemon;
    bool wanted;
    bool optional;   /* the others run without it */
    bool failed;     /* for a reason that trying again cannot cure */
    bool reload_due; /* it may have read the config just before it changed */
    uint64_t restarts;
    int64_t next_start;
    struct error cause; /* of its last end */
};

struct supervisor {
    struct supervisor_plan plan;
    struct daemon *daemon;
    struct logfile log;
    struct member members[STACK_SIZE];
};

/* Static, because the skeleton gives `start` no argument, and logs after `stop`. */
static struct supervisor the_supervisor;

static void start_again(void *context);

static void on_output(void *context)
{
    struct member *member = context;
    if (!child_read_output(&member->child))
        loop_unwatch(member->daemon->loop, member->child.output);
}

/* Once a service is ready its heartbeats wait for the next tick, which saves a wake-up for each. */
static void on_notice(void *context)
{
    struct member *member = context;
    struct child *child = &member->child;
    if (!child_read_notices(child) || child->ready)
        loop_unwatch(member->daemon->loop, child->notices);
    if (child->ready && member->reload_due) {
        member->reload_due = false;
        kill(child->pid, SIGHUP);
    }
}

static void plan_restart(struct member *member)
{
    struct child *child = &member->child;
    member->cause = child->end;
    /* Losing the race against a system unit is as final as lacking the privilege. */
    member->failed = member->optional && (child->end.fault == FAULT_USAGE ||
                                          ipc_instance(member->daemon->ipc, child->name));
    if (member->failed) {
        log_warn("going on without %s; `fourwire reload` tries it again", child->name);
        return;
    }
    int64_t now = clock_ms(), delay = restart_ended(&child->restart, now);
    member->next_start = now + delay;
    if (delay)
        log_warn("%s: %s; that is %u times in a row, so backing off for %.2f s", child->name,
                 child->end.text, child->restart.short_runs, (double)delay / 1000);
    else
        log_warn("%s: %s; restarting it", child->name, child->end.text);
    loop_after(member->daemon->loop, delay, start_again, member);
}

static void start_again(void *context)
{
    struct member *member = context;
    member->restarts += member->cause.fault && !member->failed;
    if (member->failed)
        member->cause = (struct error){0};
    member->reload_due = member->failed = false;
    if (!child_start(&member->child, &member->daemon->home)) {
        plan_restart(member);
        return;
    }
    loop_watch(member->daemon->loop, member->child.output, on_output, member);
    loop_watch(member->daemon->loop, member->child.notices, on_notice, member);
}

static void start_now(struct member *member)
{
    loop_cancel(member->daemon->loop, start_again, member);
    start_again(member);
}

static void forget_process(struct member *member)
{
    loop_unwatch(member->daemon->loop, member->child.output);
    loop_unwatch(member->daemon->loop, member->child.notices);
    child_close(&member->child);
}

static void on_child(void *state)
{
    struct supervisor *self = state;
    for (struct member *member = self->members; member < self->members + STACK_SIZE; member++) {
        if (!child_reap(&member->child))
            continue;
        forget_process(member);
        plan_restart(member);
        /* It failed on what it found before the reload. */
        if (member->reload_due)
            start_now(member);
    }
}

static void check_heartbeat(struct child *child)
{
    if (child->ready)
        child_read_notices(child);
    if (!restart_tick(&child->restart, child->ready))
        return;
    error_set(&child->end, FAULT_FAILED, "hung, with no heartbeat for %u s",
              (child->restart.silent_ticks - 1) * RESTART_TICK_MS / 1000);
    kill(child->pid, SIGKILL);
}

static void on_tick(void *context)
{
    struct supervisor *self = context;
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (self->members[i].child.pid)
            check_heartbeat(&self->members[i].child);
    }
    loop_after(self->daemon->loop, RESTART_TICK_MS, on_tick, self);
}

static bool is_left_over(const struct member *member)
{
    int64_t deadline = clock_ms() + LEFTOVER_WAIT_MS;
    while (ipc_instance(member->daemon->ipc, member->child.name)) {
        if (clock_ms() > deadline)
            return true;
        clock_sleep_ms(10);
    }
    return false;
}

/* One that runs on its own, as a system unit that holds the privilege, is left to it. */
static bool wants_mesh(const struct supervisor *self)
{
    const struct member *mesh = &self->members[STACK_MESH];
    return self->daemon->config->mesh.enabled && !self->plan.without[STACK_MESH] &&
           (mesh->child.pid || !is_left_over(mesh));
}

static void dismiss(struct member *member)
{
    loop_cancel(member->daemon->loop, start_again, member);
    child_stop(&member->child);
    forget_process(member);
    member->cause = (struct error){0};
    member->restarts = 0;
    member->child.restart = (struct restart){0};
}

static bool on_reload(void *state, struct error *error)
{
    (void)error;
    struct supervisor *self = state;
    struct member *mesh = &self->members[STACK_MESH];
    mesh->wanted = wants_mesh(self);
    if (!mesh->wanted)
        dismiss(mesh);
    for (struct member *member = self->members; member < self->members + STACK_SIZE; member++) {
        if (member->child.ready)
            kill(member->child.pid, SIGHUP);
        else if (member->child.pid)
            member->reload_due = true;
        else if (member->wanted)
            start_now(member);
    }
    return true;
}

static struct msg_member describe(const struct member *member)
{
    const struct child *child = &member->child;
    struct msg_member out = {.name = child->name,
                             .state = member->failed ? "failed" : "backoff",
                             .supervised = true,
                             .pid = (uint64_t)child->pid,
                             .restarts = member->restarts,
                             .cause = member->cause.text};
    int64_t now = clock_ms();
    if (child->pid) {
        out.state = child->ready ? "ready" : "starting";
        out.uptime = (double)(now - child->restart.started) / 1000;
    } else if (member->next_start > now) {
        out.retry_in = (double)(member->next_start - now) / 1000;
    }
    return out;
}

static void on_state(void *state, struct call *call)
{
    struct supervisor *self = state;
    struct msg_member members[STACK_SIZE];
    struct msg_stack stack = {.pid = (uint64_t)getpid(), .services.items = members};
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (self->members[i].wanted)
            members[stack.services.count++] = describe(&self->members[i]);
    }
    call_reply(call, &stack);
}

static void leave_loop(void *loop)
{
    loop_stop(loop);
}

static void on_stop(void *state, struct call *call)
{
    struct supervisor *self = state;
    call_reply(call, NULL);
    /* Posted, so that the reply leaves first. */
    loop_post(self->daemon->loop, leave_loop, self->daemon->loop);
}

/* Transfer closes its jobs while the gateway and the mesh still carry their streams. */
static void stop(void *state)
{
    struct supervisor *self = state;
    for (size_t i = STACK_MESH; i--;)
        dismiss(&self->members[i]);
    dismiss(&self->members[STACK_MESH]);
}

static bool refuse(const struct child *child, struct error *error)
{
    *error = child->end;
    return error_wrap(error, "%s cannot start", child->name);
}

static bool launch(struct member *member, struct error *error)
{
    const char *name = member->child.name;
    if (is_left_over(member))
        return error_set(error, FAULT_FAILED,
                         "%s is already running on its own; stop it, or pass --without %s", name,
                         name);
    return child_start(&member->child, &member->daemon->home) || refuse(&member->child, error);
}

static bool launch_together(struct member *members, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (members[i].wanted && !launch(&members[i], error))
            return false;
    }
    for (struct member *member = members; member < members + count; member++) {
        if (!member->wanted)
            continue;
        if (!child_await_ready(&member->child))
            return refuse(&member->child, error);
        loop_watch(member->daemon->loop, member->child.output, on_output, member);
    }
    return true;
}

static void launch_optional(struct member *member)
{
    struct child *child = &member->child;
    if (child_start(child, &member->daemon->home) && child_await_ready(child)) {
        loop_watch(member->daemon->loop, child->output, on_output, member);
        return;
    }
    child_stop(child);
    child_close(child);
    plan_restart(member);
}

static void add_own_line(void *log, const char *line)
{
    logfile_add(log, line);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct supervisor *self = &the_supervisor;
    self->daemon = daemon;
    if (!logfile_open(&self->log, &daemon->home, !self->plan.detached, error))
        return NULL;
    log_divert(add_own_line, &self->log);
    for (size_t i = 0; i < STACK_SIZE; i++) {
        self->members[i] = (struct member){
            .child = {.name = stack_services[i], .log = &self->log, .output = -1, .notices = -1},
            .daemon = daemon,
            .optional = i == STACK_MESH,
            .wanted = i != STACK_MESH && !self->plan.without[i]};
    }
    /* Discovery first, so that the others have its view from their start. */
    if (!launch_together(self->members, 1, error) ||
        !launch_together(self->members + 1, STACK_SIZE - 1, error)) {
        stop(self);
        return NULL;
    }
    self->members[STACK_MESH].wanted = wants_mesh(self);
    if (self->members[STACK_MESH].wanted)
        launch_optional(&self->members[STACK_MESH]);
    loop_after(daemon->loop, RESTART_TICK_MS, on_tick, self);
    return self;
}

int supervisor_run(const struct home *home, const struct supervisor_plan *plan)
{
    static const struct handler handlers[] = {
        {&method_supervisor_state, on_state}, {&method_supervisor_stop, on_stop}, {0}};
    static const struct service service = {.name = STACK_SUPERVISOR,
                                           .start = start,
                                           .reload = on_reload,
                                           .child = on_child,
                                           .stop = stop,
                                           .handlers = handlers};
    the_supervisor = (struct supervisor){.plan = *plan, .log.fd = -1};
    int code = daemon_run(home, &service);
    log_divert(NULL, NULL);
    logfile_close(&the_supervisor.log);
    return code;
}
