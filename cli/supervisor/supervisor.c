#include "cli/supervisor/supervisor.h"

#include <unistd.h>

#include "cli/supervisor/hooks.h"
#include "cli/supervisor/service.h"

struct supervisor {
    struct supervisor_plan plan;
    struct daemon *daemon;
    struct logs log;
    struct hooks hooks;
    struct supervised_service services[STACK_SIZE];
};

/* Static, because daemon_run gives `start` no argument, and logs after `stop`. */
static struct supervisor the_supervisor;

static void on_child(void *state)
{
    struct supervisor *self = state;
    for (size_t i = 0; i < STACK_SIZE; i++)
        service_reap(&self->services[i]);
    hooks_reap(&self->hooks);
}

static void on_hook(void *state, struct call *call)
{
    hooks_handle(&((struct supervisor *)state)->hooks, call);
}

static void on_hook_problems(void *state, struct call *call)
{
    hooks_tell_problems(&((struct supervisor *)state)->hooks, call);
}

static void on_tick(void *context)
{
    struct supervisor *self = context;
    for (size_t i = 0; i < STACK_SIZE; i++)
        service_tick(&self->services[i]);
    loop_after(self->daemon->loop, RESTART_TICK_MS, on_tick, self);
}

/* A mesh that runs on its own, as a system unit that holds the privilege, is left to it. */
static bool wants_mesh(const struct supervisor *self)
{
    const struct supervised_service *mesh = &self->services[STACK_MESH];
    return self->daemon->config->mesh.enabled && !self->plan.without[STACK_MESH] &&
           (mesh->child.pid || !service_runs_on_its_own(mesh));
}

static bool on_reload(void *state, struct error *error)
{
    (void)error;
    struct supervisor *self = state;
    struct supervised_service *mesh = &self->services[STACK_MESH];
    mesh->wanted = wants_mesh(self);
    if (!mesh->wanted)
        service_stop(mesh);
    for (size_t i = 0; i < STACK_SIZE; i++)
        service_reload(&self->services[i]);
    return true;
}

static void on_state(void *state, struct call *call)
{
    struct supervisor *self = state;
    struct msg_member services[STACK_SIZE];
    struct msg_stack stack = {.pid = (uint64_t)getpid(), .services.items = services};
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (self->services[i].wanted)
            services[stack.services.count++] = service_describe(&self->services[i]);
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
        service_stop(&self->services[i]);
    service_stop(&self->services[STACK_MESH]);
    hooks_close(&self->hooks);
}

static void add_own_line(void *log, const char *line)
{
    logs_add(log, line);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct supervisor *self = &the_supervisor;
    self->daemon = self->hooks.daemon = daemon;
    if (!logs_open(&self->log, &daemon->home, !self->plan.detached, error))
        return NULL;
    log_divert(add_own_line, &self->log);
    for (size_t i = 0; i < STACK_SIZE; i++) {
        self->services[i] = (struct supervised_service){
            .child = {.name = stack_services[i], .log = &self->log, .output = -1, .notices = -1},
            .daemon = daemon,
            .optional = i == STACK_MESH,
            .wanted = i != STACK_MESH && !self->plan.without[i]};
    }
    /* Discovery first, so that the others have its view from their start. */
    if (!service_launch_together(self->services, 1, error) ||
        !service_launch_together(self->services + 1, STACK_SIZE - 1, error)) {
        stop(self);
        return NULL;
    }
    self->services[STACK_MESH].wanted = wants_mesh(self);
    if (self->services[STACK_MESH].wanted)
        service_launch_optional(&self->services[STACK_MESH]);
    loop_after(daemon->loop, RESTART_TICK_MS, on_tick, self);
    return self;
}

int supervisor_run(const struct home *home, const struct supervisor_plan *plan)
{
    static const struct handler handlers[] = {{&method_supervisor_state, on_state},
                                              {&method_supervisor_stop, on_stop},
                                              {&method_supervisor_hook, on_hook},
                                              {&method_supervisor_hook_problems, on_hook_problems},
                                              {0}};
    static const struct service service = {.name = STACK_SUPERVISOR,
                                           .start = start,
                                           .reload = on_reload,
                                           .child = on_child,
                                           .stop = stop,
                                           .handlers = handlers};
    the_supervisor = (struct supervisor){.plan = *plan, .log.fd = -1};
    int code = daemon_run(home, &service, NULL);
    log_divert(NULL, NULL);
    logs_close(&the_supervisor.log);
    return code;
}
