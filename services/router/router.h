/* The router's state. Only the loop's thread touches it. */
#pragma once

#include <sys/queue.h>

#include "lib/daemon/daemon.h"
#include "lib/daemon/workqueue.h"
#include "lib/node/identity.h"
#include "services/router/choice.h"

#define ROUTER_PROBES_MAX 256         /* at once; more wait their turn */
#define ROUTER_PATIENT_PROBES_MAX 128 /* of those, the ones that wait for a slow wire */
#define ROUTER_LOOKUPS_MAX 16         /* calls for discovery's view at once */
#define ROUTER_JOBS_RECALLED 16       /* for each peer, so that a job's route is logged once */

struct logged {
    char job[LIMIT_WORD + 1];
    int64_t outcome; /* the interface's index, or minus the fault */
};

/* A peer that a route was asked for. */
struct target {
    LIST_ENTRY(target) link;
    struct router *router;
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    const struct msg_peer *peer; /* in the router's view */
    struct probe_cache cache;
    LIST_HEAD(, query) queries;
    bool refreshing;
    int64_t refreshed; /* when discovery last finished asking it for its endpoints */

    struct msg_route
        route;          /* the last answer; its `peer` is NULL once the candidates have changed */
    struct arena arena; /* of `route` */
    struct logged logged[ROUTER_JOBS_RECALLED];
    unsigned logged_count;
};

struct router {
    struct daemon *daemon;
    struct identity identity;
    struct workqueue *probes, *lookups;
    struct msg_view view; /* its serial is 0 until discovery has been heard */
    struct arena arena;   /* of `view` */
    LIST_HEAD(, target) targets;
    uint64_t probe_count;
    unsigned patient_probes;
    bool stopping;
};
