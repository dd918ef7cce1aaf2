/* Joins nat/ to the dataplane, the members, the host's links and the port mapping. */
#pragma once

#include <openssl/types.h>

#include "services/mesh/state.h"

/* Sets the mesh's `nat`, `search_ports` and `mapping`. */
bool traversal_open(struct mesh *mesh, EVP_PKEY *key, struct error *error);
void traversal_close(struct mesh *mesh);
/* The settings have changed. */
void traversal_configure(struct mesh *mesh);
void traversal_links_changed(struct mesh *mesh);

/* Each is false if what came is for someone else. */
bool traversal_receive_packet(struct mesh *mesh, unsigned from, const uint8_t *packet, size_t size);
bool traversal_receive_datagram(struct mesh *mesh, const struct tunnel_path *path,
                                const uint8_t *bytes, size_t size);
/* Does what is due, and returns when to call again. */
int64_t traversal_tick(struct mesh *mesh, int64_t now);
