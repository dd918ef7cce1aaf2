/* The services that make up a node, and how each is doing, whoever runs it. */
#pragma once

#include "lib/ipc/ipc.h"

#define STACK_HOOKS "hooks" /* runs the jobs' commands where there is no supervisor */
#define STACK_SUPERVISOR "supervisor"
#define STACK_SIZE 5
#define STACK_MESH 4 /* the place of the one service that is optional */
#define STACK_PING_MS 2000

/* docs/running.md explains them. */
enum stack_state {
    STACK_READY,
    STACK_STARTING,
    STACK_BACKOFF,
    STACK_FAILED,
    STACK_STOPPED,
    STACK_UNRESPONSIVE,
    STACK_STATES,
};
extern const char *const stack_state_names[STACK_STATES];

/* In the order in which they start. */
extern const char *const stack_services[STACK_SIZE];

/* The service's place in stack_services, or -1 with FAULT_USAGE. */
int stack_find(const char *name, struct error *error);
/* Accepts the supervisor's name too. */
bool stack_check_name(const char *name, struct error *error);

/* Asks the supervisor, if there is one, and pings each service, or only the one named. `ipc` is
 * NULL for a node that has never run. The mesh is listed if it is named, enabled or running. */
struct msg_stack stack_survey(const struct home *home, struct ipc *ipc, const char *only,
                              struct arena *arena);
/* NULL if it is not listed. */
const struct msg_member *stack_service(const struct msg_stack *stack, const char *name);
enum stack_state stack_state(const struct msg_member *service);
static inline bool stack_is_ready(const struct msg_member *service)
{
    return stack_state(service) == STACK_READY;
}
bool stack_all_are(const struct msg_stack *stack, enum stack_state state);

/* Has every running service but `except` (may be NULL) read the config and the peers again. Blocks:
 * never call it on a service's loop. */
bool stack_reload(struct ipc *ipc, const char *except, struct error *error);
