/* What the thread of one stream brings to each request that it answers. */
#pragma once

#include "proto/change.h"
#include "services/transfer/receiver/commit.h"
#include "services/transfer/receiver/pipe_writer.h"

/* The attributes that have come ahead of a request. */
struct gathered {
    struct buffer list;
    uint64_t reserved;    /* their whole size */
    enum verdict verdict; /* for the request, if something has gone wrong */
};

struct recv_state {
    struct destination *dest;
    struct pipe_writer *writer; /* may be NULL */
    struct folder folder;
    struct folder link_folder; /* for the file that a hard link names */
    struct buffer scratch;
    struct reply_queue *replies;
    struct commits commits; /* for the thread to submit */
    struct gathered gathered;
    struct commit *sidecar; /* written for the request in hand, or NULL */
    const char *warning;    /* about a request that went well, or NULL */
    enum change change;     /* why the entry in hand changes */
    struct error error;     /* filled with each verdict of failure */
    const char *sent_path;  /* of the entry in hand, before --keep-both renamed it */
    char version_path[LIMIT_PATH + 1];
};

/* Queues the commit of the request in hand, after that of its sidecar. */
static inline void recv_state_commit(struct recv_state *state, struct commit *commit)
{
    if (state->sidecar)
        TAILQ_INSERT_TAIL(&state->commits, state->sidecar, link);
    state->sidecar = NULL;
    TAILQ_INSERT_TAIL(&state->commits, commit, link);
}

static inline enum verdict recv_state_refuse(struct recv_state *state, enum verdict verdict,
                                             enum cause cause, const char *reason)
{
    error_fail(&state->error, cause, "%s", reason);
    return verdict;
}
