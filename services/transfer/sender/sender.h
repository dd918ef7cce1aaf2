/* The sending half of a session: the ledger, shared between the thread that feeds it and the
 * streams that draw on it. Safe from any thread. */
#pragma once

#include "services/transfer/job/job.h"
#include "services/transfer/sender/inflight.h"
#include "services/transfer/sender/scheduler.h"
#include "services/transfer/sender/walk.h"
#include "services/transfer/stream/stream.h"

/* A stream's place at the sender. */
struct seat {
    LIST_ENTRY(seat) link;
    struct stream *stream;
    const struct inflight *inflight;
    bool idle;
    int64_t idle_since;
};

struct sender {
    struct job *job;
    struct walk walk;
    pthread_t producer;
    atomic_bool told_of_acl;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t room;
    struct scheduler scheduler;
    bool stopping;
    LIST_HEAD(, seat) seats;
    size_t asked, pending;            /* requests without a reply, and without an outcome */
    int64_t pace;                     /* clock_ns from which --limit allows more */
    int64_t benched[LIMIT_JOB_WIRES]; /* clock_ms until which a wire takes no work */
    int64_t patience;                 /* ms for which data may be out before its wire is benched */
    struct item *pipe;                /* until it is settled */
    uint8_t *memory;                  /* the window of a pipe or a bench */
};

/* `origins` must outlive the sender. The walk starts at once. */
struct sender *sender_new(struct job *job, const struct origin *origins, size_t count,
                          struct error *error);
/* After every stream has left. */
void sender_free(struct sender *sender);
/* True once it is over; then `error->fault` is set unless the receiver has everything on disk. */
bool sender_poll(struct sender *sender, struct msg_tally *tally, struct error *error);
void sender_tally(struct sender *sender, struct msg_tally *tally);
/* True once every item is settled, and only FRAME_FINISH is left. */
bool sender_is_finishing(struct sender *sender);

/* For the feeder. Adds the items, and waits while the ledger is full. False when stopping. */
bool sender_deliver(void *sender, struct items *items);
/* With the lock held, after a change to the ledger: wakes whoever has something to do now. */
void sender_stir(struct sender *sender);

/* For the lanes. */
void sender_seat(struct sender *sender, struct seat *seat);
void sender_unseat(struct sender *sender, struct seat *seat);
/* Takes at most `most` requests, and not much more than a chunk of data. With none, the seat's bell
 * rings when there may be some. */
size_t sender_take(struct sender *sender, struct seat *seat, struct request *out, size_t most);
/* With the lock held. */
void sender_answer(struct sender *sender, const struct request *request,
                   const struct answer *answer);
void sender_warn(struct sender *sender, const struct item *item, const char *reason);
/* Books `size` bytes under --limit, and returns the clock_ns at which they may leave. A negative
 * size gives back what was not sent. */
int64_t sender_book(struct sender *sender, int64_t size);
/* The counter that an idle stream's time belongs to, or NULL if it waits on the network. */
uint64_t *sender_blame(struct sender *sender, struct msg_waits *waits);
