/* What all jobs of the process share. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "lib/daemon.h"
#include "lib/dial.h"

#define SITE_WORKERS_MAX 2048

struct site_ticket {
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    char text[LIMIT_TICKET + 1];
    int64_t renew_at; /* clock_ms */
};

struct site {
    const struct home *home;
    struct ipc *ipc;
    struct loop *loop;
    struct identity identity;
    SSL_CTX *tls;
    mode_t umask;
    uint64_t process; /* differs for each run */
    atomic_bool stopping;
    _Atomic uint64_t views; /* grows with each event from discovery, and each reload */

    pthread_mutex_t lock;
    pthread_cond_t idle;
    size_t workers, chores;
    uint64_t live_links[LIMIT_LINKS];
    size_t live_link_count;
    struct site_ticket tickets[LIMIT_PEERS];
};

bool site_init(struct site *site, struct daemon *daemon, struct error *error);
void site_free(struct site *site);

/* Runs a job or a stream on a thread of its own, which site_wait waits for. Unlike an errand, it
 * may be started from any thread, and is refused rather than queued at the limit. */
bool site_spawn(struct site *site, const char *name, void (*run)(void *), void *argument,
                struct error *error);
/* Has site_wait wait for a chore too, as errands_close has no deadline. */
void site_count_chore(struct site *site, bool starting);
/* False if some are still running after `ms`. */
bool site_wait(struct site *site, int64_t ms);

void site_set_view(struct site *site, const struct msg_view *view);
bool site_link_is_up(struct site *site, uint64_t index);

/* A ticket for the target: the one kept, unless it is half spent or `fresh` is set. May block. */
bool site_ticket(struct site *site, const struct control_target *target, const char *job,
                 bool fresh, char out[LIMIT_TICKET + 1], struct error *error);
