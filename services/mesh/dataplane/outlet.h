/* A tunnel's way out. Its socket lets only a few milliseconds of traffic wait in the kernel, where
 * nothing can be overtaken. The rest waits in a backlog, where sparse flows go first.
 *
 * A `thread` is the caller's number for esp.h. */
#pragma once

#include "services/mesh/dataplane/backlog.h"
#include "services/mesh/dataplane/courier.h"
#include "services/mesh/dataplane/keyring.h"

#define OUTLET_SEALED_MAX (ESP_HEADER_SIZE + TUNNEL_MTU + ESP_TRAILER_MAX + ESP_TAG_SIZE)
#define OUTLET_UDP_BATCH_PACKETS (UDP_BATCH_BYTES / OUTLET_SEALED_MAX) /* of full size */

/* What all outlets share. */
struct outlets {
    const struct udp_port *port;
    struct tally *tally;
    int wakeup; /* rung when an outlet becomes congested */
    pthread_mutex_t lock;
    struct backlog_pool *pool;                           /* under `lock` */
    _Atomic uint64_t congested[(TUNNELS_MAX + 63) / 64]; /* a bit a tunnel; changes under `lock` */
};

struct outlet {
    /* These change only while no thread works. */
    struct outlets *all; /* NULL until the tunnel first has a path */
    unsigned tunnel;
    int fd;
    struct keyring_child *child;
    struct courier courier;

    struct backlog *backlog; /* under `all->lock` */
    atomic_bool pumping;
    /* These are changed by the thread that set `pumping`. */
    struct outlet_pump *pump;
    size_t limit; /* on the socket's unsent bytes */
    _Atomic int64_t limit_stale_ns;
    struct tally_traffic sent;
};

/* Up to TUNNEL_MTU bytes, with room for ESP_TRAILER_MAX more. */
struct outlet_packet {
    uint8_t *data;
    uint32_t size, flow;
};

void outlet_set_path(struct outlet *outlet, struct outlets *all, unsigned tunnel,
                     const struct tunnel_path *path);
/* Drops what waits, and zeroes the counters. */
void outlet_reset(struct outlet *outlet);
void outlet_close(struct outlet *outlet);

/* Whether the packet may be sent. If not, the cause is counted. */
bool outlet_admits(const struct outlet *outlet, const uint8_t *packet, size_t size,
                   struct tally *tally);

/* Sending has two halves, so that threads can seal side by side and then send in order. The first
 * fills `bytes` and `sizes`. It seals nothing if the packets would only join the backlog. */
struct courier_load outlet_seal(struct outlet *outlet, unsigned thread,
                                const struct outlet_packet *packets, size_t count, uint8_t *bytes,
                                uint16_t *sizes);
void outlet_send(struct outlet *outlet, const struct outlet_packet *packets, size_t count,
                 struct courier_load sealed, int64_t now_ns);
/* Past the backlog, and past the limit of the outlet's socket. */
void outlet_send_first(struct outlet *outlet, unsigned thread, const struct outlet_packet *packet,
                       int64_t now_ns);

/* Call when a congested outlet's `fd` is writable. */
void outlet_pump(struct outlet *outlet, unsigned thread);
/* Gives back the memory that pumping took, unless the outlet is congested. */
void outlet_rest(struct outlet *outlet);
