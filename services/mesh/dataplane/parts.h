/* What a plane is made of, for the files of this folder.
 *
 *   crew    threads that wait for the sources
 *   intake  reads a batch from one; `split` takes the TUN's bursts apart, and `unseal` opens ESP
 *   batch   forwards each packet, and hands it to one of these three:
 *   outlet  seals and sends it, through `courier`, or keeps it in a `backlog`
 *   deliver writes it to the TUN, through `merge`
 *   inbox   leaves it for the loop
 */
#pragma once

#include "lib/os/tun.h"
#include "services/mesh/dataplane/codel.h"
#include "services/mesh/dataplane/inbox.h"
#include "services/mesh/dataplane/outlet.h"
#include "services/mesh/dataplane/turns.h"

#define PARTS_SOURCES_MAX (TUN_QUEUES_MAX + 1 + UDP_READERS_MAX)
#define PARTS_LOOP_THREAD (ESP_THREADS_MAX - 1) /* the crew has the numbers below */

/* A queue of the TUN, or a socket. */
struct parts_source {
    int fd;
    bool is_tun;
    pthread_mutex_t reading; /* so that tickets are in the order of the packets */
    struct turns turns;
    /* These are under `reading`. */
    size_t appetite;       /* how many trains to ask a socket for */
    unsigned full_batches; /* in a row */
    struct codel codel;
};

struct parts_tunnel {
    struct outlet outlet;
    struct tally_traffic heard;
    _Atomic int64_t roamed_ns;
};

struct dataplane {
    struct parts_tunnel tunnels[TUNNELS_MAX];
    struct tun tun;
    struct udp_port port;
    struct parts_source sources[PARTS_SOURCES_MAX];
    size_t source_count;
    struct outlets outlets;
    struct inbox *inbox;
    struct forward_memory *memory;
    uint64_t seed;
    atomic_bool merges_tcp, merges_udp;
    struct tally tally;

    /* These change only while the crew is paused. */
    struct forward_table *table;
    struct keyring keyring;

    struct crew *crew;
    struct batch *batch; /* the loop's */
    char offloads[128];
};
