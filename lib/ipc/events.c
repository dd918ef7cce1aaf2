#include "lib/ipc/events.h"

#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "proto/codec.h"
#include "proto/jsonform.h"

/* ZeroMQ silently drops what a subscriber that is 1,000 events behind cannot take, the newest
 * included. Subscribing again this often brings the newest once there is room. */
#define RENEW_EVENTS 100

struct newest {
    struct newest *next;
    const struct event *event;
    uint64_t sequence;
    struct buffer sealed;
};

struct subscription {
    struct subscription *next;
    struct ipc *ipc;
    const struct event *event;
    void *socket;
    events_fn *fn;
    void *context;
    uint64_t instance, sequence, received;
};

struct events {
    struct ipc *ipc;
    struct loop *loop;
    const char *service;
    void *socket;
    bool tapped;
    struct newest *newest;
    struct subscription *subscriptions;
};

static void send_topic(struct events *events, const char *topic, const struct buffer *sealed)
{
    zmq_send(events->socket, topic, strlen(topic), ZMQ_SNDMORE | ZMQ_DONTWAIT);
    zmq_send(events->socket, sealed->data, sealed->size, ZMQ_DONTWAIT);
}

/* XPUB reports every subscription (a 1, then the topic) and the last unsubscription (a 0). */
static void on_subscriber(void *context)
{
    struct events *events = context;
    struct arena arena = {0};
    struct blob notice, last;
    if (ipc_receive(events->socket, &notice, &last, &arena) && notice.size) {
        const char *topic = (const char *)notice.data + 1;
        if (strcmp(topic, EVENTS_TAP_TOPIC) == 0)
            events->tapped = notice.data[0];
        for (struct newest *newest = events->newest; newest; newest = newest->next) {
            if (notice.data[0] && strcmp(topic, newest->event->name) == 0)
                send_topic(events, topic, &newest->sealed);
        }
    }
    arena_free(&arena);
}

struct events *events_open(struct ipc *ipc, struct loop *loop, const char *service,
                           struct error *error)
{
    void *socket = ipc_socket(ipc, ZMQ_XPUB, true, service, "events", error);
    if (!socket)
        return NULL;
    zmq_setsockopt(socket, ZMQ_XPUB_VERBOSE, &(int){1}, sizeof(int));
    struct events *events = memory_zeroed(sizeof *events);
    *events = (struct events){.ipc = ipc, .loop = loop, .service = service, .socket = socket};
    loop_watch_socket(loop, socket, on_subscriber, events);
    return events;
}

void events_close(struct events *events)
{
    for (struct subscription *each = events->subscriptions, *next; each; each = next) {
        next = each->next;
        zmq_close(each->socket);
        free(each);
    }
    for (struct newest *each = events->newest, *next; each; each = next) {
        next = each->next;
        buffer_free(&each->sealed);
        free(each);
    }
    zmq_close(events->socket);
    free(events);
}

static json_t *tap_body(const struct msg_envelope *envelope, const struct schema *schema,
                        struct arena *arena)
{
    struct error error;
    void *body = arena_alloc(arena, schema->size);
    if (envelope->fault)
        return jsonform_string(envelope->error);
    if (!codec_decode(schema, envelope->body, body, arena, &error))
        return jsonform_string(error.text);
    return jsonform_encode(schema, body, true);
}

void events_tap(struct events *events, const char *kind, const struct msg_envelope *envelope,
                const struct schema *schema)
{
    if (!events->tapped)
        return;
    struct arena arena = {0};
    struct buffer sealed = {0};
    char *json = jsonform_line(tap_body(envelope, schema, &arena));
    struct msg_tapped copy = {events->service, kind,          envelope->method,
                              envelope->id,    envelope->job, json};
    ipc_seal((struct msg_envelope){.method = EVENTS_TAP_TOPIC}, schema_tapped(), &copy, &sealed);
    send_topic(events, EVENTS_TAP_TOPIC, &sealed);
    free(json);
    buffer_free(&sealed);
    arena_free(&arena);
}

void events_publish(struct events *events, const struct event *event, const void *body)
{
    struct newest *newest = events->newest;
    while (newest && newest->event != event)
        newest = newest->next;
    if (!newest) {
        newest = memory_zeroed(sizeof *newest);
        *newest = (struct newest){.next = events->newest, .event = event};
        events->newest = newest;
    }
    struct buffer encoded = {0};
    codec_encode(event->body(), body, &encoded);
    struct msg_envelope envelope = {.version = IPC_VERSION,
                                    .id = ++newest->sequence,
                                    .method = event->name,
                                    .body = {encoded.data, encoded.size}};
    newest->sealed.size = 0;
    codec_encode(schema_envelope(), &envelope, &newest->sealed);
    send_topic(events, event->name, &newest->sealed);
    events_tap(events, "event", &envelope, event->body());
    buffer_free(&encoded);
}

/* Each new subscription makes the publisher send its newest event again, to all subscribers. */
static bool is_repeat(struct subscription *subscription, uint64_t sequence)
{
    uint64_t instance = ipc_instance(subscription->ipc, subscription->event->service);
    bool repeat = instance == subscription->instance && sequence == subscription->sequence;
    subscription->instance = instance;
    subscription->sequence = sequence;
    return repeat;
}

static void on_event(void *context)
{
    struct subscription *subscription = context;
    const struct event *event = subscription->event;
    struct arena arena = {0};
    struct blob topic, bytes;
    struct msg_envelope envelope;
    struct error error;
    if (ipc_receive(subscription->socket, &topic, &bytes, &arena)) {
        if (++subscription->received % RENEW_EVENTS == 0)
            zmq_setsockopt(subscription->socket, ZMQ_SUBSCRIBE, event->name, strlen(event->name));
        void *body = arena_alloc(&arena, event->body()->size);
        if (!ipc_unseal(bytes, &envelope, &arena, &error) ||
            !codec_decode(event->body(), envelope.body, body, &arena, &error))
            log_warn("dropped an event from %s: %s", event->service, error.text);
        else if (strcmp(envelope.method, event->name) == 0 && !is_repeat(subscription, envelope.id))
            subscription->fn(subscription->context, body);
    }
    arena_free(&arena);
}

bool events_subscribe(struct events *events, const struct event *event, events_fn *fn,
                      void *context, struct error *error)
{
    void *socket = ipc_socket(events->ipc, ZMQ_SUB, false, event->service, "events", error);
    if (!socket)
        return false;
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, event->name, strlen(event->name));
    struct subscription *subscription = memory_zeroed(sizeof *subscription);
    *subscription = (struct subscription){.next = events->subscriptions,
                                          .ipc = events->ipc,
                                          .event = event,
                                          .socket = socket,
                                          .fn = fn,
                                          .context = context};
    events->subscriptions = subscription;
    loop_watch_socket(events->loop, socket, on_event, subscription);
    return true;
}
