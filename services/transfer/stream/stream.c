#include "services/transfer/stream/stream.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/wakeup.h"

#define MS ((int64_t)1000000)
/* A young stream pulses sooner: a `get` learns from pulses how many streams to open. */
#define FIRST_PULSE_MS 4
/* A stream that carries nothing leaves the pulses to the wire's other streams, for this long. */
#define QUIET_PULSE_MS 5000
/* Below this, one more system call costs more than the copy that it saves. */
#define SEND_FILE_MIN ((size_t)64 * 1024)

struct stream *stream_new(struct channel *channel, struct error *error)
{
    int wakeup = wakeup_open();
    if (wakeup < 0) {
        error_system(error, "cannot open a stream");
        channel_close(channel);
        return NULL;
    }
    struct stream *stream = memory_zeroed(sizeof *stream);
    stream->channel = channel;
    stream->wakeup = wakeup;
    stream->want = FRAME_HEADER;
    stream->born = clock_ns();
    stream->heard = stream->born;
    stream->pulsed = stream->tended = stream->born;
    stream->load = machine_load();
    return stream;
}

void stream_free(struct stream *stream)
{
    channel_close(stream->channel);
    wakeup_close(stream->wakeup);
    buffer_free(&stream->out);
    buffer_free(&stream->scratch);
    compression_free(&stream->compression);
    arena_free(&stream->arena);
    free(stream);
}

void stream_cancel(struct stream *stream)
{
    stream->cancelled = true;
    wakeup_signal(stream->wakeup);
}

static bool is_wanted(struct stream *stream)
{
    return !stream->cancelled || error_fail(&stream->error, CAUSE_CANCELLED, "it was given up");
}

static bool closed(struct stream *stream)
{
    return error_fail(&stream->error, CAUSE_CLOSED, "the connection was closed");
}

static uint64_t limit_of(const struct stream *stream)
{
    return stream->takes_limit   ? *stream->takes_limit
           : stream->tells_limit ? *stream->tells_limit
                                 : 0;
}

static void on_pulse(struct stream *stream, const struct msg_frame_pulse *pulse)
{
    if (stream->stats)
        link_stats_add_waits(stream->stats, &stream->far, &pulse->waits, true);
    if (stream->takes_limit && pulse->has_limit)
        *stream->takes_limit = pulse->limit;
    compression_take_pulse(&stream->compression, pulse, limit_of(stream));
    if (stream->take_tally)
        stream->take_tally(stream->owner, &pulse->tally);
}

/* Handles pulses, retirements and unknown frames; false for a frame that is the owner's. */
static bool absorb(struct stream *stream, const struct frame *frame)
{
    if (frame->type == FRAME_PULSE)
        on_pulse(stream, &frame->as.pulse);
    else
        stream->busy = true;
    if (frame->type == FRAME_RETIRE && stream->stream_set)
        stream_set_retire(stream->stream_set, frame->as.retire.streams.items,
                          frame->as.retire.streams.count);
    return frame->type == FRAME_PULSE || frame->type == FRAME_RETIRE ||
           frame->type == FRAME_UNKNOWN;
}

/* Like stream_next, for the frames as they are on the wire. */
static int read_frame(struct stream *stream, struct frame *frame)
{
    if (stream->held)
        channel_consume(stream->channel, stream->held);
    stream->held = 0;
    for (;;) {
        struct blob bytes = channel_peek(stream->channel);
        if (!frame_decode(bytes, frame, &stream->want, &stream->arena, &stream->error))
            return -1;
        if (stream->want <= bytes.size)
            break;
        int filled = channel_fill(stream->channel, stream->want);
        /* Bytes that trickle in are a sign of life: a slow wire is not a dead one. */
        size_t arrived = channel_peek(stream->channel).size;
        if (arrived > stream->arrived)
            stream->heard = clock_ns();
        stream->arrived = arrived;
        if (filled < 0)
            closed(stream);
        if (filled <= 0)
            return filled;
    }
    stream->held = stream->want;
    stream->arrived = 0;
    if (stream->stats)
        stream->stats->received += stream->held;
    return compression_receive(&stream->compression, frame, stream->held, &stream->error) ? 1 : -1;
}

