/* Sending Updates (3.7). Each packet asks to be acknowledged and is retransmitted until it is, so
 * that a loss is repaired well within an interval and full dumps can be rare. */
#pragma once

#include "services/mesh/babel/state.h"

void updates_init(struct neighbour *neighbour);
/* The link is down: drops all that is queued or unacknowledged. */
void updates_pause(struct babel *babel, struct neighbour *neighbour);
/* The link is up, or the neighbour has restarted: exchanges full dumps with it. */
void updates_resume(struct babel *babel, struct neighbour *neighbour);
void updates_dump_soon(struct babel *babel, struct neighbour *neighbour);

bool updates_is_offered(const struct babel *babel, const struct rib_entry *entry);
/* These two queue an Update, but no retraction to a neighbour that never had the route. */
void updates_queue(struct babel *babel, struct rib_entry *entry, unsigned tunnel);
void updates_queue_all(struct babel *babel, struct rib_entry *entry);
void updates_queue_reply(struct neighbour *neighbour, struct rib_entry *entry);

void updates_ack(struct neighbour *neighbour, uint16_t opaque);
/* Returns when to call again. */
int64_t updates_tick(struct babel *babel, struct neighbour *neighbour);
/* Retracts everything at once, unacknowledged. */
void updates_retract_all(struct babel *babel, struct neighbour *neighbour);
