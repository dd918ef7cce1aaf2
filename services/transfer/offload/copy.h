/* One destination of an offload, on a thread of its own: an examination of what is there, the copy
 * as a part of the job, and the history. */
#pragma once

#include "services/transfer/disk/fanout.h"
#include "services/transfer/offload/card.h"

enum copy_state {
    COPY_EXAMINING,
    COPY_READY, /* it waits for the others, so that all share one reading */
    COPY_RUNNING,
    COPY_OVER,
};

struct copy {
    struct offload *offload;
    const struct msg_offload_destination *place;
    const char *label; /* as its user would type it */
    struct job *part;
    pthread_t thread;
    _Atomic enum copy_state state;

    /* Under the offload's lock until it is over. */
    struct error error;              /* has a fault if it failed */
    struct error first;              /* the first file that failed at the destination */
    uint64_t failed;                 /* such files */
    uint64_t tolerated;              /* files that the part counts as failed, but that may differ */
    bool examined;                   /* so the next is known */
    struct msg_folder_answer answer; /* without its samples */
    const struct copy *twin; /* another name of the same folder, whose outcome stands for both */
    bool verified;
    double seconds; /* from the job's start until it was over */
};

struct offload {
    struct job *job;
    struct card card;
    struct copy copies[LIMIT_COPIES];
    size_t count;
    time_t started;
    struct arena arena;

    pthread_mutex_t lock; /* no other lock is taken under it */
    pthread_cond_t changed;
    bool begun; /* the copies need no longer wait for each other */

    pthread_mutex_t checking; /* held while the card's hashes are checked, which happens once */
    atomic_bool checked, rereading;
};

/* Makes its part, which joins the fanout. */
bool copy_init(struct copy *copy, struct fanout *fanout, struct error *error);
void *copy_run(void *argument); /* a struct copy */
void copy_free(struct copy *copy);
