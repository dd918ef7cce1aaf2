/* Discovery's state. Only the loop's thread touches it. */
#pragma once

#include <sys/queue.h>

#include "lib/daemon/daemon.h"
#include "lib/daemon/workqueue.h"
#include "lib/node/identity.h"

#define DISCOVERY_WORKQUEUE_MAX 256 /* requests to peers at once; more wait their turn */

struct discovery {
    struct daemon *daemon;
    struct identity identity;
    struct mesh_key_text mesh_key;
    struct workqueue *workqueue;
    struct workqueue *writer; /* one at a time, so that the last write is the newest */
    bool stopping;

    int watch;
    struct msg_view view;
    struct arena links_arena;
    struct buffer published; /* the view as last published, without its serial */
    struct msg_peer card;    /* this node as others see it; in `links_arena` */

    TAILQ_HEAD(, peer_entry) peer_table;
    LIST_HEAD(, waiter) waiters;
    uint64_t introduced_stamp; /* of the peers that trust this node as an introducer */
    struct announcer *announcer;
    bool unsaved; /* something was learned that is not on disk */
};
