#include "lib/ipc/call.h"

#include <stdlib.h>
#include <zmq.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "proto/codec.h"

struct call_server {
    struct loop *loop;
    struct events *events;
    const char *service;
    void *socket;
    void (*dispatch)(void *, const struct method *, struct call *);
    void *context;
    struct log_limit refusals;
};

struct call {
    struct call_server *server;
    struct arena arena;
    struct blob sender;
    struct msg_envelope envelope; /* the request's, then the reply's */
    const struct method *method;
    void *request;
    struct buffer reply;
};

const void *call_request(const struct call *call)
{
    return call->request;
}

const struct method *call_method(const struct call *call)
{
    return call->method;
}

const char *call_job(const struct call *call)
{
    return call->envelope.job;
}

struct arena *call_arena(struct call *call)
{
    return &call->arena;
}

static void call_free(struct call *call)
{
    buffer_free(&call->reply);
    arena_free(&call->arena);
    free(call);
}

static void send_reply(void *context)
{
    struct call *call = context;
    struct call_server *server = call->server;
    struct buffer sealed = {0};
    call->envelope.version = IPC_VERSION;
    call->envelope.body = (struct blob){call->reply.data, call->reply.size};
    codec_encode(schema_envelope(), &call->envelope, &sealed);
    zmq_send(server->socket, call->sender.data, call->sender.size, ZMQ_SNDMORE | ZMQ_DONTWAIT);
    zmq_send(server->socket, sealed.data, sealed.size, ZMQ_DONTWAIT);
    events_tap(server->events, call->envelope.fault ? "error" : "reply", &call->envelope,
               call->method ? call->method->reply() : schema_nothing());
    buffer_free(&sealed);
    call_free(call);
}

void call_reply(struct call *call, const void *reply)
{
    call->envelope.fault = FAULT_NONE;
    call->envelope.cause = CAUSE_OTHER;
    if (reply)
        codec_encode(call->method->reply(), reply, &call->reply);
    loop_post(call->server->loop, send_reply, call);
}

void call_fail(struct call *call, const struct error *error)
{
    call->envelope.fault = error->fault ? error->fault : FAULT_FAILED;
    call->envelope.cause = error->cause;
    call->envelope.error = arena_text(&call->arena, error->text);
    loop_post(call->server->loop, send_reply, call);
}

static bool decode(struct call *call, struct blob bytes, struct error *error)
{
    const char *service = call->server->service;
    if (!ipc_unseal(bytes, &call->envelope, &call->arena, error))
        return false;
    call->method = schema_find_method(service, call->envelope.method);
    if (!call->method)
        return error_set(error, FAULT_USAGE, "%s has no method '%s'", service,
                         call->envelope.method);
    const struct schema *schema = call->method->request();
    call->request = arena_alloc(&call->arena, schema->size);
    return codec_decode(schema, call->envelope.body, call->request, &call->arena, error) ||
           error_wrap(error, "bad request for %s", call->method->name);
}

static void on_call(void *context)
{
    struct call_server *server = context;
    struct call *call = memory_zeroed(sizeof *call);
    call->server = server;
    struct blob bytes;
    struct error error;
    if (!ipc_receive(server->socket, &call->sender, &bytes, &call->arena)) {
        call_free(call);
    } else if (decode(call, bytes, &error)) {
        events_tap(server->events, "call", &call->envelope, call->method->request());
        log_job(call->envelope.job);
        log_debug("call: %s", call->method->name);
        server->dispatch(server->context, call->method, call);
        log_job(NULL);
    } else {
        if (log_allow(&server->refusals))
            log_warn("refused a call: %s", error.text);
        /* Decoding may have stopped at a field that is over its limit: echo only the id. */
        call->envelope = (struct msg_envelope){.id = call->envelope.id};
        call_fail(call, &error);
    }
}

struct call_server *call_server_open(struct ipc *ipc, struct loop *loop, struct events *events,
                                     const char *service,
                                     void (*dispatch)(void *, const struct method *, struct call *),
                                     void *context, struct error *error)
{
    void *socket = ipc_socket(ipc, ZMQ_ROUTER, true, service, "calls", error);
    if (!socket)
        return NULL;
    struct call_server *server = memory_zeroed(sizeof *server);
    *server = (struct call_server){.loop = loop,
                                   .events = events,
                                   .service = service,
                                   .socket = socket,
                                   .dispatch = dispatch,
                                   .context = context};
    loop_watch_socket(loop, socket, on_call, server);
    return server;
}

void call_server_close(struct call_server *server)
{
    zmq_close(server->socket);
    free(server);
}
