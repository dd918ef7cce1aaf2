#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

#include "cli/command.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "lib/ipc/events.h"
#include "proto/codec.h"
#include "proto/jsonform.h"

struct tap {
    struct invocation *invocation;
    zmq_pollitem_t items[STACK_SIZE + 1];
    int count;
};

static bool listen_to(struct tap *tap, const char *service)
{
    struct invocation *self = tap->invocation;
    void *socket = ipc_socket(self->ipc, ZMQ_SUB, false, service, "events", &self->error);
    if (!socket)
        return false;
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, EVENTS_TAP_TOPIC, strlen(EVENTS_TAP_TOPIC));
    tap->items[tap->count++] = (zmq_pollitem_t){.socket = socket, .events = ZMQ_POLLIN};
    if (!ipc_instance(self->ipc, service))
        command_warn("%s is not running; its messages will show when it is", service);
    return true;
}

static const char *time_of_day(struct arena *arena)
{
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &parts);
    return arena_format(arena, "%02d:%02d:%02d.%03ldZ", parts.tm_hour, parts.tm_min, parts.tm_sec,
                        now.tv_nsec / 1000000);
}

static void print_json(struct invocation *self, const struct msg_tapped *copy, const char *time)
{
    json_t *line = jsonform_encode(schema_tapped(), copy, true);
    json_object_del(line, "json");
    json_object_set_new(line, "time", json_string(time));
    json_object_set_new(line, "body", json_loads(copy->json, JSON_DECODE_ANY, NULL));
    command_print_json(self, line);
}

static void print_text(const struct msg_tapped *copy, const char *time, struct arena *arena)
{
    const char *job = *copy->job ? arena_format(arena, " job=%s", copy->job) : "";
    puts(text_printable(arena, arena_format(arena, "%s %-10s %-5s %s #%" PRIu64 "%s %s", time,
                                            copy->service, copy->kind, copy->method, copy->id, job,
                                            copy->json)));
}

static void show_next(struct invocation *self, void *socket)
{
    struct arena arena = {0};
    struct blob topic, bytes;
    struct msg_envelope envelope;
    struct msg_tapped copy;
    struct error error;
    if (ipc_receive(socket, &topic, &bytes, &arena)) {
        if (!ipc_unseal(bytes, &envelope, &arena, &error) ||
            !codec_decode(schema_tapped(), envelope.body, &copy, &arena, &error))
            command_warn("%s", error.text);
        else if (self->json)
            print_json(self, &copy, time_of_day(&arena));
        else
            print_text(&copy, time_of_day(&arena), &arena);
    }
    arena_free(&arena);
}

static bool listen_to_all(struct tap *tap)
{
    for (size_t i = 0; i < STACK_SIZE; i++) {
        bool absent = i == STACK_MESH && !ipc_instance(tap->invocation->ipc, stack_services[i]);
        if (!absent && !listen_to(tap, stack_services[i]))
            return false;
    }
    return !ipc_instance(tap->invocation->ipc, STACK_SUPERVISOR) ||
           listen_to(tap, STACK_SUPERVISOR);
}

static bool run(struct invocation *self)
{
    const char *only = self->arguments.count ? self->arguments.items[0] : NULL;
    struct ipc_caller caller;
    if ((only && !stack_check_name(only, &self->error)) || !command_caller(self, &caller))
        return false;
    struct tap tap = {.invocation = self};
    bool ok = only ? listen_to(&tap, only) : listen_to_all(&tap);
    while (ok && fflush(stdout) == 0) {
        if (zmq_poll(tap.items, tap.count, -1) <= 0)
            continue;
        for (int i = 0; i < tap.count; i++)
            show_next(self, tap.items[i].socket);
    }
    for (int i = 0; i < tap.count; i++)
        zmq_close(tap.items[i].socket);
    return ok;
}

const struct command command_debug_tap = {
    .name = "debug tap",
    .arguments = "[SERVICE]",
    .summary = "Watch the messages between services",
    .details = "Shows each call that a service receives, its reply, and each event that it "
               "publishes, until Ctrl-C. Tickets and invitations are hidden by the service itself.",
    .most = 1,
    .offer = OFFER_SERVICES,
    .run = run,
};
