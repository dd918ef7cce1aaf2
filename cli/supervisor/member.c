#include "cli/supervisor/member.h"

#include <signal.h>

#include "lib/base/clock.h"

#define LEFTOVER_WAIT_MS 500 /* for the services of a supervisor that was just killed */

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

void member_reap(struct member *member)
{
    if (!child_reap(&member->child))
        return;
    forget_process(member);
    plan_restart(member);
    /* It failed on what it found before the reload. */
    if (member->reload_due)
        start_now(member);
}

void member_reload(struct member *member)
{
    if (member->child.ready)
        kill(member->child.pid, SIGHUP);
    else if (member->child.pid)
        member->reload_due = true;
    else if (member->wanted)
        start_now(member);
}

void member_tick(struct member *member)
{
    struct child *child = &member->child;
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

bool member_runs_on_its_own(const struct member *member)
{
    int64_t deadline = clock_ms() + LEFTOVER_WAIT_MS;
    while (ipc_instance(member->daemon->ipc, member->child.name)) {
        if (clock_ms() > deadline)
            return true;
        clock_sleep_ms(10);
    }
    return false;
}

void member_dismiss(struct member *member)
{
    loop_cancel(member->daemon->loop, start_again, member);
    child_stop(&member->child);
    forget_process(member);
    member->cause = (struct error){0};
    member->restarts = 0;
    member->child.restart = (struct restart){0};
}

struct msg_member member_describe(const struct member *member)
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

static bool refuse(const struct child *child, struct error *error)
{
    *error = child->end;
    return error_wrap(error, "%s cannot start", child->name);
}

static bool launch(struct member *member, struct error *error)
{
    const char *name = member->child.name;
    if (member_runs_on_its_own(member))
        return error_set(error, FAULT_FAILED,
                         "%s is already running on its own; stop it, or pass --without %s", name,
                         name);
    return child_start(&member->child, &member->daemon->home) || refuse(&member->child, error);
}

bool member_launch_together(struct member *members, size_t count, struct error *error)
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

void member_launch_optional(struct member *member)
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
