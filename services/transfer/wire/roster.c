#include "services/transfer/wire/roster.h"

#include "lib/os/process.h"
#include "services/transfer/wire/stream.h"

void roster_init(struct roster *roster)
{
    *roster = (struct roster){.lock = PTHREAD_MUTEX_INITIALIZER, .left = PTHREAD_COND_INITIALIZER};
}

void roster_close(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    roster->closed = true;
    struct stream *stream;
    LIST_FOREACH (stream, &roster->streams, link)
        stream_cancel(stream);
    while (roster->count)
        pthread_cond_wait(&roster->left, &roster->lock);
    pthread_mutex_unlock(&roster->lock);
}

void roster_free(struct roster *roster)
{
    ranges_free(&roster->retired);
}

static bool is_retired(const struct roster *roster, const struct stream *stream)
{
    return ranges_cover(&roster->retired, stream->number, stream->number + 1);
}

bool roster_join(struct roster *roster, struct stream *stream)
{
    pthread_mutex_lock(&roster->lock);
    bool ok = !roster->closed && roster->count < ROSTER_STREAMS_MAX && !is_retired(roster, stream);
    if (ok) {
        LIST_INSERT_HEAD(&roster->streams, stream, link);
        roster->count++;
        stream->roster = roster;
    }
    pthread_mutex_unlock(&roster->lock);
    return ok;
}

void roster_leave(struct roster *roster, struct stream *stream)
{
    pthread_mutex_lock(&roster->lock);
    LIST_REMOVE(stream, link);
    roster->count--;
    stream->roster = NULL;
    pthread_cond_broadcast(&roster->left);
    pthread_mutex_unlock(&roster->lock);
}

/* A stream that has been awake all that time is held up by our own disk. One that woke only to send
 * its pulse says nothing of the peer. */
bool roster_is_attended(struct roster *roster, int64_t since)
{
    bool attended = false;
    pthread_mutex_lock(&roster->lock);
    const struct stream *stream;
    LIST_FOREACH (stream, &roster->streams, link)
        attended = attended || stream->awake_since < since || stream->heard >= since;
    pthread_mutex_unlock(&roster->lock);
    return attended;
}

static void retire(struct roster *roster, struct msg_range numbers)
{
    if (!ranges_cover(&roster->retired, numbers.start, numbers.end) &&
        ranges_add(&roster->retired, numbers.start, numbers.end))
        roster->changes++;
}

/* The others are woken, to pass the news on. */
static void cancel_retired(struct roster *roster)
{
    struct stream *stream;
    LIST_FOREACH (stream, &roster->streams, link) {
        if (is_retired(roster, stream))
            stream_cancel(stream);
        else
            process_bell_ring(stream->bell);
    }
}

void roster_retire(struct roster *roster, const struct msg_range *numbers, size_t count)
{
    pthread_mutex_lock(&roster->lock);
    uint64_t before = roster->changes;
    for (size_t i = 0; i < count; i++)
        retire(roster, numbers[i]);
    if (roster->changes != before)
        cancel_retired(roster);
    pthread_mutex_unlock(&roster->lock);
}

void roster_retire_one(struct roster *roster, uint64_t number)
{
    roster_retire(roster, &(struct msg_range){number, number + 1}, 1);
}

void roster_retire_wire(struct roster *roster, uint64_t wire)
{
    pthread_mutex_lock(&roster->lock);
    struct stream *stream;
    LIST_FOREACH (stream, &roster->streams, link) {
        if (stream->wire == wire)
            retire(roster, (struct msg_range){stream->number, stream->number + 1});
    }
    cancel_retired(roster);
    pthread_mutex_unlock(&roster->lock);
}

uint64_t roster_encode(struct roster *roster, struct buffer *out)
{
    pthread_mutex_lock(&roster->lock);
    size_t all = roster->retired.count, count = all < LIMIT_RANGES ? all : LIMIT_RANGES;
    struct msg_frame_retire newest = {{roster->retired.items + (all - count), count}};
    frame_encode(FRAME_RETIRE, &newest, 0, out);
    uint64_t changes = roster->changes;
    pthread_mutex_unlock(&roster->lock);
    return changes;
}

uint64_t roster_progress(struct roster *roster, uint64_t wire)
{
    uint64_t progress = 0;
    pthread_mutex_lock(&roster->lock);
    struct stream *stream;
    LIST_FOREACH (stream, &roster->streams, link) {
        if (stream->wire == wire)
            progress += channel_progress(stream->channel);
    }
    pthread_mutex_unlock(&roster->lock);
    return progress;
}
