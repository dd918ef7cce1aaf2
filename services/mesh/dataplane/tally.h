/* What the dataplane counts. Any thread adds, and any reads. */
#pragma once

#include <stdatomic.h>

#include "services/mesh/forward/forward.h"

#define TALLY_DROP_CAUSES(X)                                                          \
    X(TALLY_REPLAYED, "replayed")                                                     \
    X(TALLY_TRUNCATED, "truncated")                                                   \
    X(TALLY_FORGED, "forged")                                                         \
    X(TALLY_UNKNOWN_SPI, "unknown_spi")                                               \
    X(TALLY_BAD_PAYLOAD, "bad_payload")   /* authentic, but not a padded IP packet */ \
    X(TALLY_SELECTORS, "selectors")       /* outside a narrowed child, either way */  \
    X(TALLY_NESTED, "nested")             /* a datagram that came through our TUN */  \
    X(TALLY_NO_TUNNEL, "no_tunnel")       /* no child or no path to send by */        \
    X(TALLY_EXHAUSTED, "exhausted")       /* the child has no sequence number left */ \
    X(TALLY_SEND_FAILED, "send_failed")   /* the kernel refused the datagram */       \
    X(TALLY_HOST_REFUSED, "host_refused") /* the TUN refused the packet */            \
    X(TALLY_CONGESTED, "congested")       /* from a queue that stood or was full */   \
    X(TALLY_OVERRUN, "overrun")           /* by the kernel, as the port was full */   \
    X(TALLY_SERVICE_BUSY, "service_busy") /* the loop had too much waiting */

#define TALLY_OTHERS(X)               \
    X(TALLY_RELAYED, "relayed")       \
    X(TALLY_DUMMIES, "dummies")       \
    X(TALLY_KEEPALIVES, "keepalives") \
    X(TALLY_OFFLOADS_REFUSED, "offloads_refused")

#define TALLY_CONSTANT(constant, name) constant,
enum tally_kind {
    TALLY_DROP_CAUSES(TALLY_CONSTANT) TALLY_OTHERS(TALLY_CONSTANT) TALLY_KINDS
};

struct tally {
    _Atomic uint64_t counts[TALLY_KINDS];
    _Atomic uint64_t forwarding[FORWARD_DROPS];
};

/* One direction of one tunnel, on a cache line of its own. Bytes are those of the inner packets. */
struct tally_traffic {
    _Alignas(64) _Atomic uint64_t packets;
    _Atomic uint64_t bytes;
    _Atomic int64_t last_ms;
};

static inline void tally_add(struct tally *tally, enum tally_kind kind, uint64_t count)
{
    if (count)
        atomic_fetch_add_explicit(&tally->counts[kind], count, memory_order_relaxed);
}

static inline void tally_drop(struct tally *tally, enum forward_drop drop)
{
    atomic_fetch_add_explicit(&tally->forwarding[drop], 1, memory_order_relaxed);
}

static inline void tally_carried(struct tally_traffic *traffic, size_t packets, size_t bytes,
                                 int64_t now_ns)
{
    atomic_fetch_add_explicit(&traffic->packets, packets, memory_order_relaxed);
    atomic_fetch_add_explicit(&traffic->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&traffic->last_ms, now_ns / 1000000, memory_order_relaxed);
}
