/* One stream's compression in both directions, and the measurements that its level follows. For the
 * stream's thread. From {0} until compression_start, it sends no blocks and refuses any. */
#pragma once

#include "services/transfer/compress/block_reader.h"
#include "services/transfer/compress/block_writer.h"
#include "services/transfer/stream/link_stats.h"

struct compression_options {
    int level;  /* as from level_parse */
    bool sends; /* this end has the source; the other compresses for as long as this one does */
};

struct compression_sample {
    uint64_t bytes, ns;
};

struct compression {
    struct compression_options options;
    struct link_stats *stats; /* NULL while it is not started */
    struct block_writer writer;
    struct block_reader reader;
    double ratio;          /* of the latest data's size on the wire to its own; 0 before any */
    unsigned plain_frames; /* received since the last block */
    int64_t saved;         /* by the block in hand, so far */
    bool counted;          /* among the wire's `compressors` */
    bool probing;          /* the last block that was made is a probe */

    /* At a receiver. */
    uint64_t waited;                        /* ns, for the frame that is arriving */
    struct compression_sample small, large; /* frames since the last report */
    bool awaited; /* the sender wants the next report at once: the first, or that of a probe */
    bool doubted; /* a probe may have turned compression off, so long waits are told at once */
};

/* Once the peer is known to take blocks. */
void compression_start(struct compression *compression, const struct compression_options *options,
                       struct link_stats *stats);
/* Before the stream leaves its session, whose `stats` may not outlast it. */
void compression_stop(struct compression *compression);
void compression_free(struct compression *compression);

/* Like block_writer_next, at the level that is best now. */
struct blob compression_next(struct compression *compression, struct blob *frames);
/* Would it compress this data? If not, the caller may send its frame as it is. */
bool compression_wants(struct compression *compression, struct blob data);
/* True while this stream should take no work. More contexts than there are cores to run them only
 * share the caches and split the history, which costs a tenth in bytes and doubles the time. */
bool compression_is_spare(struct compression *compression);
/* The likely size on the wire. */
uint64_t compression_estimate(const struct compression *compression, uint64_t size);

/* For every frame from the wire, with its size. A block is opened, and must stay where it is until
 * its frames have been taken and used. */
bool compression_receive(struct compression *compression, const struct frame *frame, size_t size,
                         struct error *error);
bool compression_has_frame(const struct compression *compression);
bool compression_take_frame(struct compression *compression, struct frame *frame,
                            struct arena *arena, struct error *error);

/* The stream has slept for this long with a part of a frame in hand. */
void compression_add_wait(struct compression *compression, int64_t ns);
/* A pulse should leave now: the sender's level may be wrong until it comes. */
bool compression_is_urgent(const struct compression *compression);
void compression_fill_pulse(struct compression *compression, struct msg_frame_pulse *pulse);
void compression_take_pulse(struct compression *compression, const struct msg_frame_pulse *pulse,
                            uint64_t limit);
