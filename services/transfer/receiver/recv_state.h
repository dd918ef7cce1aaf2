/* What the thread of one stream brings to each request that it answers. */
#pragma once

#include "services/transfer/receiver/commit.h"
#include "services/transfer/receiver/pipe_writer.h"

struct recv_state {
    struct destination *dest;
    struct pipe_writer *writer; /* may be NULL */
    struct folder folder;
    struct folder link_folder; /* for the file that a hard link names */
    struct buffer scratch;
    struct reply_queue *replies;
    struct commits commits; /* for the thread to submit */
    const char *warning;    /* about a request that went well, or NULL */
    struct error error;     /* filled with each verdict of failure */
};

static inline enum verdict recv_state_refuse(struct recv_state *state, enum verdict verdict,
                                             enum cause cause, const char *reason)
{
    error_fail(&state->error, cause, "%s", reason);
    return verdict;
}
