#include "services/transfer/handoff_server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/ipc/handoff.h"
#include "lib/os/socket.h"
#include "services/transfer/client/job_runner.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/server/acceptor.h"
#include "services/transfer/server/http.h"

#define ATTACH_MS 5000
#define ACCEPT_RETRY_MS 100

/* A connection that has sent nothing yet, a job whose command has not attached, or both once it
 * has. */
struct handoff_client {
    LIST_ENTRY(handoff_client) link;
    struct handoff_server *server;
    int connection;  /* or -1 */
    struct job *job; /* or NULL */
    bool paused;     /* as its user wants it */
    bool running;    /* the job has been given a thread */
};

struct handoff_server {
    struct context *ctx;
    struct job_table *table;
    int listener;
    LIST_HEAD(, handoff_client) clients;
    struct log_limit complaints;
};

static void remove_client(void *context)
{
    struct handoff_client *client = context;
    struct loop *loop = client->server->ctx->loop;
    struct error error;
    loop_cancel(loop, remove_client, client);
    if (client->connection >= 0) {
        loop_unwatch(loop, client->connection);
        close(client->connection);
    }
    if (client->job) {
        client->job->paused = false;
        if (client->job->attached && !client->server->ctx->stopping)
            job_record_set_paused(client->job, false);
        if (client->job->attached)
            job_cancel(client->job, "its command has ended");
        else /* The command may only be paused, and will then start the job again. */
            job_stop(client->job, FAULT_DOWN, "its command did not attach in time");
        if (!client->running && job_is_stopped(client->job, &error))
            job_end(client->job, &error);
        job_release(client->job);
    }
    LIST_REMOVE(client, link);
    free(client);
}

static struct handoff_client *add_client(struct handoff_server *server, int connection,
                                         struct job *job)
{
    struct handoff_client *client = memory_zeroed(sizeof *client);
    *client = (struct handoff_client){.server = server, .connection = connection, .job = job};
    LIST_INSERT_HEAD(&server->clients, client, link);
    loop_after(server->ctx->loop, ATTACH_MS, remove_client, client);
    job_table_trim(server->table);
    return client;
}

/* True if the request has made a job already. One that expired before its command attached has done
 * nothing, and is made anew as it was. */
static bool is_repeat(struct handoff_server *server, struct msg_job_request *request)
{
    struct job *job = job_table_find_command(server->table, request->id);
    if (!job)
        return false;
    struct error error;
    bool expired = !job->attached && job_has_ended(job, &error) && error.fault == FAULT_DOWN;
    bool same = job->action == job_action(request->action) &&
                strcmp(job->request.peer, request->peer) == 0 &&
                strcmp(job->request.remote, request->remote) == 0;
    if (expired)
        request->again = job->request.again;
    job_release(job);
    return same && !expired;
}

void handoff_server_start_job(struct handoff_server *server, struct call *call)
{
    struct msg_job_request request = *(const struct msg_job_request *)call_request(call);
    if (is_repeat(server, &request)) {
        call_reply(call, NULL);
        return;
    }
    struct error error;
    struct config *config = job_table_config(server->table);
    struct job *job = job_new(server->ctx, config, &request, &error);
    config_release(config);
    if (job && job_table_add(server->table, job, &error)) {
        job->paused = job_record_is_paused(job);
        add_client(server, -1, job_hold(job))->paused = job->paused;
        call_reply(call, NULL);
    } else {
        call_fail(call, &error);
    }
    if (job)
        job_release(job);
}

void handoff_server_wait_job(struct handoff_server *server, struct call *call)
{
    const struct msg_job_wait *request = call_request(call);
    struct job *job = job_table_find_command(server->table, request->id);
    if (job) {
        job_events_wait(job, call, request->seen);
        job_release(job);
    } else {
        struct error error;
        error_set(&error, FAULT_DOWN, "transfer has no job %s; it may have restarted", request->id);
        call_fail(call, &error);
    }
}

static struct handoff_client *client_of(struct handoff_server *server, const struct job *job)
{
    struct handoff_client *client;
    LIST_FOREACH (client, &server->clients, link) {
        if (client->job == job)
            break;
    }
    return client;
}

static bool run_job(struct handoff_client *client, struct error *error)
{
    struct job *job = job_hold(client->job);
    job->paused = false;
    client->running = context_spawn(client->server->ctx, "job", job_runner_run, job, error);
    if (client->running) {
        keep_awake_notice(&client->server->table->awake);
    } else {
        job->paused = client->paused;
        job_release(job);
    }
    return client->running;
}

/* The job has no thread to end it. */
static void end_paused(struct handoff_client *client, const struct error *error)
{
    client->job->paused = client->paused = false;
    client->running = true;
    job_end(client->job, error);
}

void handoff_server_cancel(struct handoff_server *server, struct job *job, const char *reason)
{
    struct handoff_client *client = client_of(server, job);
    struct error error;
    job->paused = false;
    job_cancel(job, reason);
    if (client && client->paused && !client->running && job->attached &&
        job_is_stopped(job, &error))
        end_paused(client, &error);
    else if (client)
        client->paused = false;
}

bool handoff_server_set_paused(struct handoff_server *server, struct job *job, bool paused,
                               struct error *error)
{
    struct handoff_client *client = client_of(server, job);
    if (job->accepted)
        return error_set(error, FAULT_USAGE, "%s began job %s, so it is paused and resumed there",
                         job->request.peer, job->request.id);
    if (!client || job->request.pipe || job->action == ACTION_LS || job->action == ACTION_BENCH)
        return error_set(error, FAULT_USAGE,
                         "job %s cannot be paused, as it could not go on from where it was",
                         job->request.id);
    if (!paused && client->paused && !client->running && job->attached && !run_job(client, error))
        return false;
    job_record_set_paused(job, paused);
    client->paused = paused;
    if (!client->running)
        job->paused = paused;
    else if (paused && !job->stopped)
        job_table_pause(job);
    return true;
}

