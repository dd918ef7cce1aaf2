#include "services/transfer/stream/compression.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"

/* A receiver takes this many frames outside blocks as a sign that the sender has stopped. */
#define PLAIN_FRAMES_MAX 64
#define REPLY_LEVEL 3
#define LONG_WAIT_NS 10000000
/* Less than this is mostly heads, and says nothing of how the data compresses. */
#define RATIO_BYTES_MIN 2048

static bool is_probe(void *owner, size_t size)
{
    struct compression *compression = owner;
    if (size < LEVEL_SAMPLE_BYTES)
        return false;
    pthread_mutex_lock(&compression->stats->lock);
    compression->probing = level_take_probe(&compression->stats->level);
    pthread_mutex_unlock(&compression->stats->lock);
    return compression->probing;
}

void compression_start(struct compression *compression, const struct compression_options *options,
                       struct link_stats *stats)
{
    compression->options = *options;
    compression->stats = options->level == LEVEL_NONE ? NULL : stats;
    compression->writer.is_probe = is_probe;
    compression->writer.owner = compression;
    compression->awaited = true;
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
    compression->probing = false;
    compression->writer.lean = level && compression->stats->streams > LIMIT_STREAMS;
    int64_t started = level ? clock_ns() : 0;
    struct blob next = block_writer_next(&compression->writer, frames, level);
    size_t taken = before.size - frames->size;
    if (taken >= RATIO_BYTES_MIN)
        compression->ratio = (double)next.size / (double)taken;
    if (next.data == before.data)
        return next;
    compression->stats->saved += (int64_t)taken - (int64_t)next.size;
    if (adapts(compression) && !compression->probing) {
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

/* One core is left for TLS and the kernel. */
static unsigned compressors_max(void)
{
    static atomic_uint most;
    if (!most) {
        long cores = sysconf(_SC_NPROCESSORS_ONLN);
        most = cores > 1 ? (unsigned)cores - 1 : 1;
    }
    return most;
}

/* With the lock held. */
static void set_counted(struct compression *compression, bool counted)
{
    compression->stats->compressors += (unsigned)counted - (unsigned)compression->counted;
    compression->counted = counted;
}

bool compression_is_spare(struct compression *compression)
{
    if (!adapts(compression))
        return false;
    struct link_stats *stats = compression->stats;
    pthread_mutex_lock(&stats->lock);
    bool few = level_is_short_of_cpu(&stats->level) && stats->streams <= LIMIT_STREAMS;
    set_counted(compression,
                few && (compression->counted || stats->compressors < compressors_max()));
    pthread_mutex_unlock(&stats->lock);
    return few && !compression->counted;
}

void compression_stop(struct compression *compression)
{
    if (!compression->counted)
        return;
    pthread_mutex_lock(&compression->stats->lock);
    set_counted(compression, false);
    pthread_mutex_unlock(&compression->stats->lock);
}

uint64_t compression_estimate(const struct compression *compression, uint64_t size)
{
    return compression->ratio > 0 ? (uint64_t)((double)size * compression->ratio) : size;
}

bool compression_receive(struct compression *compression, const struct frame *frame, size_t size,
                         struct error *error)
{
    struct compression_sample *sample =
        size >= LEVEL_SAMPLE_BYTES ? &compression->large : &compression->small;
    sample->bytes += size;
    sample->ns += compression->waited;
    compression->waited = 0;
    if (frame->type != FRAME_BLOCK) {
        compression->plain_frames +=
            frame->type != FRAME_PULSE && compression->plain_frames < PLAIN_FRAMES_MAX;
        return true;
    }
    if (!compression->stats)
        return error_fail(error, CAUSE_PROTOCOL, "the peer compresses, which was not agreed");
    compression->plain_frames = 0;
    compression->awaited = compression->awaited || frame->as.block.probe;
    compression->doubted = compression->doubted || frame->as.block.probe;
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

static bool has_report(const struct compression *compression)
{
    return compression->stats && !compression->options.sends &&
           compression->small.bytes + compression->large.bytes >= LEVEL_SAMPLE_BYTES;
}

static bool has_waited_long(const struct compression *compression)
{
    return compression->small.ns + compression->large.ns > LONG_WAIT_NS;
}

bool compression_is_urgent(const struct compression *compression)
{
    return has_report(compression) &&
           (compression->awaited || (compression->doubted && has_waited_long(compression)));
}

void compression_fill_pulse(struct compression *compression, struct msg_frame_pulse *pulse)
{
    if (!has_report(compression))
        return;
    pulse->large = compression->large.bytes != 0;
    const struct compression_sample *sample =
        pulse->large ? &compression->large : &compression->small;
    pulse->arrived = sample->bytes;
    pulse->waited = sample->ns;
    compression->doubted = compression->doubted && !has_waited_long(compression);
    compression->awaited = false;
    compression->small = compression->large = (struct compression_sample){0};
}

void compression_take_pulse(struct compression *compression, const struct msg_frame_pulse *pulse,
                            uint64_t limit)
{
    if (!adapts(compression) || !pulse->arrived)
        return;
    struct link_stats *stats = compression->stats;
    struct level_report report = {pulse->arrived, pulse->waited, pulse->large,
                                  stats->streams, limit,         clock_ns()};
    pthread_mutex_lock(&stats->lock);
    report.streams = stats->compressors ? stats->compressors : report.streams;
    int before = level_current(&stats->level);
    level_add_report(&stats->level, &report);
    int after = level_current(&stats->level);
    pthread_mutex_unlock(&stats->lock);
    if (after != before)
        log_debug("compression goes from level %d to %d", before, after);
}
