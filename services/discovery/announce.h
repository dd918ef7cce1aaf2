/* Sends and hears beacons on the physical links. */
#pragma once

#include "services/discovery/discovery.h"

#define ANNOUNCE_SOCKETS_MAX 64 /* one for each link and IP version, best links first */
#define ANNOUNCE_IDLE_MS 300000

struct announcer *announce_open(struct discovery *discovery);
void announce_close(struct announcer *self);
/* After a scan. If this node's addresses have changed, starts a short burst of beacons. */
void announce_follow_links(struct announcer *self);
/* Asks the peer with that key for a beacon, on every link. */
void announce_ask(struct announcer *self, const char *tls_sha256);
