/* The thread that makes verified files durable and only then names them. Whatever has gathered
 * while it was syncing is its next batch, so the slower the disk, the more files share a sync. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/messages.h"
#include "services/transfer/disk/trash.h"
#include "services/transfer/receiver/destination.h"
#include "services/transfer/receiver/read_back.h"

#define COMMIT_CHECKPOINT_MS 250
#define COMMIT_QUEUE_MAX 32768
/* Each tmpfile file holds a descriptor. Running out of them would give a committer that is already
 * behind the slower work of renaming. */
#define COMMIT_TMPFILES_MAX 4096

struct commit {
    TAILQ_ENTRY(commit) link;
    struct incoming incoming;
    int fd; /* of a large file or a tmpfile, for the committer to close; else -1 */
    bool batch_sync, replace;
    bool tmpfile; /* `fd` is from tmpfile_write, and `incoming` is empty */
    bool sidecar; /* with no `id`, the next commit is its owner's, and the two fail together */
    struct trash_entry old; /* what it replaces */
    struct read_back_expected expected;
    uint64_t id;
    struct reply_queue *replies; /* held; gets the outcome */
    struct large_file *file;     /* may be NULL */
    enum verdict verdict;
    enum cause cause;
    char *reason; /* may be NULL */
    char path[];
};
TAILQ_HEAD(commits, commit);

struct committer {
    struct destination *dest;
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
    int64_t checkpoint_at; /* clock_ms */
    struct read_back read_back;
};

/* Takes over the path lock, and holds the reply queue. `warning` may be NULL. */
struct commit *commit_new(struct incoming *incoming, const char *path, uint64_t id,
                          struct reply_queue *replies, const char *warning);
/* With --verify: has it read back, and compared with what the request that made it says. */
void commit_expect(struct commit *commit, const struct frame *request);
/* For one that was not submitted. */
void commit_discard(struct commit *commit, struct folder *folder);

/* With the first four fields set. */
bool commit_start(struct committer *committer, struct error *error);
/* Takes over all in the list. */
void commit_submit(struct committer *committer, struct commits *commits);
/* Finishes what was submitted. */
void commit_stop(struct committer *committer);

/* Outcomes on their way from the committer to a stream, which may have ended meanwhile. Counted,
 * and safe from any thread. */

struct reply_queue;

/* `wakeup` is signalled for each batch of outcomes, until reply_queue_close. */
struct reply_queue *reply_queue_new(int wakeup);
/* Also releases it. */
void reply_queue_close(struct reply_queue *replies);
struct reply_queue *reply_queue_hold(struct reply_queue *replies);
void reply_queue_release(struct reply_queue *replies);

void reply_queue_post(struct reply_queue *replies, const struct msg_frame_outcome *outcome,
                      bool ring);
/* Moves the frames that wait to the end of `out`. False if there were none. */
bool reply_queue_collect(struct reply_queue *replies, struct buffer *out);
