/* The paired nodes, and the hellos that keep their endpoints current. */
#pragma once

#include "services/discovery/parallel_get.h"

/* Reads the peers file. What was learned of a peer is kept while its card stays the same. */
bool peer_table_load(struct discovery *discovery, struct error *error);
/* Fails the calls that still wait. */
void peer_table_free(struct discovery *discovery);
/* Call it after any change of the table or the links: the view points into them. */
void peer_table_publish(struct discovery *self);

void peer_table_hello_all(struct discovery *discovery);
/* A beacon is only a reason to ask for a hello. False if it is not a paired node's. */
bool peer_table_hear_beacon(struct discovery *discovery, const struct msg_beacon *beacon,
                            const struct peer_address *from);
void peer_table_refresh(struct discovery *discovery, struct call *call);
/* Answers the call once each has answered or failed, and what it said is in force. */
void peer_table_ask_introducers(struct discovery *discovery, struct call *call);
