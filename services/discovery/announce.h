/* Sends and hears beacons on the physical links. */
#pragma once

#include "lib/base/ratelimit.h"
#include "services/discovery/parallel_get.h"

#define ANNOUNCE_SOCKETS_MAX 64 /* one for each link and IP version, best links first */
#define ANNOUNCE_IDLE_MS 300000

/* Limits each thing that a beacon can provoke: hellos, questions and answers. */
#define ANNOUNCE_RATE ((struct ratelimit_rate){.burst = 20, .every_ms = 500})

struct announce_handlers {
    /* A beacon is answered only if this returns true. */
    bool (*heard)(struct discovery *, const struct msg_beacon *, const struct peer_address *from);
    void (*hellos_due)(struct discovery *);
};

struct announcer *announce_open(struct discovery *discovery, struct announce_handlers handlers);
void announce_close(struct announcer *self);
/* After a scan. If this node's addresses have changed, starts a short burst of beacons. */
void announce_follow_links(struct announcer *self);
/* Asks the peer with that key for a beacon, on every link. */
void announce_ask(struct announcer *self, const char *tls_sha256);
