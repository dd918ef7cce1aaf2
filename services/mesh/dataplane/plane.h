/* The dataplane: the TUN, the UDP port and the threads that move ESP between them. Every function
 * is for the loop's thread, and so is every hook. */
#pragma once

#include "lib/os/loop.h"
#include "services/mesh/forward/forward.h"

struct plane;

/* What waits for the loop is bounded, and strangers cannot crowd out members. */
struct plane_hooks {
    /* A UDP payload that starts with the non-ESP marker. */
    void (*ike)(void *context, const struct tunnel_path *path, const uint8_t *bytes, size_t size);
    /* A packet whose verdict was FORWARD_SERVICE. `from` is a port, as in forward.h. */
    void (*packet)(void *context, unsigned from, const uint8_t *packet, size_t size,
                   int64_t arrived_ns);
    /* The tunnel's newest authentic packet came by another path. */
    void (*roamed)(void *context, unsigned tunnel, const struct tunnel_path *path);
    /* The TUN has been deleted; nothing more will move. */
    void (*broken)(void *context);
    void *context;
};

struct plane_setup {
    const char *interface;
    uint16_t port;
    struct plane_hooks hooks;
};

/* Makes the TUN, which is down, has no address, and goes with the process. Without the privilege
 * error->number is EPERM or EACCES. */
struct plane *plane_open(struct loop *loop, const struct plane_setup *setup, struct error *error);
void plane_close(struct plane *plane);
/* The offloads that the kernel granted, for a person. */
const char *plane_offloads(const struct plane *plane);

/* Takes the table over. Until the first, every packet is dropped. */
void plane_set_table(struct plane *plane, struct forward_table *table);

/* Each holds when it returns. Removing the child that sends leaves the tunnel unable to. */
void plane_child_add(struct plane *plane, unsigned tunnel, const struct tunnel_child *child);
void plane_child_use(struct plane *plane, unsigned tunnel, uint32_t spi_in);
void plane_child_remove(struct plane *plane, unsigned tunnel, uint32_t spi_in);
void plane_set_path(struct plane *plane, unsigned tunnel, const struct tunnel_path *path);
/* Zeroes the tunnel's counters, for its next owner. */
void plane_forget(struct plane *plane, unsigned tunnel);

/* A whole UDP payload, as it is. */
void plane_send_datagram(struct plane *plane, const struct tunnel_path *path, const uint8_t *bytes,
                         size_t size);
/* An IP packet through that tunnel, ahead of bulk traffic. */
void plane_send_link(struct plane *plane, unsigned tunnel, const uint8_t *packet, size_t size);
/* An IP packet by the table, from FORWARD_SERVICE. */
void plane_send_routed(struct plane *plane, const uint8_t *packet, size_t size);

struct plane_traffic {
    uint64_t packets_in, bytes_in, packets_out, bytes_out;
    int64_t heard_ms, sent_ms; /* on clock_ms; 0 for never */
    uint64_t sequence;         /* the highest in use, either way, on the child that sends */
};
struct plane_traffic plane_traffic(struct plane *plane, unsigned tunnel);

/* Visits each count of the whole plane: drops by cause ("replayed", "truncated", "forged",
 * "unknown_spi", ...) with `dropped` set, and others such as "relayed". */
void plane_each_counter(struct plane *plane,
                        void (*visit)(void *context, const char *name, bool dropped,
                                      uint64_t count),
                        void *context);
