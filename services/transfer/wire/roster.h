/* The streams of a session, and the numbers of those that have ended. Each end tells the other what
 * it has given up on before it sends that stream's work again, so a stream that comes back to life
 * can write nothing. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "lib/buffer.h"
#include "services/transfer/ranges.h"

/* Of one session at once, counting those that are stuck in a disk call. */
#define ROSTER_STREAMS_MAX 160

struct stream;

struct roster {
    pthread_mutex_t lock;
    pthread_cond_t left;
    LIST_HEAD(, stream) streams;
    size_t count;
    bool closed;
    struct ranges retired;
    _Atomic uint64_t changes; /* of `retired` */
};

void roster_init(struct roster *roster);
/* Cancels every stream, admits no more, and waits until all have left. */
void roster_close(struct roster *roster);
void roster_free(struct roster *roster);

/* False if the roster is closed or full, or that number is retired. */
bool roster_join(struct roster *roster, struct stream *stream);
void roster_leave(struct roster *roster, struct stream *stream);
/* True if some stream has heard from the peer since `since` (clock_ns), or is too busy to listen.
 */
bool roster_is_attended(struct roster *roster, int64_t since);

/* Retires these numbers, and cancels their streams. */
void roster_retire(struct roster *roster, const struct msg_range *numbers, size_t count);
void roster_retire_one(struct roster *roster, uint64_t number);
void roster_retire_wire(struct roster *roster, uint64_t wire);
/* Appends a FRAME_RETIRE, and returns the `changes` that it covers. */
uint64_t roster_encode(struct roster *roster, struct buffer *out);

/* The sum of channel_progress over a wire's streams. */
uint64_t roster_progress(struct roster *roster, uint64_t wire);
