#include "services/transfer/offload/folder_client.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/clock.h"
#include "proto/features.h"
#include "services/transfer/client/connector.h"
#include "services/transfer/client/link_monitor.h"

#define TICK_MS 100
#define AGAIN_MS 250
#define LOCKED_MS 15000 /* for another job to finish with the folder, or to show whose it is */

struct client {
    const char *peer;
    struct folder_call *call;
    struct connector connector;
    struct stream *stream;
    bool welcomed; /* on this stream */
    bool answered; /* so the error is the peer's word, and not the wire's */
    struct error *error;
};

static bool lost(struct client *client)
{
    *client->error = client->stream->error;
    return false;
}

static bool take_fault(struct client *client, uint64_t fault, uint64_t cause, const char *reason)
{
    /* FAULT_DOWN says that its transfer is stopping, and the next one can be asked. */
    client->answered = fault != FAULT_DOWN;
    error_set(client->error, fault && fault <= FAULT_DOWN ? (enum fault)fault : FAULT_FAILED, "%s",
              reason);
    return error_because(client->error, cause < CAUSES ? (enum cause)cause : CAUSE_OTHER);
}

static bool greet(struct client *client)
{
    struct folder_call *call = client->call;
    struct msg_frame_welcome welcome;
    struct msg_frame_job opening = {.version = FRAME_VERSION,
                                    .id = call->job->request.id,
                                    .action = job_action_name(call->action),
                                    .remote = call->path};
    features_offer(FEATURE_HASH_LISTS, &opening.terms, &call->arena);
    if (!connector_greet(client->stream, &opening, 2 * CONNECTOR_TIMEOUT_MS, &welcome,
                         client->error))
        return false;
    client->welcomed = welcome.standing == STANDING_JOINED;
    return client->welcomed || take_fault(client, welcome.fault, welcome.cause, welcome.reason);
}

/* Sends the entries from `*next` on that fit one frame. */
static bool send_batch(struct client *client, size_t *next)
{
    const struct folder_call *call = client->call;
    struct buffer batch = {0};
    for (size_t weight = 0; *next < call->entries.count && weight < FOLDER_CALL_BATCH_BYTES;
         ++*next) {
        const struct inventory_entry *entry = &call->entries.entries[*next];
        struct msg_card_entry out = {
            .path = entry->path,
            .type = entry->type,
            .size = entry->size,
            .mtime = entry->modified.tv_sec,
            .kinds = entry->hashes.kinds,
            .hashes = {entry->hashes.bytes, hash_size(entry->hashes.kinds)}};
        buffer_add(&batch, &out, sizeof out);
        weight += folder_call_weight(strlen(entry->path));
    }
    struct msg_frame_folder frame = {
        .entries = {(void *)batch.data, batch.size / sizeof(struct msg_card_entry)},
        .question = call->question,
        .last = *next == call->entries.count};
    if (call->action == ACTION_VERIFY)
        frame.tally = call->observer->tally;
    stream_put(client->stream, FRAME_FOLDER, &frame);
    buffer_free(&batch);
    client->stream->heard = clock_ns(); /* the peer says nothing until it has them all */
    return (stream_flush(client->stream) || lost(client)) &&
           observer_tick(call->observer, client->error);
}

static bool send_question(struct client *client)
{
    size_t next = 0;
    do {
        if (!send_batch(client, &next))
            return false;
    } while (next < client->call->entries.count);
    return true;
}

static void take_news(struct client *client, const struct msg_frame_folder *news)
{
    struct observer *observer = client->call->observer;
    for (size_t i = 0; i < news->notes.count; i++) {
        struct msg_job_note note = news->notes.items[i];
        note.kind = job_note_kind_name(NOTE_ERROR);
        observer->note(observer, &note);
    }
    observer->tally = news->tally;
}

static bool idle(struct client *client, struct link_monitor *monitor)
{
    struct stream *stream = client->stream;
    struct control_target target = connector_target(&client->connector);
    if (!link_monitor_check(monitor, &target, channel_progress(stream->channel), clock_ms(),
                            STREAM_OVERLAY_SILENCE_MS))
        return error_set(client->error, FAULT_UNREACHABLE, "lost %s (%s)", client->connector.link,
                         client->connector.interface);
    if (clock_ns() - stream->heard > (int64_t)STREAM_SILENCE_MS * 1000000)
        return error_fail(client->error, CAUSE_TIMED_OUT, "transfer there is silent");
    channel_wait(stream->channel, stream->want, false, stream->wakeup, TICK_MS);
    return true;
}

