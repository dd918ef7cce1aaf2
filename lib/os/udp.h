/* One UDP port for IPv4 and IPv6, moved in batches. A batch is datagrams of one size laid end to
 * end, of which the last may be shorter; the kernel handles it as one. No call blocks. */
#pragma once

#include <stddef.h>

#include "lib/base/address.h"
#include "lib/base/error.h"

#define UDP_READERS_MAX 8
#define UDP_BATCHES_MAX 64 /* batches in one call */
#define UDP_BATCH_DATAGRAMS 64
#define UDP_BATCH_BYTES 65507
#define UDP_SLOT_SIZE (65536 + 64) /* the odd 64 spreads the slots over the cache's sets */

struct udp_path {
    struct address remote;
    uint16_t port;
    struct address local; /* family 0 for any */
    unsigned index;       /* of the interface: on arrival, and for a link-local `remote` */
    uint8_t ecn;          /* the two bits of the IP header (RFC 3168) */
};

/* Datagrams whose first four bytes are zero wait in `sockets[0]`, and the rest are shared among the
 * others by those bytes. A kernel that cannot do this leaves one socket for everything. */
struct udp_port {
    int sockets[1 + UDP_READERS_MAX];
    size_t socket_count;
    int family;
    uint16_t number;
    bool has_gso, has_gro;
};

bool udp_open(struct udp_port *port, uint16_t number, size_t readers, struct error *error);
void udp_close(struct udp_port *port);
/* One more socket that sends from the port and receives nothing, or -1. The caller closes it. */
int udp_open_sender(const struct udp_port *port);

struct udp_batch {
    const uint8_t *bytes;
    size_t size;
    size_t step; /* the size of each datagram */
};

struct udp_received {
    struct udp_batch batch;
    struct udp_path path;
    int64_t waited_ns; /* in the socket */
};

/* `slots` holds `count` times UDP_SLOT_SIZE bytes. Returns how many batches were there. */
size_t udp_receive(int fd, uint8_t *slots, struct udp_received *out, size_t count);
/* Returns how many batches left. If none did, errno says why. */
size_t udp_send(const struct udp_port *port, int fd, const struct udp_path *path,
                const struct udp_batch *batches, size_t count);

/* While this is on, what `fd` sends is fragmented neither here nor on the way, whatever ICMP has
 * said of the path (RFC 8899 3). It starts off. */
void udp_forbid_fragments(int fd, bool on);
/* For a socket that must leave this machine as the port's datagrams do: the interface to bind it
 * to, 0 for any, or -1 if there is no way. `index` is that of a struct udp_path. */
int udp_interface_for(const struct address *remote, unsigned index);

/* Sending fails with EAGAIN while `bytes`, overhead included, wait in this machine for the wire.
 * The socket polls as writable below half of that. */
void udp_limit_unsent(int fd, size_t bytes);
size_t udp_unsent(int fd);
/* Batches that the kernel dropped because the port's sockets were full. */
uint64_t udp_overruns(const struct udp_port *port);
