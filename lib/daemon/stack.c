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

const char *const stack_state_names[STACK_STATES] = {"ready",  "starting", "backoff",
                                                     "failed", "stopped",  "unresponsive"};

enum stack_state stack_state(const struct msg_member *service)
{
    enum stack_state state = STACK_READY;
    while (state < STACK_UNRESPONSIVE && strcmp(service->state, stack_state_names[state]) != 0)
        state++;
    return state;
}

bool stack_all_are(const struct msg_stack *stack, enum stack_state state)
{
    for (size_t i = 0; i < stack->services.count; i++) {
        if (stack_state(&stack->services.items[i]) != state)
            return false;
    }
    return true;
}

const struct msg_member *stack_service(const struct msg_stack *stack, const char *name)
{
    for (size_t i = 0; i < stack->services.count; i++) {
        if (strcmp(stack->services.items[i].name, name) == 0)
            return &stack->services.items[i];
    }
    return NULL;
}

/* A service that the supervisor has given up on may have been started in another way since. */
static struct msg_member as_supervised(const struct msg_stack *supervised, struct ipc *ipc,
                                       const char *name)
{
    const struct msg_member *service = stack_service(supervised, name);
    if (service && !(stack_state(service) == STACK_FAILED && ipc_instance(ipc, name)))
        return *service;
    return (struct msg_member){
        .name = name, .state = stack_state_names[STACK_STOPPED], .cause = ""};
}

static bool has_mesh(const struct home *home, struct ipc *ipc, const struct msg_stack *supervised)
{
    const char *name = stack_services[STACK_MESH];
    if (stack_service(supervised, name) || (ipc && ipc_instance(ipc, name)))
        return true;
    struct error ignored;
    struct config *config = config_load(home, &ignored);
    bool enabled = config && config->mesh.enabled;
    config_release(config);
    return enabled;
}

static void ping(struct ipc_caller caller, struct msg_member *service)
{
    struct msg_pong pong;
    caller.service = service->name;
    if (ipc_any_ping(&caller, NULL, &pong)) {
        service->state = stack_state_names[STACK_READY];
        service->pid = pong.pid;
        service->uptime = pong.uptime;
    } else {
        service->state =
            stack_state_names[ipc_instance(caller.ipc, service->name) ? STACK_UNRESPONSIVE
                                                                      : STACK_STOPPED];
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
        struct msg_member *service = &stack.services.items[stack.services.count++];
        *service = as_supervised(&supervised, ipc, stack_services[i]);
        if (ipc && (!service->supervised || stack_is_ready(service)))
            ping(caller, service);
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
