#include "services/transfer/maintenance.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "proto/features.h"
#include "services/transfer/client/connector.h"
#include "services/transfer/disk/partials.h"
#include "services/transfer/disk/trash_admin.h"
#include "services/transfer/server/acceptor.h"

struct task {
    struct context *ctx;
    struct config *config;
    struct call *call; /* NULL for housekeeping */
    int cancel;
    struct arena arena;
    struct share_query query; /* the owner's */
    union {
        struct msg_partials partials;
        struct msg_ticket_text ticket;
        struct msg_peer_status status;
        struct msg_share_result result;
        struct msg_share_problems shares;
        struct msg_trash_versions versions;
        struct msg_trash_restored restored;
        struct msg_trash_emptied emptied;
    } reply;
};

static struct msg_share_problems share_problems(struct task *task, bool with_inbox)
{
    size_t count;
    const struct share_status *shares = share_survey(&task->query, &count);
    struct strings found = {.items =
                                (const char **)arena_alloc(&task->arena, count * sizeof(char *))};
    size_t withheld = 0;
    for (size_t i = 0; i < count; i++) {
        if (!shares[i].problem || !(shares[i].share || with_inbox))
            continue;
        size_t place = shares[i].withheld ? withheld++ : found.count;
        found.items[found.count++] = found.items[place];
        found.items[place] = shares[i].problem;
    }
    return (struct msg_share_problems){found, withheld};
}

static void keep_house(struct task *task)
{
    struct strings problems = share_problems(task, true).problems;
    for (size_t i = 0; i < problems.count; i++)
        log_warn("%s", problems.items[i]);
    partials_sweep(task->ctx, task->config, PARTIALS_EXPIRE, &task->reply.partials, NULL);
    trash_expire(&task->query);
}

static bool fetch_ticket(struct task *task, const struct msg_peer_name *name, struct error *error)
{
    struct connector connector;
    char *ticket = arena_alloc(&task->arena, LIMIT_TICKET + 1);
    if (!connector_find(task->ctx, name->peer, &connector, error))
        return false;
    struct control_target target = connector_target(&connector);
    task->reply.ticket.ticket = ticket;
    return context_ticket(task->ctx, &target, NULL, true, ticket, error);
}

/* For a request that the welcome answers. */
static bool ask_peer(struct task *task, const char *peer, const struct msg_frame_job *job_frame,
                     int timeout_ms, struct msg_frame_welcome *out, struct error *error)
{
    struct connector connector;
    struct stream *stream =
        connector_find(task->ctx, peer, &connector, error)
            ? connector_dial(task->ctx, &connector, NULL, task->cancel, CONNECTOR_TIMEOUT_MS, error)
            : NULL;
    if (!stream)
        return false;
    struct msg_frame_welcome welcome;
    bool ok = connector_greet(stream, job_frame, timeout_ms, &welcome, error);
    if (ok)
        schema_copy(schema_frame_welcome(), out, &welcome, &task->arena);
    stream_free(stream);
    return ok;
}

static bool inspect(struct task *task, const struct msg_peer_name *name, struct error *error)
{
    if (!*name->peer) {
        acceptor_inspect(task->ctx, task->config, &task->reply.status, &task->arena);
        return true;
    }
    struct msg_frame_job job_frame = {.version = FRAME_VERSION, .action = "inspect"};
    struct msg_frame_welcome welcome = {0};
    bool ok = ask_peer(task, name->peer, &job_frame, CONNECTOR_TIMEOUT_MS, &welcome, error);
    task->reply.status = welcome.status;
    return ok;
}

static bool manage(struct task *task, const struct msg_share_operation *operation,
                   struct error *error)
{
    struct msg_frame_job job_frame = {
        .version = FRAME_VERSION, .action = "manage", .operation = *operation};
    struct msg_frame_welcome welcome;
    job_frame.operation.peer = NULL;
    features_offer(FEATURE_MANAGE, &job_frame.terms, &task->arena);
    int timeout_ms = operation->recursive ? LIMIT_MANAGE_MS : STREAM_SILENCE_MS;
    if (!ask_peer(task, operation->peer, &job_frame, timeout_ms, &welcome, error))
        return false;
    task->reply.result = welcome.result;
    if (welcome.standing == STANDING_FINISHED)
        return true;
    error_set(error, welcome.fault == FAULT_UNTRUSTED ? FAULT_UNTRUSTED : FAULT_FAILED, "on %s: %s",
              operation->peer, welcome.reason);
    return error_because(error, welcome.cause < CAUSES ? (enum cause)welcome.cause : CAUSE_OTHER);
}

static bool fill_reply(struct task *task, struct error *error)
{
    const struct method *method = call_method(task->call);
    const void *request = call_request(task->call);
    if (method == &method_transfer_ticket)
        return fetch_ticket(task, request, error);
    if (method == &method_transfer_manage)
        return manage(task, request, error);
    if (method == &method_transfer_inspect)
        return inspect(task, request, error);
    if (method == &method_transfer_trash_list)
        return trash_list(&task->query, request, &task->reply.versions, error);
    if (method == &method_transfer_trash_restore)
        return trash_restore(&task->query, request, &task->reply.restored, error);
    if (method == &method_transfer_trash_empty)
        return trash_empty(&task->query, &task->reply.emptied, error);
    if (method == &method_transfer_shares) {
        task->reply.shares = share_problems(task, false);
        return true;
    }
    bool clear = ((const struct msg_partials_query *)request)->clear;
    partials_sweep(task->ctx, task->config, clear ? PARTIALS_CLEAR : PARTIALS_LIST,
                   &task->reply.partials, &task->arena);
    return true;
}

static void run_task(void *context)
{
    struct task *task = context;
    struct error error;
    if (!task->call)
        keep_house(task);
    else if (fill_reply(task, &error))
        call_reply(task->call, &task->reply);
    else
        call_fail(task->call, &error);
    context_count_task(task->ctx, false);
}

static void free_task(void *context)
{
    struct task *task = context;
    config_release(task->config);
    arena_free(&task->arena);
    free(task);
}

void maintenance_start(struct workqueue *queue, struct context *ctx, struct config *config,
                       struct call *call)
{
    struct task *task = memory_zeroed(sizeof *task);
    *task = (struct task){ctx, config_hold(config), call, *workqueue_cancel_fd(queue),
                          .query = {ctx->home, config, NULL, &task->arena}};
    context_count_task(ctx, true);
    workqueue_run(queue, run_task, free_task, task);
}
