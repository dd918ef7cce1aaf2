/* Transfer's descriptor socket: streams and HTTP requests from the gateway, and the connections
 * that tie each job to its command. On the loop's thread. */
#pragma once

#include "services/transfer/registry.h"

struct door;

struct door *door_open(struct site *site, struct registry *registry, struct error *error);
void door_close(struct door *door);
/* Holds a new job until its command attaches, and ends it if that does not happen soon. */
void door_expect(struct door *door, struct job *job);
