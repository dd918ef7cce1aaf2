#include "cli/supervisor/service.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/daemon/stack.h"

#define LEFTOVER_WAIT_MS 500 /* for the services of a supervisor that was just killed */

static void start_again(void *context);

static void on_output(void *context)
{
    struct supervised_service *service = context;
    if (!child_read_output(&service->child))
        loop_unwatch(service->daemon->loop, service->child.output);
}

/* Once a service is ready its heartbeats wait for the next tick, which saves a wake-up for each. */
static void on_notice(void *context)
{
    struct supervised_service *service = context;
    struct child *child = &service->child;
    if (!child_read_notices(child) || child->ready)
        loop_unwatch(service->daemon->loop, child->notices);
    if (child->ready && service->reload_due) {
        service->reload_due = false;
        kill(child->pid, SIGHUP);
    }
}

static void plan_restart(struct supervised_service *service)
{
    struct child *child = &service->child;
    service->cause = child->end;
    /* A restart cannot help if it lacks a privilege, or if a system unit has started it first. */
    service->failed = service->optional && (child->end.fault == FAULT_USAGE ||
                                            ipc_instance(service->daemon->ipc, child->name));
    if (service->failed) {
        log_warn("going on without %s; `fourwire reload` tries it again", child->name);
        return;
    }
    int64_t now = clock_ms(), delay = restart_ended(&child->restart, now);
    service->next_start = now + delay;
    if (delay)
        log_warn("%s: %s; that is %u times in a row, so backing off for %.2f s", child->name,
                 child->end.text, child->restart.short_runs, (double)delay / 1000);
    else
        log_warn("%s: %s; restarting it", child->name, child->end.text);
    loop_after(service->daemon->loop, delay, start_again, service);
}

static void start_again(void *context)
{
    struct supervised_service *service = context;
    service->restarts += service->cause.fault && !service->failed;
    if (service->failed)
        service->cause = (struct error){0};
    service->reload_due = service->failed = false;
    if (!child_start(&service->child, &service->daemon->home)) {
        plan_restart(service);
        return;
    }
    loop_watch(service->daemon->loop, service->child.output, on_output, service);
    loop_watch(service->daemon->loop, service->child.notices, on_notice, service);
}

static void start_now(struct supervised_service *service)
{
    loop_cancel(service->daemon->loop, start_again, service);
    start_again(service);
}

static void forget_process(struct supervised_service *service)
{
    loop_unwatch(service->daemon->loop, service->child.output);
    loop_unwatch(service->daemon->loop, service->child.notices);
    child_close(&service->child);
}

void service_reap(struct supervised_service *service)
{
    if (!child_reap(&service->child))
        return;
    forget_process(service);
    plan_restart(service);
    /* It failed with the old config, so the new one is worth trying at once. */
    if (service->reload_due)
        start_now(service);
}

void service_reload(struct supervised_service *service)
{
    if (service->child.ready)
        kill(service->child.pid, SIGHUP);
    else if (service->child.pid)
        service->reload_due = true;
    else if (service->wanted)
        start_now(service);
}

void service_tick(struct supervised_service *service)
{
    struct child *child = &service->child;
    if (!child->pid)
        return;
    if (child->ready)
        child_read_notices(child);
    if (!restart_tick(&child->restart, child->ready))
        return;
    error_set(&child->end, FAULT_FAILED, "hung, with no heartbeat for %u s",
              (child->restart.silent_ticks - 1) * RESTART_TICK_MS / 1000);
    kill(child->pid, SIGKILL);
}

bool service_runs_on_its_own(const struct supervised_service *service)
{
    int64_t deadline = clock_ms() + LEFTOVER_WAIT_MS;
    while (ipc_instance(service->daemon->ipc, service->child.name)) {
        if (clock_ms() > deadline)
            return true;
        clock_sleep_ms(10);
    }
    return false;
}

void service_stop(struct supervised_service *service)
{
    loop_cancel(service->daemon->loop, start_again, service);
    child_stop(&service->child);
    forget_process(service);
    service->cause = (struct error){0};
    service->restarts = 0;
    service->child.restart = (struct restart){0};
}

struct msg_member service_describe(const struct supervised_service *service)
{
    const struct child *child = &service->child;
    struct msg_member out = {.name = child->name,
                             .state =
                                 stack_state_names[service->failed ? STACK_FAILED : STACK_BACKOFF],
                             .supervised = true,
                             .pid = (uint64_t)child->pid,
                             .restarts = service->restarts,
                             .cause = service->cause.text,
                             .cause_code = service->cause.cause};
    int64_t now = clock_ms();
    if (child->pid) {
        out.state = stack_state_names[child->ready ? STACK_READY : STACK_STARTING];
        out.uptime = (double)(now - child->restart.started) / 1000;
    } else if (service->next_start > now) {
        out.retry_in = (double)(service->next_start - now) / 1000;
    }
    return out;
}

static bool refuse(const struct child *child, struct error *error)
{
    *error = child->end;
    return error_wrap(error, "%s cannot start", child->name);
}

static bool launch(struct supervised_service *service, struct error *error)
{
    const char *name = service->child.name;
    if (service_runs_on_its_own(service))
        return error_set(error, FAULT_FAILED,
                         "%s is already running on its own; stop it, or pass --without %s", name,
                         name);
    return child_start(&service->child, &service->daemon->home) || refuse(&service->child, error);
}

bool service_launch_together(struct supervised_service *services, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (services[i].wanted && !launch(&services[i], error))
            return false;
    }
    for (struct supervised_service *service = services; service < services + count; service++) {
        if (!service->wanted)
            continue;
        if (!child_await_ready(&service->child))
            return refuse(&service->child, error);
        loop_watch(service->daemon->loop, service->child.output, on_output, service);
    }
    return true;
}

void service_launch_optional(struct supervised_service *service)
{
    struct child *child = &service->child;
    if (child_start(child, &service->daemon->home) && child_await_ready(child)) {
        loop_watch(service->daemon->loop, child->output, on_output, service);
        return;
    }
    child_stop(child);
    child_close(child);
    plan_restart(service);
}
