/* How many streams a far wire gets. One connection may be held back by its buffers or, under CUBIC,
 * by a little loss. So the number triples while no queue shows that the wire is full, for as long
 * as that raises the rate. On a near wire so fast that the processor is the limit, more streams
 * than cores only take turns, so large files begin with one a core. No I/O. Start from
 * stream_count_start. */
#pragma once

#include <stdint.h>

#define STREAM_COUNT_FAR_MS 10
#define STREAM_COUNT_MAX 48 /* and none are added while all jobs together have this many */

/* The wire, now. Times are on clock_ms. */
struct stream_sample {
    int64_t now, rtt_ms;
    int64_t last_full, last_surely_full; /* as pacer_view gives them */
    uint64_t progress;                   /* bytes that its open streams have moved */
    uint64_t bytes_left;
    unsigned open, of_all_jobs;
};

struct stream_count {
    unsigned streams;
    unsigned cores;     /* large files get no more streams than this; 0 once that no longer holds */
    int64_t settled_at; /* when the newest streams will have reached their rate; 0 until open */
    int64_t began;      /* the measurement under way, or 0 */
    uint64_t progress;  /* then */
    uint64_t rate_before, best_rate; /* bytes a second: before the last step, and since */
    uint64_t peak_rate, last_rate;   /* with any number of streams */
};

/* `streams` is the route's number. `cores` is 0 where the processor cannot be the limit. */
struct stream_count stream_count_start(unsigned streams, unsigned cores);
void stream_count_update(struct stream_count *count, const struct stream_sample *sample);
