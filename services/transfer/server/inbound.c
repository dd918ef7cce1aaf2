#include "services/transfer/server/inbound.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/os/random.h"

void inbound_free(struct inbound *inbound)
{
    if (inbound->connection >= 0)
        close(inbound->connection);
    if (inbound->fd >= 0)
        close(inbound->fd);
    arena_free(&inbound->arena);
    free(inbound);
}

bool inbound_is_paired(struct inbound *inbound, struct error *error)
{
    struct peers peers;
    return peers_load(inbound->ctx->home, &peers, &inbound->arena, error) &&
           (peers_by_key(&peers, inbound->handoff.tls_sha256) ||
            error_set(error, FAULT_UNTRUSTED, "the two nodes are not paired"));
}

const char *inbound_job_id(struct inbound *inbound, const char *given)
{
    if (*given)
        return given;
    char *id = arena_alloc(&inbound->arena, JOB_ID_DIGITS + 1);
    random_hex(id, JOB_ID_DIGITS + 1);
    return id;
}

struct job *inbound_new_job(struct inbound *inbound, const struct msg_job_request *request,
                            struct error *error)
{
    if (!inbound_is_paired(inbound, error))
        return NULL;
    struct config *config = job_table_config(inbound->table);
    struct job *job = job_new(inbound->ctx, config, request, error);
    config_release(config);
    if (job) {
        job_accept(job, inbound->handoff.tls_sha256);
        log_info("%s by %s%s%s", request->action, request->peer, *request->remote ? ": " : "",
                 request->remote);
    }
    return job;
}

struct link_stats *inbound_link_stats(const struct inbound *inbound, struct job *job)
{
    const struct msg_handoff *handoff = &inbound->handoff;
    struct link_stats *stats;
    job_wire(job,
             &(struct msg_job_wire){.kind = handoff->route,
                                    .link = handoff->link,
                                    .interface = handoff->interface,
                                    .tls = handoff->tls},
             &stats);
    return stats;
}
