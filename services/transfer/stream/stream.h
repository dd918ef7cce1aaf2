/* Frames over a channel, with the pulses and retirements that every stream carries. One thread runs
 * a stream; others may only cancel it or signal `wakeup`. A function that fails has filled `error`,
 * and the stream is then over. */
#pragma once

#include <sys/queue.h>

#include "proto/frame.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/stream/channel.h"
#include "services/transfer/stream/compression.h"

/* With nothing heard for this long, the peer's process is stuck and the stream is dialled again. A
 * cut wire is noticed much sooner, by TCP's own progress. */
#define STREAM_SILENCE_MS 60000
#define STREAM_OVERLAY_SILENCE_MS 8000 /* before a silent mesh or tailnet counts as cut */
#define STREAM_PULSE_MS 200

struct stream {
    LIST_ENTRY(stream) link;
    struct stream_set *stream_set; /* NULL until it joins one */
    struct link_stats *stats;      /* NULL until then too */
    uint64_t number, wire;
    struct channel *channel;
    int wakeup;
    atomic_bool cancelled;
    struct error error;
    struct msg_waits waits; /* the owner adds to these; a pulse sends and clears them */

    /* Set by the owner; each may be NULL. */
    void *owner;
    bool (*while_blocked)(void *owner); /* reads, so that neither end waits on the other */
    void (*fill_tally)(void *owner, struct msg_tally *tally);
    void (*take_tally)(void *owner, const struct msg_tally *tally);

    struct buffer out, scratch;
    struct arena arena;
    size_t held, want, arrived; /* the frame in hand, the next one, and what is here of that */
    _Atomic uint64_t *tells_limit, *takes_limit; /* the job's, which pulses carry; or NULL */
    int64_t born, pulsed, tended; /* clock_ns; the last of these is when a pulse was last due */
    bool busy;                    /* more than pulses have come since its own last pulse */
    uint64_t written;             /* bytes, while there was a limit */
    int64_t charged;              /* the sum of what stream_charge has returned */
    struct compression compression;
    _Atomic int64_t heard;
    _Atomic int64_t awake_since; /* INT64_MAX while it sleeps */
    struct link_stats_life near, far;
    uint64_t announced; /* the set's `changes` that the peer has been told */
    struct machine_load load;
};

/* Takes over the channel, even on failure. */
struct stream *stream_new(struct channel *channel, struct error *error);
void stream_free(struct stream *stream);
void stream_cancel(struct stream *stream);

/* 1 with a frame that is valid until the next call, 0 if none has arrived, -1 on failure. */
int stream_next(struct stream *stream, struct frame *frame);
/* For a frame that the owner did not expect. Always fails. */
bool stream_out_of_turn(struct stream *stream);
/* Flushes, then waits for a frame, which must be of that type. */
bool stream_expect(struct stream *stream, enum frame_type type, struct frame *frame, int ms);

void stream_put(struct stream *stream, enum frame_type type, const void *message);
/* For a frame with data, without a copy: stream_reserve says where the data goes, and stream_seal
 * adds the frame, with a message that differs at most in its digests. */
uint8_t *stream_reserve(struct stream *stream, enum frame_type type, const void *message,
                        size_t size);
void stream_seal(struct stream *stream, enum frame_type type, const void *message, size_t size);
/* In place of stream_seal, for data that was read from `file`: sends the frame now. */
bool stream_send_from(struct stream *stream, enum frame_type type, const void *message, size_t size,
                      int file, uint64_t offset);

/* Adds a pulse and the list of retired streams, when they are due. */
void stream_tend(struct stream *stream);
bool stream_flush(struct stream *stream);
/* What to count against --limit before `size` bytes of data are added: their likely size on the
 * wire, corrected by how far off earlier answers were. May be negative. */
int64_t stream_charge(struct stream *stream, uint64_t size);
/* Does stream_tend and stream_flush, then sleeps for at most `ms`, until `wakeup` is signalled or,
 * if `for_input`, a frame may have arrived. */
bool stream_wait(struct stream *stream, bool for_input, int ms);
/* Adds to `stats` the waits since the last pulse. */
void stream_settle_waits(struct stream *stream);

/* Of one session at once, counting those that are stuck in a disk call. */
#define STREAM_SET_STREAMS_MAX 160

/* The streams of a session, and the numbers of those that have ended. Each end tells the other that
 * a stream is retired before it sends that stream's work again, so one that comes back to life can
 * write nothing. Safe from any thread. */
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

/* False if the set is closed or full, or that number is retired. */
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
