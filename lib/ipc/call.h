/* The serving side of IPC. A handler runs on the loop's thread and owns its call until it gives it
 * to call_reply or call_fail: exactly once, then or later, from any thread, and at the latest in
 * the service's `stop`. */
#pragma once

#include "lib/ipc/events.h"

struct call;

struct handler {
    const struct method *method; /* NULL ends a table */
    void (*handle)(void *state, struct call *call);
};

/* The request's message, valid until the call is answered. */
const void *call_request(const struct call *call);
const struct method *call_method(const struct call *call);
const char *call_job(const struct call *call);
/* Memory for building the reply, freed with the call. */
struct arena *call_arena(struct call *call);
/* `reply` is the method's reply message, or NULL for all defaults. */
void call_reply(struct call *call, const void *reply);
void call_fail(struct call *call, const struct error *error);

/* For lib/daemon. `dispatch` gets each well-formed call of a declared method. */
struct call_server;
struct call_server *call_server_open(struct ipc *ipc, struct loop *loop, struct events *events,
                                     const char *service,
                                     void (*dispatch)(void *, const struct method *, struct call *),
                                     void *context, struct error *error);
void call_server_close(struct call_server *server);
