/* What the dataplane counts. Any thread adds, and any reads. */
#pragma once

#include <stdatomic.h>

#include "services/mesh/forward/forward.h"

#define COUNTER_DROP_CAUSES(X)                                                          \
    X(COUNTER_REPLAYED, "replayed")                                                     \
    X(COUNTER_TRUNCATED, "truncated")                                                   \
    X(COUNTER_FORGED, "forged")                                                         \
    X(COUNTER_UNKNOWN_SPI, "unknown_spi")                                               \
    X(COUNTER_BAD_PAYLOAD, "bad_payload")   /* authentic, but not a padded IP packet */ \
    X(COUNTER_SELECTORS, "selectors")       /* outside a narrowed child, either way */  \
    X(COUNTER_NESTED, "nested")             /* a datagram that came through our TUN */  \
    X(COUNTER_NO_TUNNEL, "no_tunnel")       /* no child or no path to send by */        \
    X(COUNTER_EXHAUSTED, "exhausted")       /* the child has no sequence number left */ \
    X(COUNTER_SEND_FAILED, "send_failed")   /* the kernel refused the datagram */       \
    X(COUNTER_HOST_REFUSED, "host_refused") /* the TUN refused the packet */            \
    X(COUNTER_CONGESTED, "congested")       /* from a standing or full queue */         \
    X(COUNTER_OVERRUN, "overrun")           /* by the kernel, as the port was full */   \
    X(COUNTER_SERVICE_BUSY, "service_busy") /* the loop had too much waiting */

#define COUNTER_OTHERS(X)                 \
    X(COUNTER_RELAYED, "relayed")         \
    X(COUNTER_DUMMIES, "dummies")         \
    X(COUNTER_KEEPALIVES, "keepalives")   \
    X(COUNTER_SPLIT, "split")             \
    X(COUNTER_TCP_REFUSED, "tcp_refused") \
    X(COUNTER_OFFLOADS_REFUSED, "offloads_refused")

#define COUNTER_CONSTANT(constant, name) constant,
enum counter_kind {
    COUNTER_DROP_CAUSES(COUNTER_CONSTANT) COUNTER_OTHERS(COUNTER_CONSTANT) COUNTER_KINDS
};

struct counters {
    _Atomic uint64_t counts[COUNTER_KINDS];
    _Atomic uint64_t forwarding[FORWARD_DROPS];
};

/* One direction of one tunnel, on a cache line of its own. Bytes are those of the inner packets. */
struct counters_traffic {
    _Alignas(64) _Atomic uint64_t packets;
    _Atomic uint64_t bytes;
    _Atomic int64_t last_ms;
};

static inline void counters_add(struct counters *counters, enum counter_kind kind, uint64_t count)
{
    if (count)
        atomic_fetch_add_explicit(&counters->counts[kind], count, memory_order_relaxed);
}

static inline void counters_add_drop(struct counters *counters, enum forward_drop drop)
{
    atomic_fetch_add_explicit(&counters->forwarding[drop], 1, memory_order_relaxed);
}

static inline void counters_add_traffic(struct counters_traffic *traffic, size_t packets,
                                        size_t bytes, int64_t now_ns)
{
    atomic_fetch_add_explicit(&traffic->packets, packets, memory_order_relaxed);
    atomic_fetch_add_explicit(&traffic->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&traffic->last_ms, now_ns / 1000000, memory_order_relaxed);
}
