/* A thread that dials one stream of a session and serves it. It rings the job's bell when the
 * stream opens and when it is over. */
#pragma once

#include "services/transfer/client/connector.h"
#include "services/transfer/session/session.h"

enum stream_worker_state {
    STREAM_WORKER_DIALLING,
    STREAM_WORKER_OPEN,
    STREAM_WORKER_OVER
};

struct stream_worker {
    LIST_ENTRY(stream_worker) link;
    struct session *session;
    struct connector connector;
    struct msg_frame_job job_frame;
    struct link_stats *stats;
    pthread_t thread;
    int cancel;
    bool dismissed;
    _Atomic enum stream_worker_state state;

    /* Once it is over. */
    bool opened;
    enum standing standing;
    int64_t lived_ms;
    struct error error;
};

struct stream_worker *stream_worker_start(struct session *session,
                                          const struct connector *connector,
                                          const struct msg_frame_job *job_frame,
                                          struct link_stats *stats, struct error *error);
/* Gives the stream up; it may take a moment to be over. */
void stream_worker_dismiss(struct stream_worker *worker);
/* Waits until it is over. */
void stream_worker_free(struct stream_worker *worker);
