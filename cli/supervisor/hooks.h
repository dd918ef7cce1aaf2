/* Runs the `on_success` and `on_failure` commands of the config's jobs. Transfer, which peers
 * reach, may start no program; it only says that a run has ended, and the command comes from this
 * process's own copy of the config. For the loop's thread. */
#pragma once

#include <sys/queue.h>

#include "lib/daemon/daemon.h"

struct hooks {
    struct daemon *daemon;
    LIST_HEAD(, hook) all;
};

/* Start with `daemon` set and the rest zero. */
void hooks_handle(struct hooks *hooks, struct call *call);
void hooks_tell_problems(struct hooks *hooks, struct call *call);
/* After SIGCHLD. */
void hooks_reap(struct hooks *hooks);
/* Kills those that still run. */
void hooks_close(struct hooks *hooks);
