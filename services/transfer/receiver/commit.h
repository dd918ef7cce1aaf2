/* The thread that makes verified files durable and only then names them. Whatever has gathered
 * while it was syncing is its next batch, so the slower the disk, the more files share a sync. */
#pragma once

#include "services/transfer/receiver/target.h"

#define COMMIT_CHECKPOINT_MS 250
#define COMMIT_QUEUE_MAX 32768
/* Each nameless file holds a descriptor. Running out of them would give a committer that is already
 * behind the slower work of renaming. */
#define COMMIT_NAMELESS_MAX 4096

struct commit {
    TAILQ_ENTRY(commit) link;
    struct incoming incoming;
    int fd; /* open until it is named, so that its inode is not reused; may be -1 */
    bool grouped, replace;
    bool nameless; /* `fd` is from tmpfile_write, and `incoming` is empty */
    uint64_t id;
    struct outbox *outbox;     /* held; gets the outcome */
    struct assembly *assembly; /* may be NULL */
    enum verdict verdict;
    enum cause cause;
    char *reason; /* may be NULL */
    char path[];
};
TAILQ_HEAD(commits, commit);

struct committer {
    struct target *target;
    /* Both are called on the committer's thread. */
    void (*settled)(void *context, const struct commit *commit);
    void (*checkpoint)(void *context);
    void *context;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct commits queue;
    _Atomic size_t waiting;
    bool stopping;
};

/* Takes over the claim, and holds the outbox. `warning` may be NULL. */
struct commit *commit_new(struct incoming *incoming, const char *path, uint64_t id,
                          struct outbox *outbox, const char *warning);

/* With the first four fields set. */
bool commit_start(struct committer *committer, struct error *error);
/* Takes over all in the list. */
void commit_submit(struct committer *committer, struct commits *commits);
/* Finishes what was submitted. */
void commit_stop(struct committer *committer);
