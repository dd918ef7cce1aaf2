/* What the dataplane's threads leave for the loop. Each sender has a share of the room, and
 * datagrams, which anyone can send, have a room apart from the packets of members. */
#pragma once

#include "services/mesh/dataplane/dataplane.h"

#define INBOX_ROOM ((size_t)1024 * 1024) /* for packets, and again for datagrams */
#define INBOX_PORT_SHARE (INBOX_ROOM / 4)
#define INBOX_ADDRESS_SHARE (INBOX_ROOM / 16)

struct inbox;

struct inbox *inbox_open(struct loop *loop, const struct dataplane_hooks *hooks,
                         struct error *error);
void inbox_close(struct inbox *inbox);

/* Each leads to a call of the hook of that name. For any thread; false for want of room. */
bool inbox_ike(struct inbox *inbox, const struct tunnel_path *path, const uint8_t *bytes,
               size_t size);
bool inbox_packet(struct inbox *inbox, unsigned from, const uint8_t *packet, size_t size,
                  int64_t arrived_ns);
bool inbox_roamed(struct inbox *inbox, unsigned tunnel, const struct tunnel_path *path);
void inbox_broken(struct inbox *inbox);
