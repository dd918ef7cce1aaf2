/* The state that the files of this folder share. A packet's way through them:
 *
 *   workers -> rx -> gso (split, from the TUN) or esp_input (from the wire) -> batch, and on to
 *     tx -> udp_sender or tcp_sender, by way of fq_codel if the wire is full; or
 *     gso (merge) and the TUN; or
 *     control_queue and the loop's thread.
 *
 * What arrives over TCP goes from tcp_table to esp_input, on the loop's thread. */
#pragma once

#include "lib/os/tun.h"
#include "services/mesh/dataplane/control_queue.h"
#include "services/mesh/dataplane/flow_order.h"
#include "services/mesh/dataplane/fq_codel.h"
#include "services/mesh/dataplane/pmtu.h"
#include "services/mesh/dataplane/tcp_table.h"
#include "services/mesh/dataplane/tx.h"
#include "services/mesh/forward/fragment.h"

#define ADDED_PORTS_MAX 32
#define RX_SOURCES_MAX (TUN_QUEUES_MAX + 1 + UDP_READERS_MAX + ADDED_PORTS_MAX)
#define LOOP_THREAD (ESP_THREADS_MAX - 1) /* the workers have the numbers below */

/* A queue of the TUN, or a socket. */
struct rx_source {
    _Atomic int fd; /* -1 once an added port has been removed */
    bool is_tun;
    struct udp_port added;   /* of number 0, unless it came from dataplane_add_port */
    pthread_mutex_t reading; /* so that batches are numbered in the order of their packets */
    struct flow_order order;
    /* These are under `reading`. */
    size_t receive_count;  /* how many UDP batches to ask a socket for */
    unsigned full_batches; /* in a row */
    struct codel codel;
};

struct dataplane_tunnel {
    struct tx tx;
    struct counters_traffic heard;
    _Atomic int64_t roamed_ns;
    struct pmtu pmtu; /* the loop's */
};

struct dataplane {
    struct dataplane_tunnel tunnels[TUNNELS_MAX];
    struct tun tun;
    struct udp_port port;
    struct rx_source sources[RX_SOURCES_MAX];
    atomic_size_t source_count; /* it only grows */
    struct tcp_table *tcp;
    pthread_mutex_t pieces_lock;
    struct reassembly pieces;
    struct tx_shared tx_shared;
    struct control_queue *control;
    struct forward_memory *memory;
    uint64_t seed;
    atomic_bool merges_tcp, merges_udp;
    struct counters counters;

    /* These change only while the workers are paused. */
    struct forward_table *table;
    struct sa_table sa_table;

    struct loop *loop;
    struct workers *workers;
    struct batch *batch; /* the loop's */
    char offloads[128];
};
