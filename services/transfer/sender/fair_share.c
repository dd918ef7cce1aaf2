#include "services/transfer/sender/fair_share.h"

#include "lib/base/limits.h"

#define HALF_LIFE_MS 500
/* What each stream is taken to have carried besides, so that a new one gets a part too. */
#define PRIOR_BYTES 65536.0
/* The parts add up to more than is left, since not every stream takes its own. */
#define SLACK 1.15
/* A stream has out at most this many times its recent bytes: some three seconds of its rate. */
#define BACKLOG_MAX 4
/* A chunk is at most this part of the room, so that the last ones can still even things out. */
#define CHUNKS_IN_ROOM 2

static uint64_t bytes_now(struct fair_share_rate *rate, int64_t now)
{
    int64_t passed = now / HALF_LIFE_MS - rate->period;
    if (passed > 0) {
        rate->bytes = passed < 64 ? rate->bytes >> passed : 0;
        rate->period += passed;
    }
    return rate->bytes;
}

void fair_share_join(struct fair_share *share)
{
    share->streams++;
}

void fair_share_leave(struct fair_share *share, struct fair_share_stream *stream, int64_t now)
{
    uint64_t own = bytes_now(&stream->rate, now), all = bytes_now(&share->rate, now);
    share->rate.bytes = all > own ? all - own : 0;
    share->streams--;
}

void fair_share_note_answer(struct fair_share *share, struct fair_share_stream *stream,
                            uint64_t bytes, int64_t now)
{
    stream->rate.bytes = bytes_now(&stream->rate, now) + bytes;
    share->rate.bytes = bytes_now(&share->rate, now) + bytes;
    stream->unanswered -= bytes;
}

uint64_t fair_share_chunk(struct fair_share *share, struct fair_share_stream *stream, uint64_t left,
                          int64_t now)
{
    if (share->streams < 2)
        return LIMIT_CHUNK;
    double own = (double)bytes_now(&stream->rate, now) + PRIOR_BYTES;
    double all = (double)bytes_now(&share->rate, now) + PRIOR_BYTES * share->streams;
    double part = SLACK * (double)left * own / all;
    /* Rates change, so half is held back, as far as the stream stays busy without it. */
    if (part > own / 2)
        part = (part > own ? part : own) / 2;
    double room = part + FAIR_SHARE_CHUNK_MIN - (double)stream->unanswered;
    if (room <= 0 || (double)stream->unanswered >= BACKLOG_MAX * own)
        return 0;
    uint64_t size = LIMIT_CHUNK;
    while (size > FAIR_SHARE_CHUNK_MIN &&
           ((double)size > room / CHUNKS_IN_ROOM || (double)size > own))
        size /= 2;
    return size;
}
