/* One attempt at a job, at one end: a sender or a receiver, and the streams that serve it. It
 * outlives any stream and any wire, but not a restart of transfer at either end. */
#pragma once

#include "services/transfer/disk/share_sources.h"
#include "services/transfer/job/job.h"
#include "services/transfer/stream/stream.h"

struct session {
    uint64_t id;
    struct job *job;
    struct arena arena;
    struct stream_set stream_set;
    struct sender *sender; /* one of these two, until it is closed */
    struct receiver *receiver;
    /* In place of either, if this node only passes another's frames on. */
    void (*take_terms)(struct session *session, const struct msg_terms *theirs);
    void (*pass_on)(struct session *session, struct stream *stream);
    struct share_sources sources; /* what a peer reads */
    /* The inbox or share that is written, open since it was checked. For a local destination, only
     * `root` and `rest` are set: the last folder of its path that existed, and the rest of the
     * path. */
    struct share share;
    unsigned made;       /* the depth in `share.rest` of the first folder that this session made */
    struct trash *trash; /* for what a peer replaces, or NULL */
    unsigned needs;      /* the features that the job needs of the other end */
    atomic_bool compresses; /* the other end takes blocks, and the data is real */
    struct msg_terms terms; /* this end's, for its first frame on each stream */
    /* For the peer that sends here; NULL in other sessions. */
    const char *destination; /* such as "inbox/2025" */
    const char *remark;      /* may be NULL */
};

/* Finds the job's sources or its destination at this end, and checks that the peer may use them. */
struct session *session_open(struct job *job, uint64_t id, struct error *error);
/* Ends the streams, and leaves the destination resumable. Folders that were made for nothing go. */
void session_close(struct session *session);
void session_free(struct session *session);

/* Takes in the other end's terms, before a stream is served. Fails if it lacks what the job needs.
 */
bool session_agree(struct session *session, const struct msg_terms *theirs, struct error *error);
/* Serves a stream that has joined the stream set until it ends, and takes it out of the set. */
void session_run(struct session *session, struct stream *stream);
/* For the job's own thread: updates the job's totals. True once the session is over; `error` then
 * has a fault unless it ran to its end. */
bool session_poll(struct session *session, struct error *error);
/* The peer says that the session has finished. True if this end sends, and lacks only the answer to
 * its last request. */
bool session_accept_finish(struct session *session);
/* While the peer is silent, another job may take over this one's files. */
void session_note_silence(struct session *session, bool silent);
