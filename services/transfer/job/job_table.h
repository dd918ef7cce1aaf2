/* The jobs of this process: those that run, and the last few that ended. Safe from any thread. A
 * job that is returned is held for the caller. */
#pragma once

#include "lib/node/peers.h"
#include "services/transfer/job/job.h"
#include "services/transfer/job/keep_awake.h"

#define JOB_TABLE_PEER_JOBS_MAX 64 /* that one peer has begun here */
/* Of our own with one peer. It is below the peer's limit, as a job may end there a moment later. */
#define JOB_TABLE_TURNS_MAX 48
#define JOB_TABLE_ENDED_MAX 64
#define JOB_TABLE_TOTALS_MAX 1024

struct job_table {
    pthread_mutex_t lock;
    TAILQ_HEAD(, job) jobs; /* oldest first */
    struct config *config;
    struct arena arena;
    struct msg_jobs forgotten; /* the counters of the jobs that are no longer listed */
    struct keep_awake awake;   /* zeros until the first job */
    void (*ended)(void *context, struct job *job); /* on the loop's thread; set before any job */
    void *context;
};

void job_table_init(struct job_table *table, struct config *config);
/* On the loop's thread. */
void job_table_free(struct job_table *table);

void job_table_set_config(struct job_table *table, struct config *config);
/* The config in force, held for the caller. */
struct config *job_table_config(struct job_table *table);

/* Holds the job. Fails past the limit, or if a command's id is in use. A session that a peer has
 * begun again replaces its earlier one. */
bool job_table_add(struct job_table *table, struct job *job, struct error *error);
/* False while so many earlier jobs are running that this one must wait: its peer would refuse
 * it, or this process would run out of descriptors. */
bool job_table_has_turn(struct job_table *table, const struct job *job);
/* On the loop's thread: forgets all but the last few jobs that have ended. */
void job_table_trim(struct job_table *table);
/* On the loop's thread: forgets a job whose place another will take. It has no outcome. */
void job_table_forget(struct job_table *table, struct job *job);
/* Of a job that failed before it was ever in the table. */
void job_table_count_failure(struct job_table *table);
/* Stops a job that this node began. Whoever began it puts another in its place. */
void job_table_pause(struct job *job);

struct job *job_table_find_command(struct job_table *table, const char *id);
struct job *job_table_find_session(struct job_table *table, const char *tls_sha256,
                                   uint64_t session);
/* The running job with that id, or else the one whose id begins so. Peers choose the ids of their
 * jobs, so of two that are the same, a command's own comes first. With none running, one that
 * was cancelled, so that cancelling may be repeated. `matches` counts the running ones, but not the
 * queue's. */
struct job *job_table_find_running(struct job_table *table, const char *prefix, size_t *matches);

void job_table_wake_all(struct job_table *table);
void job_table_stop_all(struct job_table *table, enum fault fault, const char *reason);
void job_table_stop_strangers(struct job_table *table, const struct peers *peers);
void job_table_describe(struct job_table *table, struct msg_jobs *out, struct arena *arena);
