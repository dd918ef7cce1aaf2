/* Keeps the machine from idling to sleep while jobs run. A job that ends within a second costs
 * nothing. */
#pragma once

#include <stdatomic.h>

#include "lib/daemon/workqueue.h"

struct keep_awake {
    struct loop *loop;
    bool (*is_busy)(void *context); /* asked on the loop's thread */
    void *context;

    atomic_bool watching; /* a check is due */
    struct workqueue *asker;
    bool asked, warned; /* `hold` and `error` are the asker's until it has answered */
    int hold;
    struct error error;
};

/* Set the first three fields and zero the rest. From any thread, once `is_busy` has become true. */
void keep_awake_notice(struct keep_awake *self);
/* On the loop's thread, when no other can call keep_awake_notice. */
void keep_awake_close(struct keep_awake *self);
