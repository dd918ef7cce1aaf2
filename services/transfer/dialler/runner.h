/* A thread that dials one stream of a session and serves it. It rings the job's bell when the
 * stream opens and when it is over. */
#pragma once

#include "services/transfer/dialler/approach.h"
#include "services/transfer/session.h"

enum runner_state {
    RUNNER_DIALLING,
    RUNNER_OPEN,
    RUNNER_OVER
};

struct runner {
    LIST_ENTRY(runner) link;
    struct session *session;
    struct approach approach;
    struct msg_frame_job greeting;
    struct meter *meter;
    pthread_t thread;
    int cancel;
    bool dismissed;
    _Atomic enum runner_state state;

    /* Once it is over. */
    bool opened;
    enum standing standing;
    int64_t lived_ms;
    struct error error;
};

struct runner *runner_start(struct session *session, const struct approach *approach,
                            const struct msg_frame_job *greeting, struct meter *meter,
                            struct error *error);
/* Gives the stream up; it may take a moment to be over. */
void runner_dismiss(struct runner *runner);
/* Waits until it is over. */
void runner_free(struct runner *runner);
