/* A stream or an HTTP request that the gateway has admitted and handed over, and the job that it
 * becomes. For one thread. */
#pragma once

#include "services/transfer/registry.h"

struct arrival {
    struct site *site;
    struct registry *registry;
    struct arena arena;
    struct msg_handoff handoff;
    int connection, fd; /* see lib/handoff.h; each is closed with the arrival, unless it is -1 */
};

void arrival_free(struct arrival *arrival);

/* Reads the peers afresh: the gateway may not yet have heard that this one was removed. */
bool arrival_is_paired(struct arrival *arrival, struct error *error);
/* The id that the peer gave its job; or one made up, as a job with none could not be cancelled. */
const char *arrival_job_id(struct arrival *arrival, const char *given);
/* Fails unless the peer is paired. The job is not yet in the registry. */
struct job *arrival_new_job(struct arrival *arrival, const struct msg_job_request *request,
                            struct error *error);
/* The job's meter for the wire that it arrived on; NULL past LIMIT_JOB_WIRES. */
struct meter *arrival_meter(const struct arrival *arrival, struct job *job);
