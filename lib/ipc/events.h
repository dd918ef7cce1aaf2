/* Events between services. The publisher keeps the newest of each event and sends it again when
 * anyone subscribes, so a subscriber gets a snapshot first, and another after either side restarts.
 * For one thread. */
#pragma once

#include "lib/ipc/ipc.h"
#include "lib/os/loop.h"

#define EVENTS_TAP_TOPIC "tap"

struct events;
/* `body` is the event's message, valid during the call. */
typedef void events_fn(void *context, const void *body);

struct events *events_open(struct ipc *ipc, struct loop *loop, const char *service,
                           struct error *error);
void events_close(struct events *events);
void events_publish(struct events *events, const struct event *event, const void *body);
bool events_subscribe(struct events *events, const struct event *event, events_fn *fn,
                      void *context, struct error *error);

/* Publishes a copy of a message, with its secrets hidden, if a tap is listening. */
void events_tap(struct events *events, const char *kind, const struct msg_envelope *envelope,
                const struct schema *schema);
