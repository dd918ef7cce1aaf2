#include "services/transfer/job/keep_awake.h"

#include "lib/base/log.h"
#include "lib/os/power.h"

#define CHECK_MS 1000

static void check(void *context);

static void check_later(void *context)
{
    struct keep_awake *self = context;
    loop_after(self->loop, CHECK_MS, check, self);
}

static void ask(void *context)
{
    struct keep_awake *self = context;
    self->hold = power_keep_awake(&self->error);
}

static void on_answer(void *context)
{
    struct keep_awake *self = context;
    self->asked = true;
    if (self->hold < 0 && self->error.cause != CAUSE_NOT_FOUND && !self->warned) {
        log_warn("this machine may go to sleep during a job: %s", self->error.text);
        self->warned = true;
    }
    check_later(self);
}

static void release(struct keep_awake *self)
{
    if (self->asked && self->hold >= 0)
        power_allow_sleep(self->hold);
    self->asked = false;
}

static void check(void *context)
{
    struct keep_awake *self = context;
    if (!self->is_busy(self->context)) {
        release(self);
        self->watching = false;
        /* A job that began just now found `watching` still set. */
        if (self->is_busy(self->context))
            keep_awake_notice(self);
        return;
    }
    if (!self->asker)
        self->asker = workqueue_open(self->loop, "keep awake", 1, &self->error);
    if (self->asked || !self->asker)
        check_later(self);
    else
        workqueue_run(self->asker, ask, on_answer, self);
}

void keep_awake_notice(struct keep_awake *self)
{
    if (!atomic_exchange(&self->watching, true))
        loop_post(self->loop, check_later, self);
}

void keep_awake_close(struct keep_awake *self)
{
    if (self->asker)
        workqueue_close(self->asker);
    loop_drain(self->loop);
    loop_cancel(self->loop, check, self);
    release(self);
}
