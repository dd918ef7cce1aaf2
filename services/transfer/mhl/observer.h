/* Whoever waits for long work on a folder: it hears of progress and of problems, and may stop the
 * work. For one thread. */
#pragma once

#include "proto/messages.h"

struct observer {
    struct msg_tally tally; /* the work keeps it up to date */
    /* Called for each entry and each block. False stops the work with that error. */
    bool (*tick)(struct observer *observer, struct error *error);
    void (*note)(struct observer *observer, const struct msg_job_note *note);
    void *context;
    bool stopped; /* `tick` has failed, so the error is not that of one file */
};

static inline bool observer_tick(struct observer *observer, struct error *error)
{
    observer->stopped = !observer->tick(observer, error);
    return !observer->stopped;
}
