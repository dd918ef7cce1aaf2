/* Frames over a channel, with the pulses and retirements that every stream carries. One thread runs
 * a stream; others may only cancel it or ring its bell. A function that fails has filled `error`,
 * and the stream is then over. */
#pragma once

#include "proto/frame.h"
#include "services/transfer/stream/channel.h"
#include "services/transfer/stream/link_stats.h"
#include "services/transfer/stream/stream_set.h"

/* With nothing heard for this long, the peer's process is stuck and the stream is dialled again. A
 * cut wire is noticed much sooner, by TCP's own progress. */
#define STREAM_SILENCE_MS 60000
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
    int64_t born, pulsed;       /* clock_ns */
    _Atomic int64_t heard;
    _Atomic int64_t awake_since; /* INT64_MAX while it sleeps */
    struct link_stats_life near, far;
    uint64_t announced; /* the roster's `changes` that the peer has been told */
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

/* Adds a pulse and news of retired streams, when they are due. */
void stream_tend(struct stream *stream);
bool stream_flush(struct stream *stream);
/* Tends and flushes, then sleeps for at most `ms`, until the bell rings or, if `for_input`, a frame
 * may have arrived. */
bool stream_wait(struct stream *stream, bool for_input, int ms);
/* Gives the meter the waits since the last pulse. */
void stream_settle_waits(struct stream *stream);