static bool pulse(struct client *client, int64_t *pulsed)
{
    if (clock_ms() - *pulsed < STREAM_PULSE_MS)
        return true;
    *pulsed = clock_ms();
    stream_put(client->stream, FRAME_PULSE, &(struct msg_frame_pulse){0});
    return stream_flush(client->stream) || lost(client);
}

static bool await_answer(struct client *client, struct link_monitor *monitor)
{
    struct folder_call *call = client->call;
    for (int64_t pulsed = clock_ms(); observer_tick(call->observer, client->error);) {
        struct frame frame;
        int got = stream_next(client->stream, &frame);
        if (got < 0 || (got && frame.type != FRAME_FOLDER && !stream_out_of_turn(client->stream)))
            return lost(client);
        if (got)
            take_news(client, &frame.as.folder);
        if (got && frame.as.folder.last) {
            const struct msg_folder_answer *answer = &frame.as.folder.answer;
            schema_copy(schema_folder_answer(), &call->answer, answer, &call->arena);
            return !answer->fault ||
                   take_fault(client, answer->fault, answer->cause, answer->reason);
        }
        if (!pulse(client, &pulsed) || (!got && !idle(client, monitor)))
            return false;
    }
    return false;
}

static bool ask(struct client *client)
{
    struct job *job = client->call->job;
    struct link_monitor monitor;
    client->welcomed = client->answered = false;
    if (!connector_find(job->ctx, client->peer, &client->connector, client->error))
        return false;
    client->stream = connector_dial(job->ctx, &client->connector, job->request.id, -1,
                                    CONNECTOR_TIMEOUT_MS, client->error);
    if (!client->stream)
        return false;
    link_monitor_start(&monitor, client->connector.rtt_ms, clock_ms());
    bool ok = greet(client) && send_question(client) && await_answer(client, &monitor);
    link_monitor_stop(&monitor);
    stream_free(client->stream);
    return ok;
}

static bool pause_briefly(struct observer *observer, struct error *error)
{
    clock_sleep_ms(AGAIN_MS);
    return observer_tick(observer, error);
}

static void tell_of_wait(struct client *client)
{
    char text[ERROR_TEXT_MAX + 2 * LIMIT_NAME];
    struct observer *observer = client->call->observer;
    snprintf(text, sizeof text, "waiting for %s: %s", client->peer, client->error->text);
    observer->note(observer,
                   &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ROUTE), .reason = text});
}

/* The wait counts from the last time that the peer got further. */
static bool ask_until_answered(struct client *client, bool begun)
{
    const struct job *job = client->call->job;
    struct observer *observer = client->call->observer;
    struct error *error = client->error;
    uint64_t furthest = observer->tally.files_done;
    for (int64_t since = clock_ms(), told = 0; !ask(client);) {
        if (client->answered || observer->stopped || error->fault == FAULT_UNTRUSTED ||
            error->fault == FAULT_USAGE)
            return false;
        if ((client->welcomed && !begun) || observer->tally.files_done > furthest) {
            furthest = observer->tally.files_done;
            since = clock_ms();
            begun = true;
        }
        uint64_t allowed = begun ? (uint64_t)job_retry_ms(job) : job->request.start_ms;
        if ((uint64_t)(clock_ms() - since) >= allowed) {
            error->fault = FAULT_UNREACHABLE;
            return error_because(error, CAUSE_UNREACHABLE);
        }
        if (told != since)
            tell_of_wait(client);
        told = since;
        if (!pause_briefly(observer, error))
            return false;
    }
    return true;
}

bool folder_client_call(const char *peer, struct folder_call *call, bool begun, struct error *error)
{
    struct client client = {.peer = peer, .call = call, .error = error};
    for (int64_t until = clock_ms() + LOCKED_MS;; begun = true) {
        call->answer = (struct msg_folder_answer){0};
        if (*peer ? ask_until_answered(&client, begun) : folder_call_run(call, error))
            return true;
        if (error->cause != CAUSE_LOCKED || clock_ms() > until ||
            !pause_briefly(call->observer, error))
            return false;
    }
}
