/* The jobs of this process: those that run, and the last few that ended. Safe from any thread. A
 * job that is returned is held for the caller. */
#pragma once

#include "lib/peers.h"
#include "services/transfer/job.h"

#define REGISTRY_PEER_JOBS_MAX 64 /* that one peer has begun here */
#define REGISTRY_ENDED_MAX 64
#define REGISTRY_TOTALS_MAX 1024

struct registry {
    pthread_mutex_t lock;
    TAILQ_HEAD(, job) jobs; /* oldest first */
    struct config *config;
    struct arena arena;
    struct msg_jobs forgotten; /* the counters of the jobs that are no longer listed */
};

void registry_init(struct registry *registry, struct config *config);
/* On the loop's thread. */
void registry_free(struct registry *registry);

void registry_set_config(struct registry *registry, struct config *config);
/* The config in force, held for the caller. */
struct config *registry_config(struct registry *registry);

/* Holds the job. Fails past the limit, or if a command's id is in use. A session that a peer has
 * begun again replaces its earlier one. */
bool registry_add(struct registry *registry, struct job *job, struct error *error);
/* On the loop's thread: forgets all but the last few jobs that have ended. */
void registry_trim(struct registry *registry);

struct job *registry_find_command(struct registry *registry, const char *id);
struct job *registry_find_session(struct registry *registry, const char *tls_sha256,
                                  uint64_t session);
/* The running job with that id, or else the one whose id begins so. Peers choose the ids of their
 * jobs, so of two that are the same, a command's own comes first. */
struct job *registry_find_running(struct registry *registry, const char *prefix,
                                  struct error *error);

void registry_ring_all(struct registry *registry);
void registry_stop_all(struct registry *registry, enum fault fault, const char *reason);
void registry_stop_strangers(struct registry *registry, const struct peers *peers);
void registry_describe(struct registry *registry, struct msg_jobs *out, struct arena *arena);
