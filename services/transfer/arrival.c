#include "services/transfer/arrival.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/text.h"

void arrival_free(struct arrival *arrival)
{
    if (arrival->connection >= 0)
        close(arrival->connection);
    if (arrival->fd >= 0)
        close(arrival->fd);
    arena_free(&arrival->arena);
    free(arrival);
}

bool arrival_is_paired(struct arrival *arrival, struct error *error)
{
    struct peers peers;
    return peers_load(arrival->site->home, &peers, &arrival->arena, error) &&
           (peers_by_key(&peers, arrival->handoff.tls_sha256) ||
            error_set(error, FAULT_UNTRUSTED, "the two nodes are not paired"));
}

const char *arrival_job_id(struct arrival *arrival, const char *given)
{
    if (*given)
        return given;
    char *id = arena_alloc(&arrival->arena, JOB_ID_DIGITS + 1);
    text_random_hex(id, JOB_ID_DIGITS + 1);
    return id;
}

struct job *arrival_new_job(struct arrival *arrival, const struct msg_job_request *request,
                            struct error *error)
{
    if (!arrival_is_paired(arrival, error))
        return NULL;
    struct config *config = registry_config(arrival->registry);
    struct job *job = job_new(arrival->site, config, request, error);
    config_release(config);
    if (job) {
        job->accepted = true;
        job->tls_sha256 = arena_text(&job->arena, arrival->handoff.tls_sha256);
        log_info("%s by %s%s%s", request->action, request->peer, *request->remote ? ": " : "",
                 request->remote);
    }
    return job;
}

struct meter *arrival_meter(const struct arrival *arrival, struct job *job)
{
    const struct msg_handoff *handoff = &arrival->handoff;
    struct meter *meter;
    job_wire(job,
             &(struct msg_job_wire){.kind = handoff->route,
                                    .link = handoff->link,
                                    .interface = handoff->interface,
                                    .tls = handoff->tls},
             &meter);
    return meter;
}
