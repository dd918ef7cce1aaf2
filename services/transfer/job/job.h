/* The record of one job, at either end: what was asked, how far it is, and how it ended.
 * Reference-counted, and safe from any thread; the fields above `lock` do not change once it runs.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "proto/job.h"
#include "proto/messages.h"
#include "services/transfer/common/context.h"
#include "services/transfer/job/job_notes.h"
#include "services/transfer/job/note_queue.h"
#include "services/transfer/stream/link_stats.h"

enum endpoint_kind {
    ENDPOINT_PEER,  /* the other node, which knows what its own end is; or, with no `peer`, the job
                       that receives a local copy */
    ENDPOINT_FILES, /* `paths`, which this node's user chose: sources, or one folder */
    ENDPOINT_SHARE, /* `path` in the inbox or a share, which `peer` chose and needs a right to */
    ENDPOINT_PIPE,  /* the job's `pipe` */
    ENDPOINT_LISTING, /* names only: of `path` for `peer` as a source, notes as a destination */
    ENDPOINT_BENCH,   /* made-up bytes as a source; checked and dropped as a destination */
};

/* Where a job's bytes come from, or go to, as this node sees it. */
struct endpoint {
    enum endpoint_kind kind;
    const char *peer; /* our label for the other node */
    const char *path; /* what follows `PEER:` */
    struct strings paths;
};

struct job_wire {
    struct msg_job_wire facts;
    struct link_stats stats;
    uint64_t earlier; /* bytes, before transfer restarted */
};

/* What a job has to tell its command, which asks for it with one `wait` call after another. */
struct job_events {
    struct note_queue notes;
    struct call *waiter;   /* the call that is not yet answered, or NULL */
    uint64_t serial, seen; /* of the last answer, and of the last that the command has had */
    pthread_cond_t polled; /* also signalled when the job is stopped */
};

struct job {
    TAILQ_ENTRY(job) link; /* the table's */
    struct job_table *table;
    struct context *ctx;
    struct config *config;
    struct arena arena;
    struct msg_job_request request;
    enum action action;
    atomic_uint holders;
    struct endpoint source, destination;
    bool accepted;           /* the peer dialled */
    const char *tls_sha256;  /* if accepted, the peer's */
    struct session *session; /* if accepted; freed with the job */
    uint64_t session_id;
    void (*free_session)(struct session *session);
    struct job *parent; /* held; NULL unless this is a part of that job */
    /* If set, it is given the notes in place of the command, on any of the job's threads. */
    void (*listener)(void *context, const struct msg_job_note *note);
    void *listener_context;
    struct fanout_member *fanout; /* if it shares the reading of its sources; else NULL */
    struct manifest *manifest;    /* may be NULL */
    int pipe;                     /* the command's, or -1 */
    atomic_bool pipe_used;        /* so the job cannot start over */
    atomic_bool welcomed;         /* the peer has taken it once */
    atomic_bool stopped;          /* see job_stop */
    bool attached;                /* its command has let it run; for the loop's thread */
    uint64_t furthest, restarts;  /* as in msg_job_record; for the job's own thread */
    int wakeup;                   /* wakes the job's own thread */
    bool detached;                /* the queue runs it, so no command collects its notes */
    atomic_bool paused;           /* once it is stopped, another job with its id takes its place */
    const char *name;             /* of its [job] section, or "" */
    _Atomic uint64_t limit;       /* the request's, as it is at this time of day */
    void (*on_end)(struct job *job); /* may be NULL */

    pthread_mutex_t lock;
    int64_t started, ended; /* clock_ns; `ended` is 0 until then */
    enum job_state state;
    const char *folder;           /* see job_set_destination */
    char blocked[ERROR_TEXT_MAX]; /* see job_set_blocked */
    struct error error;           /* why it waits, or was stopped, or failed */
    const char *verdict;          /* as in msg_job, with the next; NULL for none */
    uint64_t copies;
    struct msg_tally tally;
    struct job_wire *wires[LIMIT_JOB_WIRES];
    size_t wire_count;
    struct job_events events;
    struct job_notes kept;
    struct log_limit logged; /* limits the lines about single files */
};

/* Copies the request, and holds the config. */
struct job *job_new(struct context *ctx, struct config *config,
                    const struct msg_job_request *request, struct error *error);
/* A job that does a part of another's work, and is not in the table. It has its parent's id, and
 * its notes go to its parent's command. Whoever makes it stops it. */
struct job *job_new_part(struct job *parent, const struct msg_job_request *request,
                         struct error *error);
/* The part of a local copy that does what a peer would. */
struct job *job_new_local_receiver(struct job *parent, struct error *error);
/* Before it runs: makes it a job that the peer with that key began. */
void job_accept(struct job *job, const char *tls_sha256);
struct job *job_hold(struct job *job);
void job_release(struct job *job);

/* Zeroed memory that lasts as long as the job. */
void *job_alloc(struct job *job, size_t size);

/* Wakes the job's own thread. */
void job_wake(struct job *job);
/* For the job's own thread: sleeps until job_wake is called or `ms` pass. */
void job_sleep(struct job *job, int ms);
int64_t job_retry_ms(const struct job *job);

/* Asks the job to end. With FAULT_DOWN, whoever began it may begin it again. The first reason
 * stands. */
void job_stop(struct job *job, enum fault fault, const char *reason);
/* The same, keeping the error's cause. */
void job_fail(struct job *job, const struct error *error);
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
/* Shows the job as waiting, for a reason such as "another job is writing x", until it is called
 * with NULL. Having no wire is shown before this. */
void job_set_blocked(struct job *job, const char *reason);
/* The folder that the files go to, as its user knows it, such as "inbox/june". */
void job_set_destination(struct job *job, const char *folder);
/* For the job's own thread. True if it has got further than ever, which clears its restarts. */
bool job_note_progress(struct job *job);
void job_set_verdict(struct job *job, const char *verdict, uint64_t copies);
void job_set_tally(struct job *job, const struct msg_tally *tally);
/* The size of all its files, as far as this end knows yet. */
uint64_t job_bytes_found(struct job *job);
/* The number of that wire in this job, or -1 past the limit. Its `stats` last as long as the job.
 */
int job_wire(struct job *job, const struct msg_job_wire *facts, struct link_stats **stats);
/* Counts what the job did before transfer restarted. */
void job_add_earlier(struct job *job, const struct msg_job_record *record);
/* With the lock held. */
void job_describe(struct job *job, struct msg_job *out, struct arena *arena);
/* With the lock held: answers the command's `wait` call, if there is one. */
void job_answer_command(struct job *job);
