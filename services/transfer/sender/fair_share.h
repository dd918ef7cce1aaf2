/* How much of what is left a stream may take, so that all streams end together. Otherwise, on a far
 * wire, the job waits for seconds while its slowest streams empty their buffers. No I/O and no
 * lock. Both structs start as zeros, and times are on clock_ms. */
#pragma once

#include <stdint.h>

#define FAIR_SHARE_CHUNK_MIN ((uint64_t)16 << 10)

/* Bytes that were answered lately; older ones count for less. */
struct fair_share_rate {
    uint64_t bytes;
    int64_t period;
};

struct fair_share {
    struct fair_share_rate rate;
    unsigned streams;
};

struct fair_share_stream {
    struct fair_share_rate rate;
    uint64_t unanswered; /* bytes */
};

void fair_share_join(struct fair_share *share);
void fair_share_leave(struct fair_share *share, struct fair_share_stream *stream, int64_t now);
/* Takes `bytes` off the stream's `unanswered`. */
void fair_share_note_answer(struct fair_share *share, struct fair_share_stream *stream,
                            uint64_t bytes, int64_t now);
/* The largest chunk that the stream may take, a power of two; or 0 if it must first have an answer.
 * `left` counts all of the job's unanswered bytes, taken or not. */
uint64_t fair_share_chunk(struct fair_share *share, struct fair_share_stream *stream, uint64_t left,
                          int64_t now);
