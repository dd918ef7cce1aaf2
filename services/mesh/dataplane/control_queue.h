/* Packets and events that the workers queue for the loop's thread. Each sender has a share of the
 * room. IKE datagrams, which anyone can send, have a buffer of their own. */
#pragma once

#include "lib/os/loop.h"
#include "services/mesh/dataplane/hooks.h"

#define CONTROL_QUEUE_ROOM ((size_t)1024 * 1024) /* for packets, and again for datagrams */
#define CONTROL_QUEUE_PORT_SHARE (CONTROL_QUEUE_ROOM / 4)
#define CONTROL_QUEUE_ADDRESS_SHARE (CONTROL_QUEUE_ROOM / 16)

struct control_queue;

struct control_queue *control_queue_open(struct loop *loop, const struct dataplane_hooks *hooks,
                                         struct error *error);
void control_queue_close(struct control_queue *queue);

/* Each leads to a call of the hook of that name. For any thread; false for want of room. */
bool control_queue_ike(struct control_queue *queue, const struct tunnel_path *path,
                       const uint8_t *bytes, size_t size);
bool control_queue_packet(struct control_queue *queue, unsigned from, const uint8_t *packet,
                          size_t size, int64_t arrived_ns);
bool control_queue_roamed(struct control_queue *queue, unsigned tunnel,
                          const struct tunnel_path *path);
void control_queue_broken(struct control_queue *queue);