int stream_next(struct stream *stream, struct frame *frame)
{
    struct compression *compression = &stream->compression;
    while (is_wanted(stream)) {
        arena_reset(&stream->arena);
        int got = !compression_has_frame(compression) ? read_frame(stream, frame)
                  : compression_take_frame(compression, frame, &stream->arena, &stream->error) ? 1
                                                                                               : -1;
        if (got <= 0)
            return got;
        stream->heard = clock_ns();
        if (frame->type != FRAME_BLOCK && !absorb(stream, frame))
            return 1;
    }
    return -1;
}

static bool sleep_on(struct stream *stream, bool reading, bool writing, int ms)
{
    stream->awake_since = INT64_MAX;
    int64_t in_frame = reading && stream->arrived ? clock_ns() : 0;
    channel_wait(stream->channel, reading ? stream->want : 0, writing, stream->wakeup, ms);
    stream->awake_since = clock_ns();
    if (in_frame)
        compression_add_wait(&stream->compression, stream->awake_since - in_frame);
    if (!reading && !writing)
        stream->heard = clock_ns();
    if (clock_ns() - stream->heard > STREAM_SILENCE_MS * MS)
        return error_fail(&stream->error, CAUSE_TIMED_OUT, "the peer said nothing for %d s",
                          STREAM_SILENCE_MS / 1000);
    return is_wanted(stream);
}

bool stream_out_of_turn(struct stream *stream)
{
    return error_fail(&stream->error, CAUSE_PROTOCOL, "the peer sent a frame out of turn");
}

bool stream_expect(struct stream *stream, enum frame_type type, struct frame *frame, int ms)
{
    int64_t deadline = clock_ms() + ms;
    int got = stream_flush(stream) ? 0 : -1;
    while (!got && !(got = stream_next(stream, frame))) {
        int64_t left = deadline - clock_ms();
        if (left <= 0)
            return error_fail(&stream->error, CAUSE_TIMED_OUT,
                              "transfer at the other end is silent");
        if (!sleep_on(stream, true, false, (int)left))
            return false;
    }
    return got > 0 && (frame->type == type || stream_out_of_turn(stream));
}

void stream_put(struct stream *stream, enum frame_type type, const void *message)
{
    frame_encode(type, message, 0, &stream->out);
}

static size_t encode_aside(struct stream *stream, enum frame_type type, const void *message,
                           size_t size)
{
    stream->scratch.size = 0;
    frame_encode(type, message, size, &stream->scratch);
    return stream->scratch.size;
}

uint8_t *stream_reserve(struct stream *stream, enum frame_type type, const void *message,
                        size_t size)
{
    size_t head = encode_aside(stream, type, message, size);
    return buffer_room(&stream->out, head + size) + head;
}

void stream_seal(struct stream *stream, enum frame_type type, const void *message, size_t size)
{
    size_t head = encode_aside(stream, type, message, size);
    buffer_add(&stream->out, stream->scratch.data, head);
    stream->out.size += size;
}

/* After a write that returned `written`. */
static bool go_on(struct stream *stream, ssize_t written)
{
    if (written < 0)
        return closed(stream);
    if (written > 0) {
        stream->written += limit_of(stream) ? (uint64_t)written : 0;
        if (stream->stats)
            stream->stats->sent += (uint64_t)written;
        return true;
    }
    bool reading = stream->while_blocked != NULL;
    if (reading && !stream->while_blocked(stream->owner))
        return false;
    return sleep_on(stream, reading, true, STREAM_PULSE_MS);
}

static bool write_all(struct stream *stream, const uint8_t *bytes, size_t size, bool more)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = channel_write(stream->channel, bytes + done, size - done, more);
        if (!go_on(stream, written))
            return false;
        done += (size_t)written;
    }
    for (int pushed; (pushed = channel_push(stream->channel)) <= 0;) {
        if (!go_on(stream, pushed))
            return false;
    }
    return true;
}

