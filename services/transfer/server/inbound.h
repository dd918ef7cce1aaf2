/* A stream or an HTTP request that the gateway has admitted and handed over, and the job that it
 * becomes. For one thread. */
#pragma once

#include "services/transfer/job/job_table.h"

struct inbound {
    struct context *ctx;
    struct job_table *table;
    struct arena arena;
    struct msg_handoff handoff;
    int connection, fd; /* see lib/ipc/handoff.h; inbound_free closes each, unless it is -1 */
};

void inbound_free(struct inbound *inbound);

/* Reads the peers afresh: the gateway may not yet have heard that this one was removed. */
bool inbound_is_paired(struct inbound *inbound, struct error *error);
/* The id that the peer gave its job; or one made up, as a job with none could not be cancelled. */
const char *inbound_job_id(struct inbound *inbound, const char *given);
/* Fails unless the peer is paired. The job is not yet in the job table. */
struct job *inbound_new_job(struct inbound *inbound, const struct msg_job_request *request,
                            struct error *error);
/* The job's counters for the wire that it arrived on; NULL past LIMIT_JOB_WIRES. */
struct link_stats *inbound_link_stats(const struct inbound *inbound, struct job *job);