/* A job that has not begun, with the progress of the one that was paused. */
static struct job *successor_of(struct handoff_server *server, struct job *old, struct error *error)
{
    struct arena arena = {0};
    struct msg_job progress;
    struct msg_job_request request = old->request;
    request.again = false;
    struct job *job = job_new(server->ctx, old->config, &request, error);
    if (!job)
        return NULL;
    pthread_mutex_lock(&old->lock);
    job_describe(old, &progress, &arena);
    pthread_mutex_unlock(&old->lock);
    job_record_carry(job, &progress);
    arena_free(&arena);
    job->paused = job->attached = true;
    job_events_tell(
        job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_RESTART),
                                    .reason = "paused; `fourwire resume` lets the job go on"});
    if (job_table_add(server->table, job, error))
        return job;
    job_release(job);
    return NULL;
}

bool handoff_server_job_ended(struct handoff_server *server, struct job *job)
{
    struct handoff_client *client = client_of(server, job);
    struct error error;
    if (!client || !job->paused)
        return false;
    bool by_pause = job_has_ended(job, &error) && error.cause == CAUSE_CANCELLED;
    struct job *successor = by_pause ? successor_of(server, job, &error) : NULL;
    if (!successor) {
        job->paused = client->paused = false;
        return false;
    }
    client->job = successor;
    client->running = false;
    job_table_forget(server->table, job);
    job_release(job);
    if (!client->paused && !run_job(client, &error))
        end_paused(client, &error);
    return true;
}

static bool attach(struct handoff_server *server, struct inbound *inbound, struct error *error)
{
    struct handoff_client *client;
    LIST_FOREACH (client, &server->clients, link) {
        if (client->job && client->connection < 0 &&
            strcmp(client->job->request.id, inbound->handoff.job) == 0)
            break;
    }
    if (!client || client->job->request.pipe != (inbound->fd >= 0))
        return error_set(error, FAULT_USAGE, "no job is waiting for that command");
    client->job->pipe = inbound->fd;
    if (!client->paused && !run_job(client, error))
        return false;
    /* The command says nothing more, so anything readable means that it has gone. */
    client->job->attached = true;
    client->connection = inbound->connection;
    loop_cancel(server->ctx->loop, remove_client, client);
    loop_watch(server->ctx->loop, client->connection, remove_client, client);
    inbound->connection = inbound->fd = -1;
    inbound_free(inbound);
    return true;
}

/* On success, takes `inbound` over. */
static bool dispatch(struct handoff_server *server, struct inbound *inbound, struct error *error)
{
    const char *kind = inbound->handoff.kind;
    if (strcmp(kind, "attach") == 0)
        return attach(server, inbound, error);
    bool stream = strcmp(kind, "stream") == 0 && inbound->fd >= 0;
    if (!stream && strcmp(kind, "put") != 0 && strcmp(kind, "get") != 0)
        return error_set(error, FAULT_USAGE, "'%s' is not a kind of handoff", kind);
    return context_spawn_for_peer(server->ctx, inbound->handoff.tls_sha256,
                                  stream ? acceptor_serve : http_serve, inbound, error);
}

static void on_first_message(void *context)
{
    struct handoff_client *client = context;
    struct handoff_server *server = client->server;
    struct inbound *inbound = memory_zeroed(sizeof *inbound);
    *inbound =
        (struct inbound){.ctx = server->ctx, .table = server->table, .connection = -1, .fd = -1};
    struct error error;
    bool ok = handoff_receive(client->connection, schema_handoff(), &inbound->handoff, &inbound->fd,
                              &inbound->arena, &error);
    if (!ok && error.cause == CAUSE_WOULD_BLOCK) {
        inbound_free(inbound);
        return;
    }
    loop_unwatch(server->ctx->loop, client->connection);
    inbound->connection = client->connection;
    client->connection = -1;
    remove_client(client);
    if (!ok || !dispatch(server, inbound, &error)) {
        if (log_allow(&server->complaints))
            log_warn("refused a handoff: %s", error.text);
        inbound_free(inbound);
    }
}

static void on_connection(void *context);

static void listen_again(void *context)
{
    struct handoff_server *server = context;
    loop_watch(server->ctx->loop, server->listener, on_connection, server);
}

static void on_connection(void *context)
{
    struct handoff_server *server = context;
    struct loop *loop = server->ctx->loop;
    int connection = socket_accept(server->listener, NULL);
    if (connection >= 0) {
        loop_watch(loop, connection, on_first_message, add_client(server, connection, NULL));
    } else if (errno == EMFILE || errno == ENFILE) {
        loop_unwatch(loop, server->listener);
        loop_after(loop, ACCEPT_RETRY_MS, listen_again, server);
    }
}

struct handoff_server *handoff_server_open(struct context *ctx, struct job_table *table,
                                           struct error *error)
{
    int listener = handoff_listen(ctx->ipc, error);
    if (listener < 0)
        return NULL;
    struct handoff_server *server = memory_zeroed(sizeof *server);
    *server = (struct handoff_server){.ctx = ctx, .table = table, .listener = listener};
    job_record_sweep(ctx->home);
    listen_again(server);
    return server;
}

void handoff_server_close(struct handoff_server *server)
{
    for (struct handoff_client *client = LIST_FIRST(&server->clients), *next; client;
         client = next) {
        next = LIST_NEXT(client, link);
        remove_client(client);
    }
    close(server->listener);
    free(server);
}
