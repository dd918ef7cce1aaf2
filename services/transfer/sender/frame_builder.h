/* Turns a request into its frame, reading and hashing the source for it. For one thread. */
#pragma once

#include "services/transfer/sender/reader.h"
#include "services/transfer/sender/sender.h"

struct frame_builder {
    struct sender *sender;
    struct stream *stream;
    struct reader reader;
    /* Between the pieces of large attributes: sends what is there, and waits for --limit. */
    bool (*pace)(void *stream_owner, uint64_t size);
    bool broken; /* that failed, and so has the stream */
};

/* Adds the frame to the stream and returns VERDICT_PENDING; or adds nothing and returns the answer
 * itself, with the cause of a failure in `source.error`. A chunk's request is given its digest. */
enum verdict frame_builder_put(struct frame_builder *builder, struct request *request);
/* A CHUNK_DATA is only read by frame_builder_put, and this must follow. It may block, and the
 * stream's `while_blocked` then runs. */
bool frame_builder_send_data(struct frame_builder *builder, const struct request *request);
