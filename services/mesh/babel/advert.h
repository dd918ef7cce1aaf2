/* Sending Updates (3.7). Each packet asks to be acknowledged and is repeated until it is, so that a
 * lost one costs a moment rather than an interval, and full dumps can be rare. */
#pragma once

#include "services/mesh/babel/state.h"

void advert_open(struct neighbour *neighbour);
/* The link has died, and nothing waits for it any longer. */
void advert_pause(struct babel *babel, struct neighbour *neighbour);
/* It lives, or has restarted: both sides are to send all that they have. */
void advert_resume(struct babel *babel, struct neighbour *neighbour);
void advert_dump_soon(struct babel *babel, struct neighbour *neighbour);

bool advert_is_offered(const struct babel *babel, const struct rib_entry *entry);
/* These two skip a retraction to one who never had the route. */
void advert_to(struct babel *babel, struct rib_entry *entry, unsigned tunnel);
void advert_to_all(struct babel *babel, struct rib_entry *entry);
void advert_answer(struct neighbour *neighbour, struct rib_entry *entry);

void advert_ack(struct neighbour *neighbour, uint16_t opaque);
/* Returns when to call again. */
int64_t advert_tick(struct babel *babel, struct neighbour *neighbour);
/* Retracts everything at once, unacknowledged. */
void advert_farewell(struct babel *babel, struct neighbour *neighbour);
