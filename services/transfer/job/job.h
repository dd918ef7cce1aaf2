/* The record of one job, at either end: what was asked, how far it is, and how it ended.
 * Counted, and safe from any thread; the fields above `lock` do not change once it runs. */
#pragma once

#include <sys/queue.h>

#include "services/transfer/common/context.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/stream/link_stats.h"

enum action {
    ACTION_SEND,
    ACTION_GET,
    ACTION_LS,
    ACTION_BENCH,
    ACTION_PUT,
    ACTION_UNKNOWN
};

struct job_wire {
    struct msg_job_wire facts;
    struct link_stats stats;
};

struct job {
    TAILQ_ENTRY(job) link; /* the registry's */
    atomic_uint holders;
    struct context *ctx;
    struct config *config;
    struct arena arena;
    struct msg_job_request request;
    enum action action;
    bool accepted;             /* the peer dialled */
    const char *tls_sha256;    /* if accepted, the peer's */
    struct session *session;   /* if accepted; freed with the job */
    struct manifest *manifest; /* may be NULL */
    int pipe;                  /* the command's, or -1 */
    atomic_bool pipe_used;     /* so the job cannot start over */
    atomic_bool stopped;       /* see job_stop */
    int wakeup;                /* wakes the job's own thread */

    pthread_mutex_t lock;
    int64_t started, ended; /* clock_ns; `ended` is 0 until then */
    const char *state;
    struct error error; /* why it waits, or was stopped, or failed */
    struct msg_tally tally;
    struct job_wire *wires[LIMIT_JOB_WIRES];
    size_t wire_count;
    struct job_events events;
    struct log_limit logged; /* rations the lines about single files */
    bool cancelled;
};

enum action job_action(const char *name);

/* Copies the request, and holds the config. */
struct job *job_new(struct context *ctx, struct config *config,
                    const struct msg_job_request *request, struct error *error);
struct job *job_hold(struct job *job);
void job_release(struct job *job);

/* Zeroed memory that lasts as long as the job. */
void *job_alloc(struct job *job, size_t size);

void job_ring(struct job *job);
/* For the job's own thread: sleeps until the bell rings or `ms` pass. */
void job_sleep(struct job *job, int ms);
int64_t job_retry_ms(const struct job *job);

/* Asks the job to end. With FAULT_DOWN, whoever began it may begin it again. The first reason
 * stands. */
void job_stop(struct job *job, enum fault fault, const char *reason);
void job_cancel(struct job *job, const char *reason);
/* True, with the reason, once job_stop was called. */
bool job_is_stopped(struct job *job, struct error *error);
/* `error` is NULL if it ran to its end; files may have failed even so. */
void job_end(struct job *job, const struct error *error);
/* True once it has ended; `error` is then what job_end was given, or has no fault. */
bool job_has_ended(struct job *job, struct error *error);

/* `reason` is NULL when it runs, else why it waits for a wire. */
void job_set_waiting(struct job *job, const char *reason);
/* It waits for a wire, and has not been stopped. */
bool job_is_waiting(struct job *job);
void job_set_tally(struct job *job, const struct msg_tally *tally);
/* The number of that wire in this job, or -1 past the limit. Its meter lasts as long as the job. */
int job_wire(struct job *job, const struct msg_job_wire *facts, struct link_stats **stats);
/* With the lock held. */
void job_describe(struct job *job, struct msg_job *out, struct arena *arena);
