/* The streams of a session, and the numbers of those that have ended. Each end tells the other what
 * it has given up on before it sends that stream's work again, so a stream that comes back to life
 * can write nothing. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "lib/base/buffer.h"
#include "services/transfer/common/ranges.h"

/* Of one session at once, counting those that are stuck in a disk call. */
#define STREAM_SET_STREAMS_MAX 160

struct stream;

struct stream_set {
    pthread_mutex_t lock;
    pthread_cond_t left;
    LIST_HEAD(, stream) streams;
    size_t count;
    bool closed;
    struct ranges retired;
    _Atomic uint64_t changes; /* of `retired` */
};

void stream_set_init(struct stream_set *stream_set);
/* Cancels every stream, admits no more, and waits until all have left. */
void stream_set_close(struct stream_set *stream_set);
void stream_set_free(struct stream_set *stream_set);

/* False if the roster is closed or full, or that number is retired. */
bool stream_set_join(struct stream_set *stream_set, struct stream *stream);
void stream_set_leave(struct stream_set *stream_set, struct stream *stream);
/* True if some stream has heard from the peer since `since` (clock_ns), or is too busy to listen.
 */
bool stream_set_is_attended(struct stream_set *stream_set, int64_t since);

/* Retires these numbers, and cancels their streams. */
void stream_set_retire(struct stream_set *stream_set, const struct msg_range *numbers,
                       size_t count);
void stream_set_retire_one(struct stream_set *stream_set, uint64_t number);
void stream_set_retire_wire(struct stream_set *stream_set, uint64_t wire);
/* Appends a FRAME_RETIRE, and returns the `changes` that it covers. */
uint64_t stream_set_encode(struct stream_set *stream_set, struct buffer *out);

/* The sum of channel_progress over a wire's streams. */
uint64_t stream_set_progress(struct stream_set *stream_set, uint64_t wire);