/* Sends the first `size` bytes of `out`, which are whole frames, and empties it. */
static bool write_frames(struct stream *stream, size_t size, bool more)
{
    struct blob frames = {stream->out.data, size};
    stream->out.size = 0;
    while (frames.size) {
        struct blob next = compression_next(&stream->compression, &frames);
        if (!write_all(stream, next.data, next.size, more || frames.size))
            return false;
    }
    return true;
}

bool stream_flush(struct stream *stream)
{
    return write_frames(stream, stream->out.size, false);
}

int64_t stream_charge(struct stream *stream, uint64_t size)
{
    int64_t before = stream->charged;
    uint64_t coming = compression_estimate(&stream->compression, stream->out.size + size);
    stream->charged = (int64_t)(stream->written + coming);
    return stream->charged - before;
}

bool stream_send_from(struct stream *stream, enum frame_type type, const void *message, size_t size,
                      int file, uint64_t offset)
{
    size_t earlier = stream->out.size;
    stream_seal(stream, type, message, size);
    size_t head = stream->out.size - size, done = 0;
    if (size < SEND_FILE_MIN || !channel_can_send_files(stream->channel) ||
        compression_wants(&stream->compression, (struct blob){stream->out.data + head, size}))
        return stream_flush(stream);
    if (!write_frames(stream, earlier, true) ||
        !write_all(stream, stream->out.data + earlier, head - earlier, true))
        return false;
    while (done < size) {
        ssize_t written = channel_send_file(stream->channel, file, offset + done, size - done);
        /* The file may have shrunk; the copy that was hashed still finishes the frame. */
        if (written < 0)
            return write_all(stream, stream->out.data + head + done, size - done, false);
        if (!go_on(stream, written))
            return false;
        done += (size_t)written;
    }
    return true;
}

static struct msg_waits take_waits(struct stream *stream, int64_t now)
{
    struct msg_waits waits = stream->waits;
    struct machine_load load = machine_load();
    waits.total = (uint64_t)(now - stream->pulsed);
    waits.cpu = link_stats_cpu_was_short(stream->load, load, waits.total) ? waits.total : 0;
    link_stats_add_waits(stream->stats, &stream->near, &waits, false);
    stream->waits = (struct msg_waits){0};
    stream->load = load;
    stream->pulsed = now;
    return waits;
}

void stream_settle_waits(struct stream *stream)
{
    take_waits(stream, clock_ns());
}

static int64_t pulse_due(const struct stream *stream)
{
    int64_t gap = stream->tended - stream->born + FIRST_PULSE_MS * MS;
    return stream->tended + (gap < STREAM_PULSE_MS * MS ? gap : STREAM_PULSE_MS * MS);
}

/* One stream's pulse shows that the peer is there, and carries the totals. */
static bool may_skip_pulse(const struct stream *stream, int64_t now)
{
    int64_t last = stream->stats->pulsed;
    return !stream->busy && last != stream->pulsed && now - last < STREAM_PULSE_MS * MS &&
           now - stream->pulsed < QUIET_PULSE_MS * MS;
}

void stream_tend(struct stream *stream)
{
    if (stream->announced != stream->stream_set->changes)
        stream->announced = stream_set_encode(stream->stream_set, &stream->out);
    int64_t now = clock_ns();
    if (now < pulse_due(stream) && !compression_is_urgent(&stream->compression))
        return;
    stream->tended = now;
    if (may_skip_pulse(stream, now))
        return;
    stream->busy = false;
    stream->stats->pulsed = now;
    struct msg_frame_pulse pulse = {.waits = take_waits(stream, now)};
    compression_fill_pulse(&stream->compression, &pulse);
    if (stream->fill_tally)
        stream->fill_tally(stream->owner, &pulse.tally);
    pulse.has_limit = stream->tells_limit != NULL;
    pulse.limit = pulse.has_limit ? *stream->tells_limit : 0;
    stream_put(stream, FRAME_PULSE, &pulse);
}

bool stream_wait(struct stream *stream, bool for_input, int ms)
{
    stream_tend(stream);
    if (!stream_flush(stream))
        return false;
    int64_t until_pulse = (pulse_due(stream) - clock_ns()) / MS + 1;
    if (until_pulse < ms)
        ms = until_pulse > 0 ? (int)until_pulse : 0;
    return sleep_on(stream, for_input, false, ms);
}
