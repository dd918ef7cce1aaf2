#include "services/transfer/stream/compression.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

/* A receiver takes this many frames outside blocks as a sign that the sender has stopped. */
#define PLAIN_FRAMES_MAX 64
#define REPLY_LEVEL 3
/* Less than this is mostly heads, and says nothing of how the data compresses. */
#define RATIO_BYTES_MIN 2048

void compression_start(struct compression *compression, const struct compression_options *options,
                       struct link_stats *stats)
{
    compression->options = *options;
    compression->stats = options->level == LEVEL_NONE ? NULL : stats;
}

void compression_free(struct compression *compression)
{
    block_writer_free(&compression->writer);
    block_reader_free(&compression->reader);
}

static bool adapts(const struct compression *compression)
{
    return compression->stats && compression->options.level == LEVEL_AUTO &&
           compression->options.sends;
}

static int level_now(const struct compression *compression)
{
    if (!compression->stats || compression->options.level != LEVEL_AUTO)
        return compression->options.level;
    if (!compression->options.sends)
        return compression->plain_frames < PLAIN_FRAMES_MAX ? REPLY_LEVEL : LEVEL_NONE;
    pthread_mutex_lock(&compression->stats->lock);
    int level = level_current(&compression->stats->level);
    pthread_mutex_unlock(&compression->stats->lock);
    return level;
}

struct blob compression_next(struct compression *compression, struct blob *frames)
{
    struct blob before = *frames;
    int level = level_now(compression);
    int64_t started = level ? clock_ns() : 0;
    struct blob next = block_writer_next(&compression->writer, frames, level);
    size_t taken = before.size - frames->size;
    if (taken >= RATIO_BYTES_MIN)
        compression->ratio = (double)next.size / (double)taken;
    if (next.data == before.data)
        return next;
    compression->stats->saved += (int64_t)taken - (int64_t)next.size;
    if (adapts(compression)) {
        int64_t ns = clock_ns() - started;
        pthread_mutex_lock(&compression->stats->lock);
        level_add_block(&compression->stats->level, level, taken, next.size, ns);
        pthread_mutex_unlock(&compression->stats->lock);
    }
    return next;
}

bool compression_wants(struct compression *compression, struct blob data)
{
    if (level_now(compression) && block_writer_try(&compression->writer, data))
        return true;
    compression->ratio = 1;
    return false;
}

uint64_t compression_estimate(const struct compression *compression, uint64_t size)
{
    return compression->ratio > 0 ? (uint64_t)((double)size * compression->ratio) : size;
}

bool compression_receive(struct compression *compression, const struct frame *frame, size_t size,
                         struct error *error)
{
    compression->arrived += size;
    if (frame->type != FRAME_BLOCK) {
        compression->plain_frames +=
            frame->type != FRAME_PULSE && compression->plain_frames < PLAIN_FRAMES_MAX;
        return true;
    }
    if (!compression->stats)
        return error_fail(error, CAUSE_PROTOCOL, "the peer compresses, which was not agreed");
    compression->plain_frames = 0;
    compression->saved = -(int64_t)size;
    return block_reader_open(&compression->reader, frame, error);
}

bool compression_has_frame(const struct compression *compression)
{
    return block_reader_has_more(&compression->reader);
}

bool compression_take_frame(struct compression *compression, struct frame *frame,
                            struct arena *arena, struct error *error)
{
    size_t size;
    if (!block_reader_next(&compression->reader, frame, &size, arena, error))
        return false;
    compression->saved += (int64_t)size;
    if (!compression_has_frame(compression))
        compression->stats->saved += compression->saved;
    return true;
}

void compression_add_wait(struct compression *compression, int64_t ns)
{
    compression->waited += (uint64_t)ns;
}

static bool reports(const struct compression *compression)
{
    return compression->stats && !compression->options.sends;
}

bool compression_has_first_report(const struct compression *compression)
{
    return !compression->reported && compression->arrived >= LEVEL_SAMPLE_BYTES &&
           reports(compression);
}

void compression_fill_pulse(struct compression *compression, struct msg_frame_pulse *pulse)
{
    if (!reports(compression) || compression->arrived < LEVEL_SAMPLE_BYTES)
        return;
    pulse->arrived = compression->arrived;
    pulse->waited = compression->waited;
    compression->arrived = compression->waited = 0;
    compression->reported = true;
}

void compression_take_pulse(struct compression *compression, const struct msg_frame_pulse *pulse,
                            uint64_t limit)
{
    if (!adapts(compression) || !pulse->arrived)
        return;
    struct link_stats *stats = compression->stats;
    struct level_report report = {pulse->arrived, pulse->waited, stats->streams, limit, clock_ns()};
    pthread_mutex_lock(&stats->lock);
    int before = level_current(&stats->level);
    level_add_report(&stats->level, &report);
    int after = level_current(&stats->level);
    pthread_mutex_unlock(&stats->lock);
    if (after != before)
        log_debug("compression goes from level %d to %d", before, after);
}
