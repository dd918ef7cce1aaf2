/* One service's process: its start, its output, its notifications and its exit. */
#pragma once

#include <sys/types.h>

#include "cli/supervisor/logs.h"
#include "cli/supervisor/restart.h"

#define CHILD_LINE_MAX 10240 /* a longer line is split */
#define CHILD_STOP_MS 5000

struct child {
    const char *name;
    struct logs *log;
    pid_t pid;   /* 0 while it does not run */
    int output;  /* its standard output and error, or -1 */
    int notices; /* for lib/daemon/notify.h, or -1 */
    bool ready;
    struct restart restart;
    struct error end; /* why this run failed or ended, once that is known */
    char line[CHILD_LINE_MAX + 1];
    size_t line_size;
};

/* On failure `end` says why. */
bool child_start(struct child *child, const struct home *home);
/* Neither waits. False once the child has closed that descriptor. */
bool child_read_output(struct child *child);
bool child_read_notices(struct child *child);
/* True if it has ended: its remaining output is logged and `end` is set. Then call child_close. */
bool child_reap(struct child *child);
void child_close(struct child *child);

/* These two block, and keep the child's output flowing meanwhile. */
bool child_await_ready(struct child *child);
/* Asks it to stop, and kills it if it has not within CHILD_STOP_MS. */
void child_stop(struct child *child);
