/* One supervised service, across its restarts. For the loop's thread. */
#pragma once

#include "cli/supervisor/child.h"
#include "lib/daemon/daemon.h"

struct supervised_service {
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
 * wanted, and after a failure the caller stops them all; the second tries again by itself. */
bool service_launch_together(struct supervised_service *services, size_t count,
                             struct error *error);
void service_launch_optional(struct supervised_service *service);
/* Stops it without a restart, and blocks until it has ended. */
void service_stop(struct supervised_service *service);

/* After SIGCHLD: if it has ended, plans its next start. */
void service_reap(struct supervised_service *service);
/* Once every RESTART_TICK_MS: kills it if it hangs. */
void service_tick(struct supervised_service *service);
/* Passes a reload on. A service that is wanted and does not run is started now. */
void service_reload(struct supervised_service *service);

/* For a service without a process: whether another holds the service's lock. Waits a moment. */
bool service_runs_on_its_own(const struct supervised_service *service);
/* The result points into the service. */
struct msg_member service_describe(const struct supervised_service *service);
