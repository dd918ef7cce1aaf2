/* What all jobs of the process share. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "lib/daemon/daemon.h"
#include "lib/net/dial.h"

#define CONTEXT_WORKERS_MAX 2048
#define CONTEXT_PEER_WORKERS_MAX (CONTEXT_WORKERS_MAX / 2)

struct context_ticket {
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    char text[LIMIT_TICKET + 1];
    int64_t renew_at; /* clock_ms */
};

struct job;

struct context {
    const struct home *home;
    struct ipc *ipc;
    struct loop *loop;
    struct identity identity;
    SSL_CTX *tls;
    mode_t umask;
    uint64_t process;                                          /* differs for each run */
    bool (*run_offload)(struct job *job, struct error *error); /* it is built on the job runner */
    atomic_bool stopping;
    _Atomic uint64_t views; /* grows with each event from discovery, and each reload */

    pthread_mutex_t lock;
    pthread_cond_t idle;
    size_t workers, tasks;
    LIST_HEAD(, worker) running;
    uint64_t live_links[LIMIT_LINKS];
    size_t live_link_count;
    struct context_ticket tickets[LIMIT_PEERS];
};

bool context_init(struct context *ctx, struct daemon *daemon, struct error *error);
void context_free(struct context *ctx);

/* Runs a job or a stream on a thread of its own, which context_wait waits for. Unlike a work-queue
 * task, it may be started from any thread, and is refused rather than queued at the limit. */
bool context_spawn(struct context *ctx, const char *name, void (*run)(void *), void *argument,
                   struct error *error);
/* The same for a stream or request from the peer with that key, which has a limit of its own. */
bool context_spawn_for_peer(struct context *ctx, const char *tls_sha256, void (*run)(void *),
                            void *argument, struct error *error);
/* Counts a work-queue task as running, so that shutdown can wait for it with a timeout. Closing the
 * queue has none. */
void context_count_task(struct context *ctx, bool starting);
/* False if some are still running after `ms`. */
bool context_wait(struct context *ctx, int64_t ms);

void context_set_view(struct context *ctx, const struct msg_view *view);
bool context_link_is_up(struct context *ctx, uint64_t index);

/* A ticket for the target: the one kept, unless it is half spent or `fresh` is set. May block. */
bool context_ticket(struct context *ctx, const struct control_target *target, const char *job,
                    bool fresh, char out[LIMIT_TICKET + 1], struct error *error);

/* How many large files one job may have open. Its streams and other jobs need descriptors too. */
size_t context_open_files_max(void);
