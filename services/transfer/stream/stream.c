#include "services/transfer/stream/stream.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/wakeup.h"

#define MS ((int64_t)1000000)
/* A young stream pulses sooner: a `get` learns from pulses how many streams to open. */
#define FIRST_PULSE_MS 4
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
    stream->pulsed = stream->born;
    stream->load = machine_load();
    return stream;
}

void stream_free(struct stream *stream)
{
    channel_close(stream->channel);
    wakeup_close(stream->wakeup);
    buffer_free(&stream->out);
    buffer_free(&stream->scratch);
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

/* Handles pulses, retirements and unknown frames; false for a frame that is the owner's. */
static bool absorb(struct stream *stream, const struct frame *frame)
{
    if (frame->type == FRAME_PULSE && stream->stats)
        link_stats_add_waits(stream->stats, &stream->far, &frame->as.pulse.waits, true);
    if (frame->type == FRAME_PULSE && stream->take_tally)
        stream->take_tally(stream->owner, &frame->as.pulse.tally);
    if (frame->type == FRAME_PULSE && stream->takes_limit && frame->as.pulse.has_limit)
        *stream->takes_limit = frame->as.pulse.limit;
    if (frame->type == FRAME_RETIRE && stream->stream_set)
        stream_set_retire(stream->stream_set, frame->as.retire.streams.items,
                          frame->as.retire.streams.count);
    return frame->type == FRAME_PULSE || frame->type == FRAME_RETIRE ||
           frame->type == FRAME_UNKNOWN;
}

int stream_next(struct stream *stream, struct frame *frame)
{
    while (is_wanted(stream)) {
        if (stream->held)
            channel_consume(stream->channel, stream->held);
        stream->held = 0;
        arena_reset(&stream->arena);
        struct blob bytes = channel_peek(stream->channel);
        if (!frame_decode(bytes, frame, &stream->want, &stream->arena, &stream->error))
            return -1;
        if (stream->want > bytes.size) {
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
            continue;
        }
        stream->held = stream->want;
        stream->arrived = 0;
        stream->heard = clock_ns();
        if (stream->stats)
            stream->stats->received += stream->held;
        if (!absorb(stream, frame))
            return 1;
    }
    return -1;
}

static bool sleep_on(struct stream *stream, bool reading, bool writing, int ms)
{
    stream->awake_since = INT64_MAX;
    channel_wait(stream->channel, reading ? stream->want : 0, writing, stream->wakeup, ms);
    stream->awake_since = clock_ns();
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

bool stream_flush(struct stream *stream)
{
    size_t size = stream->out.size;
    stream->out.size = 0;
    return write_all(stream, stream->out.data, size, false);
}

bool stream_send_from(struct stream *stream, enum frame_type type, const void *message, size_t size,
                      int file, uint64_t offset)
{
    stream_seal(stream, type, message, size);
    if (size < SEND_FILE_MIN || !channel_can_send_files(stream->channel))
        return stream_flush(stream);
    size_t head = stream->out.size - size, done = 0;
    stream->out.size = 0;
    if (!write_all(stream, stream->out.data, head, true))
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
    int64_t gap = stream->pulsed - stream->born + FIRST_PULSE_MS * MS;
    return stream->pulsed + (gap < STREAM_PULSE_MS * MS ? gap : STREAM_PULSE_MS * MS);
}

void stream_tend(struct stream *stream)
{
    if (stream->announced != stream->stream_set->changes)
        stream->announced = stream_set_encode(stream->stream_set, &stream->out);
    int64_t now = clock_ns();
    if (now < pulse_due(stream))
        return;
    struct msg_frame_pulse pulse = {.waits = take_waits(stream, now)};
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

void stream_set_init(struct stream_set *stream_set)
{
    *stream_set =
        (struct stream_set){.lock = PTHREAD_MUTEX_INITIALIZER, .left = PTHREAD_COND_INITIALIZER};
}

void stream_set_close(struct stream_set *stream_set)
{
    pthread_mutex_lock(&stream_set->lock);
    stream_set->closed = true;
    struct stream *stream;
    LIST_FOREACH (stream, &stream_set->streams, link)
        stream_cancel(stream);
    while (stream_set->count)
        pthread_cond_wait(&stream_set->left, &stream_set->lock);
    pthread_mutex_unlock(&stream_set->lock);
}

void stream_set_free(struct stream_set *stream_set)
{
    ranges_free(&stream_set->retired);
}

static bool is_retired(const struct stream_set *stream_set, const struct stream *stream)
{
    return ranges_cover(&stream_set->retired, stream->number, stream->number + 1);
}

bool stream_set_join(struct stream_set *stream_set, struct stream *stream)
{
    pthread_mutex_lock(&stream_set->lock);
    bool ok = !stream_set->closed && stream_set->count < STREAM_SET_STREAMS_MAX &&
              !is_retired(stream_set, stream);
    if (ok) {
        LIST_INSERT_HEAD(&stream_set->streams, stream, link);
        stream_set->count++;
        stream->stream_set = stream_set;
    }
    pthread_mutex_unlock(&stream_set->lock);
    return ok;
}

void stream_set_leave(struct stream_set *stream_set, struct stream *stream)
{
    pthread_mutex_lock(&stream_set->lock);
    LIST_REMOVE(stream, link);
    stream_set->count--;
    stream->stream_set = NULL;
    pthread_cond_broadcast(&stream_set->left);
    pthread_mutex_unlock(&stream_set->lock);
}

/* A stream that has been awake all that time is held up by our own disk. One that woke only to send
 * its pulse says nothing of the peer. */
bool stream_set_is_attended(struct stream_set *stream_set, int64_t since)
{
    bool attended = false;
    pthread_mutex_lock(&stream_set->lock);
    const struct stream *stream;
    LIST_FOREACH (stream, &stream_set->streams, link)
        attended = attended || stream->awake_since < since || stream->heard >= since;
    pthread_mutex_unlock(&stream_set->lock);
    return attended;
}

static void retire(struct stream_set *stream_set, struct msg_range numbers)
{
    if (!ranges_cover(&stream_set->retired, numbers.start, numbers.end) &&
        ranges_add(&stream_set->retired, numbers.start, numbers.end))
        stream_set->changes++;
}

/* The others are woken, to tell the peer. */
static void cancel_retired(struct stream_set *stream_set)
{
    struct stream *stream;
    LIST_FOREACH (stream, &stream_set->streams, link) {
        if (is_retired(stream_set, stream))
            stream_cancel(stream);
        else
            wakeup_signal(stream->wakeup);
    }
}

void stream_set_retire(struct stream_set *stream_set, const struct msg_range *numbers, size_t count)
{
    pthread_mutex_lock(&stream_set->lock);
    uint64_t before = stream_set->changes;
    for (size_t i = 0; i < count; i++)
        retire(stream_set, numbers[i]);
    if (stream_set->changes != before)
        cancel_retired(stream_set);
    pthread_mutex_unlock(&stream_set->lock);
}

void stream_set_retire_one(struct stream_set *stream_set, uint64_t number)
{
    stream_set_retire(stream_set, &(struct msg_range){number, number + 1}, 1);
}

void stream_set_retire_wire(struct stream_set *stream_set, uint64_t wire)
{
    pthread_mutex_lock(&stream_set->lock);
    struct stream *stream;
    LIST_FOREACH (stream, &stream_set->streams, link) {
        if (stream->wire == wire)
            retire(stream_set, (struct msg_range){stream->number, stream->number + 1});
    }
    cancel_retired(stream_set);
    pthread_mutex_unlock(&stream_set->lock);
}

uint64_t stream_set_encode(struct stream_set *stream_set, struct buffer *out)
{
    pthread_mutex_lock(&stream_set->lock);
    size_t all = stream_set->retired.count, count = all < LIMIT_RANGES ? all : LIMIT_RANGES;
    struct msg_frame_retire newest = {{stream_set->retired.items + (all - count), count}};
    frame_encode(FRAME_RETIRE, &newest, 0, out);
    uint64_t changes = stream_set->changes;
    pthread_mutex_unlock(&stream_set->lock);
    return changes;
}

uint64_t stream_set_progress(struct stream_set *stream_set, uint64_t wire)
{
    uint64_t progress = 0;
    pthread_mutex_lock(&stream_set->lock);
    struct stream *stream;
    LIST_FOREACH (stream, &stream_set->streams, link) {
        if (stream->wire == wire)
            progress += channel_progress(stream->channel);
    }
    pthread_mutex_unlock(&stream_set->lock);
    return progress;
}
