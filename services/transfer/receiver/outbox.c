#include "services/transfer/receiver/outbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/os/process.h"
#include "proto/frame.h"

struct outbox {
    atomic_uint holders;
    pthread_mutex_t lock;
    int wakeup; /* -1 once closed */
    struct buffer frames;
};

struct outbox *outbox_new(int wakeup)
{
    struct outbox *outbox = memory_zeroed(sizeof *outbox);
    outbox->holders = 1;
    outbox->wakeup = wakeup;
    pthread_mutex_init(&outbox->lock, NULL);
    return outbox;
}

void outbox_close(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->wakeup = -1;
    pthread_mutex_unlock(&outbox->lock);
    outbox_release(outbox);
}

struct outbox *outbox_hold(struct outbox *outbox)
{
    outbox->holders++;
    return outbox;
}

void outbox_release(struct outbox *outbox)
{
    if (--outbox->holders)
        return;
    buffer_free(&outbox->frames);
    free(outbox);
}

void outbox_post(struct outbox *outbox, const struct msg_frame_outcome *outcome, bool ring)
{
    pthread_mutex_lock(&outbox->lock);
    if (outbox->wakeup >= 0) {
        frame_encode(FRAME_OUTCOME, outcome, 0, &outbox->frames);
        if (ring)
            wakeup_signal(outbox->wakeup);
    }
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_collect(struct outbox *outbox, struct buffer *out)
{
    pthread_mutex_lock(&outbox->lock);
    buffer_add(out, outbox->frames.data, outbox->frames.size);
    outbox->frames.size = 0;
    pthread_mutex_unlock(&outbox->lock);
}
