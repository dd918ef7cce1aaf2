/* A tunnel's output. Its socket lets only a few milliseconds of traffic wait in the kernel, where
 * nothing can be overtaken. The rest waits in FQ-CoDel, where sparse flows go first.
 *
 * A `thread` is the caller's number for esp.h. */
#pragma once

#include "services/mesh/dataplane/fq_codel.h"
#include "services/mesh/dataplane/sa_table.h"
#include "services/mesh/dataplane/tcp_sender.h"

#define TX_SEALED_MAX (ESP_HEADER_SIZE + TUNNEL_MTU + ESP_TRAILER_MAX + ESP_TAG_SIZE)
#define TX_UDP_BATCH_PACKETS (UDP_BATCH_BYTES / TX_SEALED_MAX) /* of full size */

/* What all tunnels share. */
struct tx_shared {
    const struct udp_port *port;
    struct counters *counters;
    int wakeup; /* signalled when a tunnel becomes congested */
    pthread_mutex_t lock;
    struct fq_codel_pool *pool;                          /* under `lock` */
    _Atomic uint64_t congested[(TUNNELS_MAX + 63) / 64]; /* a bit a tunnel; changes under `lock` */
};

/* What a path's packets leave by: one of these, or neither while that is gone. */
struct tx_outlet {
    const struct udp_port *port;
    struct tcp_sender *tcp;
};

struct tx {
    /* These change only while no thread works. */
    struct tx_shared *all; /* NULL until the tunnel first has a path */
    unsigned tunnel;
    struct tunnel_path path;
    struct tx_outlet outlet;
    int own_fd;     /* sends from the mesh's port; or -1 */
    _Atomic int fd; /* the socket in use. A thread may read this while it does not work. */
    struct sa_table_entry *child;
    struct udp_sender sender;

    /* What probing has found, and what it needs to know. */
    _Atomic size_t mtu; /* a larger packet leaves in pieces */
    atomic_bool copies_ecn, sent_large;
    _Atomic uint32_t piece_id;

    struct fq_codel *fq; /* under `all->lock` */
    atomic_bool draining;
    /* These are changed by the thread that set `draining`. */
    struct tx_drain_state *drain;
    size_t limit; /* on the socket's unsent bytes */
    _Atomic int64_t limit_stale_ns;
    struct counters_traffic sent;
};

/* Up to TUNNEL_MTU bytes, with room for ESP_TRAILER_MAX more. */
struct tx_packet {
    uint8_t *data;
    uint32_t size, flow;
};

void tx_set_path(struct tx *tx, struct tx_shared *all, unsigned tunnel,
                 const struct tunnel_path *path);
/* Call it after tx_set_path, and before the old outlet is closed. */
void tx_set_outlet(struct tx *tx, struct tx_outlet outlet);
/* Drops what waits, and zeroes the counters. */
void tx_reset(struct tx *tx);
void tx_close(struct tx *tx);

/* Whether the packet may be sent. If not, the cause is counted. */
bool tx_admits(const struct tx *tx, const uint8_t *packet, size_t size, struct counters *counters);

/* For what sealing makes: TX_SEALED_MAX bytes, a size and an ECN field for each packet. */
struct tx_room {
    uint8_t *bytes;
    uint16_t *sizes;
    uint8_t *ecn;
};

/* Sending has two halves, so that threads can encrypt side by side and then send in order. The
 * first fills `room`. It encrypts nothing if the packets would only be queued. */
struct udp_sender_load tx_seal(struct tx *tx, unsigned thread, const struct tx_packet *packets,
                               size_t count, struct tx_room room);
void tx_send(struct tx *tx, const struct tx_packet *packets, size_t count,
             struct udp_sender_load sealed, int64_t now_ns);
/* Bypasses the queue, and the limit of the tunnel's socket. */
void tx_send_urgent(struct tx *tx, unsigned thread, const struct tx_packet *packet, int64_t now_ns);
/* The same over UDP, but it is never fragmented, queued or counted. */
void tx_send_probe(struct tx *tx, unsigned thread, const struct tx_packet *packet, int64_t now_ns);

/* Sends from the queue. Call it when a congested tunnel's `fd` is writable. */
void tx_drain(struct tx *tx, unsigned thread);
/* Frees the memory that tx_drain took, unless the tunnel is congested. */
void tx_release_memory(struct tx *tx);
