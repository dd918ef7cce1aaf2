#include "services/transfer/server/http.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "services/transfer/server/inbound.h"
#include "services/transfer/server/web_get.h"
#include "services/transfer/server/web_put.h"

static bool exchange(const struct web_request *request, struct error *error)
{
    const struct msg_handoff *handoff = request->handoff;
    bool putting = strcmp(handoff->kind, "put") == 0, ok;
    struct arena arena = {0};
    struct web_exchange self = {
        .request = request,
        .query = {request->ctx->home, request->config, handoff->peer, &arena},
        .area.root = -1,
        .block = memory_resize(NULL, 1, WEB_BLOCK_SIZE),
        .error = error};
    folder_init(&self.folder, -1);
    if (request->fd >= 0 && (putting ? handoff->may_write : handoff->may_read))
        ok = putting ? web_put(&self) : web_get(&self);
    else
        ok = error_set(error, FAULT_UNTRUSTED, "the ticket does not allow this") ||
             web_exchange_fail(&self, 403);
    folder_free(&self.folder);
    if (self.area.root >= 0)
        close(self.area.root);
    free(self.block);
    arena_free(&arena);
    return ok;
}

void web_serve(void *argument)
{
    struct inbound *inbound = argument;
    const struct msg_handoff *handoff = &inbound->handoff;
    struct msg_job_request request = {.id = inbound_job_id(inbound, handoff->job),
                                      .action = handoff->kind,
                                      .peer = handoff->peer,
                                      .remote = handoff->path};
    struct error error;
    log_job(request.id);
    struct job *job = inbound_new_job(inbound, &request, &error);
    if (job && job_table_add(inbound->table, job, &error)) {
        struct link_stats *stats = inbound_link_stats(inbound, job);
        _Atomic uint64_t *moved = job->action == ACTION_PUT ? &stats->received : &stats->sent;
        job_set_waiting(job, NULL);
        link_stats_enter(stats);
        bool ok =
            exchange(&(struct web_request){inbound->ctx, job->config, handoff, inbound->connection,
                                           inbound->fd, &job->stopped, moved},
                     &error);
        stats->streams--;
        job_set_tally(job, &(struct msg_tally){.counted = true,
                                               .files = 1,
                                               .bytes = *moved,
                                               .files_done = 1,
                                               .bytes_done = *moved,
                                               .failed = !ok});
        job_end(job, ok ? NULL : &error);
    } else {
        log_warn("refused a request from %s: %s", handoff->peer, error.text);
    }
    if (job)
        job_release(job);
    inbound_free(inbound);
}
