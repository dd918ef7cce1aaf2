/* The UDP ports, besides the mesh's own, that a search for a way through a random NAT opens, and
 * those of them that tunnels then live on. */
#pragma once

#include "services/mesh/state.h"

typedef void search_ports_fn(void *context, const struct tunnel_path *path, const uint8_t *bytes,
                             size_t size);

/* `arrived` gets what comes to a port that is not kept. The dataplane serves the kept ones. */
struct search_ports *search_ports_new(struct mesh *mesh, search_ports_fn *arrived, void *context);
void search_ports_free(struct search_ports *ports);

/* NAT_SEARCH_PORTS in a row. Returns the first, or 0. */
uint16_t search_ports_open(struct search_ports *ports);
void search_ports_close(struct search_ports *ports);
/* It then stays for as long as a tunnel is on it. */
bool search_ports_keep(struct search_ports *ports, uint16_t number);
/* From whichever port the path names. `hops` is 0, or a hop limit for one that is not kept. */
void search_ports_send(struct search_ports *ports, const struct tunnel_path *path, unsigned hops,
                       const uint8_t *bytes, size_t size);
