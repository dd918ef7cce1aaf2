/* The dataplane: the TUN, the UDP port and the threads that move ESP between them. Every function
 * is for the loop's thread, and so is every hook. */
#pragma once

#include "lib/os/loop.h"
#include "lib/os/udp.h"
#include "services/mesh/dataplane/hooks.h"
#include "services/mesh/forward/forward.h"

struct dataplane;

struct dataplane_setup {
    const char *interface;
    uint16_t port;
    struct dataplane_hooks hooks;
};

/* Makes the TUN, which is down, has no address, and goes with the process. Without the privilege
 * the cause is CAUSE_PERMISSION. */
struct dataplane *dataplane_open(struct loop *loop, const struct dataplane_setup *setup,
                                 struct error *error);
void dataplane_close(struct dataplane *plane);
/* The name that the TUN got. */
const char *dataplane_interface(const struct dataplane *plane);
/* The offloads that the kernel granted, for a person. */
const char *dataplane_offloads(const struct dataplane *plane);

/* Takes the table over. Until the first, every packet is dropped. */
void dataplane_set_table(struct dataplane *plane, struct forward_table *table);

/* Each holds when it returns. Removing the child that sends leaves the tunnel unable to. */
void dataplane_child_add(struct dataplane *plane, unsigned tunnel,
                         const struct tunnel_child *child);
void dataplane_child_use(struct dataplane *plane, unsigned tunnel, uint32_t spi_in);
void dataplane_child_remove(struct dataplane *plane, unsigned tunnel, uint32_t spi_in);
void dataplane_set_path(struct dataplane *plane, unsigned tunnel, const struct tunnel_path *path);
/* Zeroes the tunnel's counters, for its next owner. */
void dataplane_reset_traffic(struct dataplane *plane, unsigned tunnel);

/* Takes over an open port of one socket, and leaves `port` closed. Paths name it as `local_port`.
 * False, with `port` as it was, if there are 32 already. */
bool dataplane_add_port(struct dataplane *plane, struct udp_port *port);
/* Closes it. A tunnel whose path names it can then send nothing. */
void dataplane_remove_port(struct dataplane *plane, uint16_t number);

/* Takes IKE and ESP over TCP on that port from now on, and lets paths be dialled over TCP. 0 turns
 * both off, as they start. After a failure it can still dial. */
bool dataplane_listen_tcp(struct dataplane *plane, uint16_t port, struct error *error);
/* The port that it listens on, and the one that it dials from. Each is 0 if there is none. */
void dataplane_tcp_ports(const struct dataplane *plane, uint16_t ports[2]);

/* A whole UDP payload as it is, or one message of a TCP connection. */
void dataplane_send_datagram(struct dataplane *plane, const struct tunnel_path *path,
                             const uint8_t *bytes, size_t size);
/* An IP packet through that tunnel, ahead of bulk traffic. */
void dataplane_send_link(struct dataplane *plane, unsigned tunnel, const uint8_t *packet,
                         size_t size);
/* An IP packet by the table, from FORWARD_SERVICE. */
void dataplane_send_routed(struct dataplane *plane, const uint8_t *packet, size_t size);

struct dataplane_traffic {
    uint64_t packets_in, bytes_in, packets_out, bytes_out;
    int64_t heard_ms, sent_ms; /* on clock_ms; 0 for never */
    uint64_t sequence;         /* the highest in use, either way, on the child that sends */
};
struct dataplane_traffic dataplane_traffic(struct dataplane *plane, unsigned tunnel);

/* Visits each counter that is not a tunnel's: drops by cause ("replayed", "truncated", "forged",
 * "unknown_spi", ...) with `dropped` set, and others such as "relayed". */
void dataplane_each_counter(struct dataplane *plane,
                            void (*visit)(void *context, const char *name, bool dropped,
                                          uint64_t count),
                            void *context);
