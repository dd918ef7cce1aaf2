/* The sending half of a session: the scheduler behind a lock, and the producer thread that gives it
 * items from a walk, a listing, a pipe or a `bench`. Each stream's send loop takes requests from
 * it. Safe from any thread. The job's and the manifest's locks may be taken under the sender's. */
#pragma once

#include "services/transfer/job/job.h"
#include "services/transfer/sender/fair_share.h"
#include "services/transfer/sender/inflight.h"
#include "services/transfer/sender/read_turn.h"
#include "services/transfer/sender/tree_job.h"
#include "services/transfer/stream/stream.h"

#define SENDER_CHUNKS_A_SECOND 32 /* under --limit */

/* What the sender knows of one stream. */
struct sender_stream {
    LIST_ENTRY(sender_stream) link;
    struct stream *stream;
    const struct inflight *inflight;
    struct fair_share_stream share;
    bool idle;
    int64_t idle_since;
};

struct sender {
    struct job *job;
    struct walk walk;
    pthread_t producer;
    struct read_turn turn;
    atomic_bool told_of_acl;
    atomic_bool has_mac; /* at either end; known once the terms have come */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t room;  /* the producer waits on it */
    struct scheduler scheduler;
    struct question question;
    bool stopping;
    bool agreed;               /* the receiver's terms have come */
    struct digest destination; /* from those */
    struct survey_terms terms; /* likewise; set once */
    LIST_HEAD(, sender_stream) streams;
    struct fair_share share;
    size_t asked, pending;              /* requests without a reply, and without an outcome */
    int64_t pace;                       /* clock_ns from which --limit allows more */
    int64_t suspended[LIMIT_JOB_WIRES]; /* clock_ms until which a wire takes no work */
    int64_t patience;  /* extra ms for which data may be out before its wire is suspended */
    struct item *pipe; /* until it is settled */
    uint8_t *memory;   /* the window of a pipe or a bench */
};

/* `roots` must outlive the sender. The walk starts at once. */
struct sender *sender_new(struct job *job, const struct source_root *roots, size_t count,
                          struct error *error);
/* The receiver's terms have come. */
void sender_agree(struct sender *sender, const struct msg_terms *theirs);
/* After every stream has left. */
void sender_free(struct sender *sender);
/* True once it is over; then `error->fault` is set unless the receiver has everything on disk. */
bool sender_poll(struct sender *sender, struct msg_tally *tally, struct error *error);
void sender_tally(struct sender *sender, struct msg_tally *tally);
/* The peer says that the session has finished. True, with the final figures, if only the answer to
 * the last request is missing. */
bool sender_accept_finish(struct sender *sender, struct msg_tally *tally);

/* With the lock held, after a change to the scheduler: wakes whoever has something to do now. */
void sender_wake(struct sender *sender);
/* The same, for one idle stream. That is enough: a stream that fills its batch wakes the next. */
void sender_wake_stream(struct sender *sender);
