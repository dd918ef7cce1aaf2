#include "services/transfer/stream/stream.h"

#include "lib/os/wakeup.h"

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
