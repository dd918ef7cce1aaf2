/* Joins each tunnel's path to what carries it: the mesh's UDP port, a port that was added, or a TCP
 * connection. For the loop's thread. */
#pragma once

#include "services/mesh/dataplane/internal.h"

void outlets_open(struct dataplane *plane);
/* Once the workers have stopped. */
void outlets_close(struct dataplane *plane);

/* Adds a source for the workers to read, and returns it. */
struct rx_source *outlets_add_source(struct dataplane *plane, int fd, bool is_tun);
/* As dataplane_add_port and dataplane_remove_port. */
bool outlets_add_port(struct dataplane *plane, struct udp_port *port);
void outlets_remove_port(struct dataplane *plane, uint16_t number);

struct tx_outlet outlets_find(const struct dataplane *plane, const struct tunnel_path *path);
