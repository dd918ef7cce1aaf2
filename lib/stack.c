#include "lib/stack.h"

#include <string.h>

const char *const stack_services[STACK_SIZE] = {"discovery", "router", "gateway", "transfer"};

int stack_find(const char *name, struct error *error)
{
    for (int i = 0; i < STACK_SIZE; i++) {
        if (strcmp(name, stack_services[i]) == 0)
            return i;
    }
    error_format(error, FAULT_USAGE, 0,
                 "'%s' is not a service; use discovery, router, gateway or transfer", name);
    return -1;
}

bool stack_check_name(const char *name, struct error *error)
{
    return strcmp(name, STACK_SUPERVISOR) == 0 || stack_find(name, error) >= 0;
}

bool stack_is_ready(const struct msg_member *member)
{
    return strcmp(member->state, "ready") == 0;
}

static struct msg_member supervisors_word(const struct msg_stack *supervised, const char *name)
{
    for (size_t i = 0; i < supervised->services.count; i++) {
        if (strcmp(supervised->services.items[i].name, name) == 0)
            return supervised->services.items[i];
    }
    return (struct msg_member){.name = name, .state = "stopped", .cause = ""};
}

static void ping(struct ipc_caller caller, struct msg_member *member)
{
    struct msg_pong pong;
    caller.service = member->name;
    if (ipc_any_ping(&caller, NULL, &pong)) {
        member->state = "ready";
        member->pid = pong.pid;
        member->uptime = pong.uptime;
    } else {
        member->state = ipc_instance(caller.ipc, member->name) ? "unresponsive" : "stopped";
    }
}

struct msg_stack stack_survey(struct ipc *ipc, const char *only, struct arena *arena)
{
    struct error error;
    struct ipc_caller caller = {ipc, arena, &error, .timeout_ms = STACK_PING_MS};
    struct msg_stack supervised;
    if (!ipc || !ipc_supervisor_state(&caller, NULL, &supervised))
        supervised = (struct msg_stack){0};

    struct msg_stack stack = {.pid = supervised.pid};
    stack.services.items = arena_alloc(arena, STACK_SIZE * sizeof *stack.services.items);
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (only && strcmp(only, stack_services[i]) != 0)
            continue;
        struct msg_member *member = &stack.services.items[stack.services.count++];
        *member = supervisors_word(&supervised, stack_services[i]);
        if (ipc && (!member->supervised || stack_is_ready(member)))
            ping(caller, member);
    }
    return stack;
}
