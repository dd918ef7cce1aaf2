#include "lib/daemon/stack.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/config/config.h"

const char *const stack_services[STACK_SIZE] = {"discovery", "router", "gateway", "transfer",
                                                "mesh"};

int stack_find(const char *name, struct error *error)
{
    for (int i = 0; i < STACK_SIZE; i++) {
        if (strcmp(name, stack_services[i]) == 0)
            return i;
    }
    error_format(error, FAULT_USAGE, 0,
                 "'%s' is not a service; use discovery, router, gateway, transfer or mesh", name);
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

size_t stack_count(const struct msg_stack *stack, const char *state)
{
    size_t count = 0;
    for (size_t i = 0; i < stack->services.count; i++)
        count += strcmp(stack->services.items[i].state, state) == 0;
    return count;
}

const struct msg_member *stack_member(const struct msg_stack *stack, const char *name)
{
    for (size_t i = 0; i < stack->services.count; i++) {
        if (strcmp(stack->services.items[i].name, name) == 0)
            return &stack->services.items[i];
    }
    return NULL;
}

/* A service that the supervisor has given up on may have been started in another way since. */
static struct msg_member supervisors_word(const struct msg_stack *supervised, struct ipc *ipc,
                                          const char *name)
{
    const struct msg_member *member = stack_member(supervised, name);
    if (member && !(strcmp(member->state, "failed") == 0 && ipc_instance(ipc, name)))
        return *member;
    return (struct msg_member){.name = name, .state = "stopped", .cause = ""};
}

static bool has_mesh(const struct home *home, struct ipc *ipc, const struct msg_stack *supervised)
{
    const char *name = stack_services[STACK_MESH];
    if (stack_member(supervised, name) || (ipc && ipc_instance(ipc, name)))
        return true;
    struct error ignored;
    struct config *config = config_load(home, &ignored);
    bool enabled = config && config->mesh.enabled;
    config_release(config);
    return enabled;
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

struct msg_stack stack_survey(const struct home *home, struct ipc *ipc, const char *only,
                              struct arena *arena)
{
    struct error error;
    struct ipc_caller caller = {ipc, arena, &error, .timeout_ms = STACK_PING_MS};
    struct msg_stack supervised;
    if (!ipc || !ipc_supervisor_state(&caller, NULL, &supervised))
        supervised = (struct msg_stack){0};

    struct msg_stack stack = {.pid = supervised.pid};
    stack.services.items = arena_alloc(arena, STACK_SIZE * sizeof *stack.services.items);
    for (size_t i = 0; i < STACK_SIZE; i++) {
        if (only ? strcmp(only, stack_services[i]) != 0
                 : i == STACK_MESH && !has_mesh(home, ipc, &supervised))
            continue;
        struct msg_member *member = &stack.services.items[stack.services.count++];
        *member = supervisors_word(&supervised, ipc, stack_services[i]);
        if (ipc && (!member->supervised || stack_is_ready(member)))
            ping(caller, member);
    }
    return stack;
}

static bool reload(struct ipc *ipc, const char *service, struct error *error)
{
    uint64_t instance = ipc_instance(ipc, service);
    struct arena arena = {0};
    struct ipc_caller caller = {.ipc = ipc, .arena = &arena, .error = error, .service = service};
    /* A service that has ended meanwhile reads the files when it starts again. */
    bool ok = !instance || ipc_any_reload(&caller, NULL, NULL) ||
              ipc_instance(ipc, service) != instance ||
              error_wrap(error, "%s could not reload", service);
    arena_free(&arena);
    return ok;
}

bool stack_reload(struct ipc *ipc, const char *except, struct error *error)
{
    /* The gateway first, so that a removed peer opens no new stream while its old ones end. */
    static const char *const services[] = {"gateway", "transfer", "discovery", "router", "mesh"};
    struct error later;
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        if (!except || strcmp(services[i], except) != 0)
            ok = reload(ipc, services[i], ok ? error : &later) && ok;
    }
    return ok;
}
