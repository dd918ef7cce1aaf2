/* `fourwire hooks`: runs the jobs' commands on a node whose services have no supervisor. */
#include "cli/command.h"
#include "cli/supervisor/hooks.h"
#include "lib/daemon/stack.h"

static void *start(struct daemon *daemon, struct error *error)
{
    static struct hooks hooks;
    (void)error;
    hooks.daemon = daemon;
    return &hooks;
}

static void on_hook(void *hooks, struct call *call)
{
    hooks_handle(hooks, call);
}

static void on_problems(void *hooks, struct call *call)
{
    hooks_tell_problems(hooks, call);
}

static void on_child(void *hooks)
{
    hooks_reap(hooks);
}

static void stop(void *hooks)
{
    hooks_close(hooks);
}

static bool run_hooks(struct invocation *self)
{
    static const struct handler handlers[] = {
        {&method_hooks_hook, on_hook}, {&method_hooks_hook_problems, on_problems}, {0}};
    static const struct service service = {
        .name = STACK_HOOKS, .start = start, .child = on_child, .stop = stop, .handlers = handlers};
    int code = daemon_run(&self->home, &service, NULL);
    return code == 0 || command_exit(self, (enum fault)code);
}

const struct command command_hooks = {
    .name = "hooks",
    .summary = "Run the jobs' on_success and on_failure commands where `up` does not",
    .hidden = true,
    .run = run_hooks,
};
