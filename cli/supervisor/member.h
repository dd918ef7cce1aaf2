/* One service in the supervisor's care, over all its runs. For the loop's thread. */
#pragma once

#include "cli/supervisor/child.h"
#include "lib/daemon/daemon.h"

struct member {
    struct child child;
    struct daemon *daemon;
    bool wanted;
    bool optional;   /* the others run without it */
    bool failed;     /* for a reason that trying again cannot cure */
    bool reload_due; /* it may have read the config just before it changed */
    uint64_t restarts;
    int64_t next_start;
    struct error cause; /* of its last end */
};

/* The first start. Both block until the services are ready. The first skips those that are not
 * wanted, and after a failure the caller dismisses them all; the second tries again by itself. */
bool member_launch_together(struct member *members, size_t count, struct error *error);
void member_launch_optional(struct member *member);
/* Stops it for good, and blocks until it has ended. */
void member_dismiss(struct member *member);

/* After SIGCHLD: if it has ended, plans its next start. */
void member_reap(struct member *member);
/* Once every RESTART_TICK_MS: kills it if it hangs. */
void member_tick(struct member *member);
/* Passes a reload on. A service that is wanted and does not run is started now. */
void member_reload(struct member *member);

/* For a member without a process: whether another holds the service's lock. Waits a moment. */
bool member_runs_on_its_own(const struct member *member);
/* The result points into the member. */
struct msg_member member_describe(const struct member *member);
