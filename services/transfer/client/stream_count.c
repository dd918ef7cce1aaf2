#include "services/transfer/client/stream_count.h"

#include <stdbool.h>

#define CORES_LEAST 2
#define FAST_STREAM 100000 /* bytes a millisecond; a slower one waits for a wire or a disk */
#define GROWTH 3
#define FIRST_STEP 18
#define SETTLE_ROUND_TRIPS 4
#define MEASURE_ROUND_TRIPS 4
#define MEASURE_LEAST_MS 250
/* New streams take about this many to be of use. */
#define WORTH_ROUND_TRIPS 25

/* Twice in a row: BBR slows down for a moment now and then, to measure the round trip. */
static bool has_fallen(const struct stream_count *count, uint64_t rate, uint64_t from)
{
    return rate < from / 5 * 4 && count->last_rate < from / 5 * 4;
}

/* A rate that has fallen well below its best is TCP answering loss, which more streams outweigh. */
static bool may_gain(const struct stream_count *count, uint64_t rate)
{
    return rate > count->rate_before + count->rate_before / 5 ||
           has_fallen(count, rate, count->best_rate);
}

/* The slower the streams, the later they acknowledge a receiver's replies, which then seem to have
 * queued. But a wire that carried much more before is not full. */
static bool has_room(const struct stream_count *count, const struct stream_sample *sample,
                     uint64_t rate)
{
    return sample->last_full < count->began ||
           (sample->last_surely_full < count->began && has_fallen(count, rate, count->peak_rate));
}

static void judge(struct stream_count *count, const struct stream_sample *sample, uint64_t rate)
{
    bool lasts = sample->bytes_left > rate / 1000 * WORTH_ROUND_TRIPS * (uint64_t)sample->rtt_ms;
    count->peak_rate = rate > count->peak_rate ? rate : count->peak_rate;
    if (has_room(count, sample, rate) && sample->of_all_jobs < STREAM_COUNT_MAX && rate && lasts &&
        may_gain(count, rate)) {
        unsigned more = GROWTH * count->streams > FIRST_STEP ? GROWTH * count->streams : FIRST_STEP;
        *count = (struct stream_count){.streams = more < STREAM_COUNT_MAX ? more : STREAM_COUNT_MAX,
                                       .rate_before = rate,
                                       .peak_rate = count->peak_rate};
    } else if (rate > count->best_rate) {
        count->best_rate = rate;
    }
    count->last_rate = rate;
}

struct stream_count stream_count_start(unsigned streams, unsigned cores)
{
    cores = cores && cores < CORES_LEAST ? CORES_LEAST : cores;
    return (struct stream_count){.streams = streams, .cores = cores < streams ? cores : 0};
}

static void check_speed(struct stream_count *count, const struct stream_sample *sample)
{
    int64_t ms = sample->now - count->began;
    if (!sample->open || (count->began && ms < MEASURE_LEAST_MS))
        return;
    if (count->began &&
        sample->progress < count->progress + (uint64_t)ms * FAST_STREAM * count->cores)
        count->cores = 0;
    count->began = count->cores ? sample->now : 0;
    count->progress = sample->progress;
}

void stream_count_update(struct stream_count *count, const struct stream_sample *sample)
{
    if (count->cores) {
        check_speed(count, sample);
        return;
    }
    if (sample->rtt_ms < STREAM_COUNT_FAR_MS || sample->open < count->streams ||
        sample->progress < count->progress) {
        count->settled_at = count->began = 0;
        count->progress = 0;
        return;
    }
    if (!count->settled_at)
        count->settled_at = sample->now + SETTLE_ROUND_TRIPS * sample->rtt_ms;
    int64_t ms = sample->now - count->began;
    if (sample->now < count->settled_at || ms < MEASURE_LEAST_MS ||
        ms < MEASURE_ROUND_TRIPS * sample->rtt_ms)
        return;
    if (count->began)
        judge(count, sample, (sample->progress - count->progress) * 1000 / (uint64_t)ms);
    count->began = count->settled_at ? sample->now : 0;
    count->progress = sample->progress;
}
