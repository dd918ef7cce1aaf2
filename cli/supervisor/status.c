#include <inttypes.h>
#include <string.h>

#include "cli/command.h"
#include "cli/table.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

static enum fault judge(const struct msg_stack *stack)
{
    if (stack_count(stack, "ready") == stack->services.count)
        return FAULT_NONE;
    return stack_count(stack, "stopped") == stack->services.count ? FAULT_UNREACHABLE
                                                                  : FAULT_FAILED;
}

/* Null rather than 0, which kill(2) would take for the caller's own group. */
static json_t *pid_json(uint64_t pid)
{
    return pid ? json_integer((json_int_t)pid) : json_null();
}

static void print_json(struct invocation *self, const struct msg_stack *stack, bool ok)
{
    json_t *services = json_object();
    for (size_t i = 0; i < stack->services.count; i++) {
        const struct msg_member *member = &stack->services.items[i];
        json_t *service = jsonform_encode(schema_member(), member, false);
        json_object_del(service, "name");
        json_object_set_new(service, "pid", pid_json(member->pid));
        json_object_set_new(services, member->name, service);
    }
    command_print_json(self, json_pack("{sbs{so}so}", "ok", ok, "supervisor", "pid",
                                       pid_json(stack->pid), "services", services));
}

static const char *remark(const struct msg_member *member, struct arena *arena)
{
    if (strcmp(member->state, "backoff") == 0)
        return arena_format(arena, "next try in %s: %s", text_duration(member->retry_in).text,
                            member->cause);
    if (strcmp(member->state, "failed") == 0)
        return member->cause;
    if (*member->cause)
        return arena_format(arena, "last time: %s", member->cause);
    return member->pid && !member->supervised ? "runs on its own" : "";
}

static void print_table(const struct msg_stack *stack, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 2 | 1 << 3 | 1 << 4};
    table_add(&table, "SERVICE", "STATE", "PID", "UP FOR", "RESTARTS", "");
    for (size_t i = 0; i < stack->services.count; i++) {
        const struct msg_member *member = &stack->services.items[i];
        table_add(&table, member->name, member->state,
                  member->pid ? arena_format(arena, "%" PRIu64, member->pid) : "-",
                  member->pid ? text_duration(member->uptime).text : "-",
                  member->supervised ? arena_format(arena, "%" PRIu64, member->restarts) : "-",
                  remark(member, arena));
    }
    table_print(&table, stdout);
    if (stack->pid)
        printf("\nThe supervisor is process %" PRIu64 ".\n", stack->pid);
    else if (judge(stack) == FAULT_UNREACHABLE)
        printf("\nNot running; start it with `fourwire up --detach`.\n");
}

static bool run(struct invocation *self)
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
    enum fault fault = judge(&stack);
    if (self->json)
        print_json(self, &stack, !fault);
    else
        print_table(&stack, &self->arena);
    return !fault || command_exit(self, fault);
}

const struct command command_status = {
    .name = "status",
    .arguments = "[SERVICE]",
    .summary = "Show how the services are doing",
    .details = "Asks each service, whoever started it. Exits with 0 if all are ready, 3 if none "
               "runs, and otherwise 1, so it serves as a health check.",
    .most = 1,
    .offer = OFFER_SERVICES,
    .run = run,
};
